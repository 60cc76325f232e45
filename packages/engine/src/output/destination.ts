import { realpathSync } from "node:fs";
import { listNames, usageError } from "@millrace/core";
import {
  listAll,
  type ObjectInfo,
  type ObjectStore,
  pathWithin,
  readJson,
  schemeOf,
  writeJson,
} from "@millrace/storage";
import { Lease } from "../job/lease.ts";
import { checkWritable } from "../job/writable.ts";
import { MERLIN_SCHEMA_PATH } from "./merlin-schema.ts";

/** Readers of datasets pass over names that start with an underscore. */
const WORK = "_millrace";
const SUCCESS = "_SUCCESS";

/** Written before the first visible change, so that whoever comes next can finish what a killed job began. */
interface Publication {
  readonly job: string;
  readonly rows: number;
  readonly add: readonly string[];
  readonly remove: readonly string[];
  /** All that Millrace has written here once it is done. */
  readonly files: readonly string[];
}

export interface DestinationOptions {
  readonly overwrite?: boolean;
  /** Files that must survive. */
  readonly inputs: readonly ObjectInfo[];
  readonly signal?: AbortSignal;
}

/** Lists in the folder are data like any other, and must not lead out of it. */
const safePaths = (paths: unknown): string[] =>
  Array.isArray(paths)
    ? paths.filter(
        (path) => typeof path === "string" && !path.split(/[\\/]/).some((name) => name === ".." || name === ""),
      )
    : [];

/** Links could hide that an input is in the destination. */
const realUri = (uri: string): string => (schemeOf(uri) ? uri : realpathSync(uri));

const notOurs = (uri: string) =>
  usageError(`${uri} was not written by Millrace, so it is not overwritten. Remove it, or choose another destination.`);

async function survey(store: ObjectStore, folder: string, { overwrite, inputs }: DestinationOptions) {
  if (await store.stat(folder))
    throw usageError(`${folder} is a file, but the output is a folder of files. Choose another destination.`);
  checkWritable(folder);
  const present = (await listAll(store, folder))
    .map(({ uri }) => pathWithin(folder, uri)!)
    .filter((path) => !path.startsWith(`${WORK}/`));
  if (present.length > 0 && !overwrite) {
    throw usageError(
      `${folder} is not empty: it holds ${listNames(present.sort(), 3)}. Choose another destination, or pass --overwrite.`,
    );
  }
  const marker = await readJson<{ files?: unknown }>(store, `${folder}/${SUCCESS}`).catch(() => undefined);
  const listed = new Set(safePaths(marker?.files));
  const ours = present.filter((path) => listed.has(path));
  const protectedUris = new Set(ours.length > 0 ? inputs.map(({ uri }) => realUri(uri)) : []);
  const input = ours.find((path) => protectedUris.has(realUri(`${folder}/${path}`)));
  if (input)
    throw usageError(
      `${folder}/${input} is an input of this job, so it cannot be overwritten. Choose another destination.`,
    );
  const foreign = present.filter((path) => path !== SUCCESS && !listed.has(path));
  // Other clashes show only once the names of the new files are known.
  const clash =
    foreign.find((path) => /^part-0{5,}\.parquet$/.test(path)) ?? foreign.find((path) => path === MERLIN_SCHEMA_PATH);
  if (clash) throw notOurs(`${folder}/${clash}`);
  return { ours, foreign };
}

/** Refuses a destination now that `Destination.open` would refuse later. */
export async function checkDestination(store: ObjectStore, folder: string, options: DestinationOptions): Promise<void> {
  if (!(await store.stat(`${folder}/${WORK}/publication.json`))) await survey(store, folder, options);
}

/** An output folder. Files are staged whole in it, out of sight, and then published; `_SUCCESS` lists them. */
export class Destination {
  readonly folder: string;
  /** Where tasks write. */
  readonly staging: string;
  readonly warnings: string[] = [];
  /** Set if this very job was killed while publishing, which has now been finished. */
  publishedRows: number | undefined;
  readonly #store: ObjectStore;
  readonly #job: string;
  readonly #lease: Lease;
  #ours: readonly string[] = [];
  #foreign: readonly string[] = [];
  #isAbandoned = false;

  static async open(
    store: ObjectStore,
    folder: string,
    job: string,
    options: DestinationOptions,
  ): Promise<Destination> {
    await checkDestination(store, folder, options);
    const lease = await Lease.acquireUnlessRenewed(store, `${folder}/${WORK}`, options.signal);
    if (!lease) throw usageError(`Another job is writing to ${folder}. Wait for it, or choose another destination.`);
    const destination = new Destination(store, folder, job, lease);
    try {
      await destination.#recover(options);
      return destination;
    } catch (error) {
      await destination.abandon(false);
      throw error;
    }
  }

  private constructor(store: ObjectStore, folder: string, job: string, lease: Lease) {
    this.folder = folder;
    this.staging = this.#stagingOf(job);
    this.#store = store;
    this.#job = job;
    this.#lease = lease;
  }

  /** Swaps in the staged files at these paths. Earlier files go if `isReplaced`, which by default is all of them. */
  async publish(
    add: readonly string[],
    rows: number,
    isReplaced: (path: string) => boolean = () => true,
  ): Promise<void> {
    const added = new Set(add);
    const clash = this.#foreign.find((path) => added.has(path));
    if (clash) throw notOurs(`${this.folder}/${clash}`);
    const strays = this.#foreign.filter((path) => path.endsWith(".parquet"));
    if (strays.length > 0)
      this.warnings.push(`${this.folder} still holds ${listNames(strays, 3)}, which Millrace did not write.`);
    const earlier = this.#ours.filter((path) => !added.has(path));
    const files = [...earlier.filter((path) => !isReplaced(path)), ...add];
    const publication = { job: this.#job, rows, add, remove: earlier.filter(isReplaced), files };
    await writeJson(this.#store, this.#publicationUri, publication);
    await this.#carryOut(publication);
    await this.abandon(false);
  }

  /** Ends the use of the folder. What is staged is removed, unless it is to be resumed or is half published. */
  async abandon(resumable: boolean): Promise<void> {
    // By a second call, the folder may be another job's.
    if (this.#isAbandoned) return;
    this.#isAbandoned = true;
    try {
      if (resumable || (await this.#store.stat(this.#publicationUri))) return await this.#lease.release();
      await this.#store.removeFolder(`${this.folder}/${WORK}/staged`);
    } catch (error) {
      await this.#lease.release();
      throw error;
    }
    await this.#lease.stop();
    await this.#store.removeFolder(`${this.folder}/${WORK}`);
  }

  get #publicationUri(): string {
    return `${this.folder}/${WORK}/publication.json`;
  }

  #stagingOf(job: string): string {
    return `${this.folder}/${WORK}/staged/${job}`;
  }

  async #recover(options: DestinationOptions): Promise<void> {
    const interrupted = await readJson<Publication>(this.#store, this.#publicationUri);
    if (interrupted) await this.#carryOut(interrupted);
    if (interrupted?.job === this.#job) this.publishedRows = interrupted.rows;
    else ({ ours: this.#ours, foreign: this.#foreign } = await survey(this.#store, this.folder, options));
  }

  /** Every step can be repeated. */
  async #carryOut({ job, rows, add, remove, files }: Publication): Promise<void> {
    const store = this.#store;
    const staging = this.#stagingOf(job.replace(/\W/g, ""));
    await store.remove(`${this.folder}/${SUCCESS}`);
    const paths = safePaths(add);
    for (let first = 0; first < paths.length; first += 16) {
      await Promise.all(
        paths.slice(first, first + 16).map(async (path) => {
          const isMoved = !(await store.stat(`${staging}/${path}`)) && (await store.stat(`${this.folder}/${path}`));
          if (!isMoved) await store.move(`${staging}/${path}`, `${this.folder}/${path}`);
        }),
      );
    }
    for (const path of safePaths(remove)) await store.remove(`${this.folder}/${path}`);
    // A local write has a temporary file beside it, which a kill must not leave in the output.
    const marker = `${this.folder}/${SUCCESS}`;
    const draft = schemeOf(marker) ? marker : `${this.folder}/${WORK}/${SUCCESS}`;
    await writeJson(store, draft, { writtenBy: "millrace", rows, files });
    if (draft !== marker) await store.move(draft, marker);
    await store.remove(this.#publicationUri);
  }
}
