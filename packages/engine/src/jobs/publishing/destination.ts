import { existsSync } from "node:fs";
import { dataError, listNames, usageError } from "@millrace/core";
import {
  eachAtOnce,
  joinUri,
  listAll,
  nameOf,
  type ObjectInfo,
  type ObjectStore,
  parentOf,
  pathWithin,
  readJson,
  realUri,
  schemeOf,
  writeJson,
} from "@millrace/storage";
import * as z from "zod";
import { Lease } from "../../runtime/lease.ts";
import { checkWritable } from "../../runtime/writable.ts";
import type { Lineage } from "../saved/lineage.ts";
import { Contents } from "./contents.ts";
import { MERLIN_SCHEMA_PATH } from "./merlin-schema.ts";

/** Readers of datasets pass over names that start with an underscore. */
const WORK = "_millrace";
const SUCCESS = "_SUCCESS";
/** It is in an output folder from the first visible change to the last. */
export const PUBLICATION = `${WORK}/publication.json`;

/** Written before the first visible change, so that whoever comes next can finish what a killed job began. */
interface Publication {
  readonly job: string;
  readonly rows: number;
  /** The rows that were there before, if the job appends. */
  readonly earlierRows?: number;
  readonly contents?: Contents;
  readonly add: readonly string[];
  /** Where each of `add` is staged. By default, at the same path. */
  readonly staged?: readonly string[];
  readonly fits?: readonly Lineage[];
  readonly remove: readonly string[];
  /** All that Millrace has written here once it is done. */
  readonly files: readonly string[];
}

/** What a job does to its folder. Files that Millrace wrote there before are removed, unless they are kept. */
export interface Changes {
  readonly add: readonly { readonly path: string; readonly staged: string }[];
  readonly keep: readonly string[];
  readonly rows: number;
  readonly fits: readonly Lineage[];
  /** Absent if files stay whose inputs were not recorded. */
  readonly contents?: Contents;
}

const Fits = z.array(z.array(z.string())).optional().catch(undefined);

export interface DestinationOptions {
  readonly overwrite?: boolean;
  readonly append?: boolean;
  /** Files that must survive. */
  readonly inputs: readonly ObjectInfo[];
  /** The folder of the Delta Lake or Iceberg table that they belong to. */
  readonly table?: string;
  readonly signal?: AbortSignal;
}

/** Lists in the folder are data like any other, and must not lead out of it. */
const safePaths = (paths: unknown): string[] =>
  Array.isArray(paths)
    ? paths.filter(
        (path) => typeof path === "string" && !path.split(/[\\/]/).some((name) => name === ".." || name === ""),
      )
    : [];

const notOurs = (uri: string) =>
  usageError(`${uri} was not written by Millrace, so it is not overwritten. Remove it, or choose another destination.`);

const TABLE_METADATA = /\/(_delta_log\/.*|metadata\/[^/]*\.metadata\.json(\.gz)?)$/s;

/** As `realUri`, for a folder that need not exist yet. */
const realFolder = (uri: string): string =>
  schemeOf(uri) || existsSync(uri) || !uri.includes("/")
    ? realUri(uri)
    : joinUri(realFolder(parentOf(uri)), nameOf(uri));

/** A table may have been made of an earlier output's very files, and its vacuum removes files that it does not list. */
function checkApartFromTables(folder: string, present: readonly string[], input: string | undefined): void {
  const isInside = input && pathWithin(realUri(input), `${realFolder(folder)}/`) !== undefined;
  const metadata = present.find((path) => TABLE_METADATA.test(`${folder}/${path}`));
  const table = isInside ? input : metadata && `${folder}/${metadata}`.replace(TABLE_METADATA, "");
  if (table)
    throw usageError(
      `${folder} overlaps the table ${table}, and Millrace does not write tables. Choose another destination.`,
    );
}

async function survey(store: ObjectStore, folder: string, { overwrite, append, inputs, table }: DestinationOptions) {
  if (await store.stat(folder))
    throw usageError(`${folder} is a file, but the output is a folder of files. Choose another destination.`);
  checkWritable(folder);
  const present = (await listAll(store, folder))
    .map(({ uri }) => pathWithin(folder, uri)!)
    .filter((path) => !path.startsWith(`${WORK}/`));
  checkApartFromTables(folder, present, table);
  if (append && present.length > 0 && !present.includes(SUCCESS))
    throw usageError(
      `--append: ${folder} holds ${listNames(present.sort(), 3)}, but is not an output of Millrace. Choose another destination.`,
    );
  if (present.length > 0 && !overwrite && !append) {
    throw usageError(
      `${folder} is not empty: it holds ${listNames(present.sort(), 3)}. Choose another destination, or pass --overwrite.`,
    );
  }
  const marker = present.includes(SUCCESS)
    ? await readJson<{ files?: unknown; fits?: unknown; rows?: unknown }>(store, `${folder}/${SUCCESS}`).catch(
        () => undefined,
      )
    : undefined;
  const listed = new Set(safePaths(marker?.files));
  const ours = present.filter((path) => listed.has(path));
  const protectedUris = new Set(ours.length > 0 ? inputs.map(({ uri }) => realUri(uri)) : []);
  const input = ours.find((path) => protectedUris.has(realUri(`${folder}/${path}`)));
  if (input)
    throw usageError(
      `${folder}/${input} is an input of this job, so it cannot be ${append ? "added to" : "overwritten"}. Choose another destination.`,
    );
  const foreign = present.filter((path) => path !== SUCCESS && !listed.has(path));
  // Other clashes show only once the names of the new files are known.
  const clash =
    foreign.find((path) => /^part-0{5,}\.parquet$/.test(path)) ?? foreign.find((path) => path === MERLIN_SCHEMA_PATH);
  if (clash) throw notOurs(`${folder}/${clash}`);
  const isAppending = append === true && present.length > 0;
  const earlierRows = isAppending && typeof marker?.rows === "number" ? marker.rows : undefined;
  return {
    ours,
    foreign,
    isAppending,
    earlierRows,
    fits: Fits.parse(marker?.fits),
    contents: Contents.safeParse(marker).data,
  };
}

/** Refuses a destination now that `Destination.open` would refuse later. */
export async function checkDestination(store: ObjectStore, folder: string, options: DestinationOptions): Promise<void> {
  if (!(await store.stat(`${folder}/${PUBLICATION}`))) await survey(store, folder, options);
}

/** An output folder. Files are staged whole in it, out of sight, and then published; `_SUCCESS` lists them. */
export class Destination {
  readonly folder: string;
  /** Where tasks write. */
  readonly staging: string;
  readonly warnings: string[] = [];
  /** Set if this very job was killed while publishing, which has now been finished. */
  publishedRows: number | undefined;
  /** The files that Millrace wrote here before, and the fits that they came from if those were recorded. */
  ours: readonly string[] = [];
  fits: readonly Lineage[] | undefined;
  contents: Contents | undefined;
  /** Whether the job is to add to an output that is there. */
  isAppending = false;
  #earlierRows: number | undefined;
  readonly #store: ObjectStore;
  readonly #job: string;
  readonly #lease: Lease;
  #foreign: readonly string[] = [];
  #isAbandoned = false;

  static async open(
    store: ObjectStore,
    folder: string,
    job: string,
    options: DestinationOptions,
  ): Promise<Destination> {
    await checkDestination(store, folder, options);
    const destination = await Destination.#acquire(store, folder, job, options.signal);
    try {
      await destination.#recover(options);
      return destination;
    } catch (error) {
      await destination.abandon(false);
      throw error;
    }
  }

  /** Finishes a publication that was cut short. Gives its rows, or undefined if there was none. */
  static async recover(store: ObjectStore, folder: string, signal?: AbortSignal): Promise<number | undefined> {
    if (!(await store.stat(`${folder}/${PUBLICATION}`))) return undefined;
    const destination = await Destination.#acquire(store, folder, "", signal);
    return (await destination.#settle())?.rows;
  }

  /**
   * Clears away what a killed job left, unless a live one has the folder. A publication that had begun is finished,
   * since the earlier output is no longer whole. True if there was one.
   */
  static async clear(store: ObjectStore, folder: string, signal?: AbortSignal): Promise<boolean> {
    const work = `${folder}/${WORK}`;
    if ((await listAll(store, `${work}/leases`)).length === 0) return false;
    const lease = await Lease.acquireUnlessRenewed(store, work, signal);
    return lease !== undefined && (await new Destination(store, folder, "", lease).#settle()) !== undefined;
  }

  static async #acquire(store: ObjectStore, folder: string, job: string, signal?: AbortSignal): Promise<Destination> {
    const lease = await Lease.acquireUnlessRenewed(store, `${folder}/${WORK}`, signal);
    if (!lease) throw usageError(`Another job is writing to ${folder}. Wait for it, or choose another destination.`);
    return new Destination(store, folder, job, lease);
  }

  private constructor(store: ObjectStore, folder: string, job: string, lease: Lease) {
    this.folder = folder;
    this.staging = this.#stagingOf(job);
    this.#store = lease.fence(store);
    this.#job = job;
    this.#lease = lease;
  }

  /** Swaps in the staged files. `beforePublish` is called once nothing is left to refuse. */
  async publish({ add, keep, rows, fits, contents }: Changes, beforePublish?: () => Promise<void>): Promise<void> {
    const added = new Set(add.map(({ path }) => path));
    const clash = this.#foreign.find((path) => added.has(path));
    if (clash) throw notOurs(`${this.folder}/${clash}`);
    const strays = this.#foreign.filter((path) => path.endsWith(".parquet"));
    if (strays.length > 0)
      this.warnings.push(`${this.folder} still holds ${listNames(strays, 3)}, which Millrace did not write.`);
    await beforePublish?.();
    const files = new Set([...keep, ...added]);
    const publication: Publication = {
      job: this.#job,
      rows,
      earlierRows: this.#earlierRows,
      fits,
      contents,
      add: [...added],
      staged: add.map(({ staged }) => staged),
      remove: this.ours.filter((path) => !files.has(path)),
      files: [...files],
    };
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
    return `${this.folder}/${PUBLICATION}`;
  }

  #stagingOf(job: string): string {
    return `${this.folder}/${WORK}/staged/${job}`;
  }

  async #finishPublishing(): Promise<Publication | undefined> {
    const interrupted = await readJson<Publication>(this.#store, this.#publicationUri);
    if (interrupted) await this.#carryOut(interrupted, true);
    return interrupted;
  }

  async #settle(): Promise<Publication | undefined> {
    try {
      return await this.#finishPublishing();
    } finally {
      await this.abandon(false);
    }
  }

  async #recover(options: DestinationOptions): Promise<void> {
    const interrupted = await this.#finishPublishing();
    if (interrupted?.job === this.#job) this.publishedRows = interrupted.rows;
    else {
      const { foreign, earlierRows, ...found } = await survey(this.#store, this.folder, options);
      ({ ours: this.ours, fits: this.fits, contents: this.contents, isAppending: this.isAppending } = found);
      [this.#foreign, this.#earlierRows] = [foreign, earlierRows];
    }
  }

  /** Every step can be repeated. */
  async #carryOut(
    { job, rows, earlierRows = 0, add, staged = add, remove, files, fits, contents }: Publication,
    isRepeated = false,
  ): Promise<void> {
    const store = this.#store;
    const staging = this.#stagingOf(job.replace(/\W/g, ""));
    await store.remove(`${this.folder}/${SUCCESS}`);
    const [paths, sources] = [safePaths(add), safePaths(staged)];
    if (paths.length !== sources.length) throw dataError(`${this.#publicationUri} is damaged. Remove the folder.`);
    await eachAtOnce(paths.entries(), async ([at, path]) => {
      const [from, to] = [`${staging}/${sources[at]}`, `${this.folder}/${path}`];
      const isMoved = isRepeated && !(await store.stat(from)) && (await store.stat(to));
      if (!isMoved) await store.move(from, to);
    });
    await eachAtOnce(safePaths(remove), (path) => store.remove(`${this.folder}/${path}`));
    // A local write has a temporary file beside it, which a kill must not leave in the output.
    const marker = `${this.folder}/${SUCCESS}`;
    const draft = schemeOf(marker) ? marker : `${this.folder}/${WORK}/${SUCCESS}`;
    await writeJson(store, draft, { writtenBy: "millrace", rows: earlierRows + rows, fits, files, ...contents });
    if (draft !== marker) await store.move(draft, marker);
    await store.remove(this.#publicationUri);
  }
}
