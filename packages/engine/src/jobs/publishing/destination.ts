import { dataError, listNames, usageError } from "@millrace/core";
import { eachAtOnce, listAll, type ObjectStore, readJson, schemeOf, writeJson } from "@millrace/storage";
import { mayBeResumed } from "../../runtime/job.ts";
import { LEASES, Lease } from "../../runtime/lease.ts";
import type { Lineage } from "../saved/lineage.ts";
import type { Contents } from "./contents.ts";
import {
  checkDestination,
  type DestinationOptions,
  type FolderSurvey,
  notOurs,
  PUBLICATION,
  pathsIn,
  SUCCESS,
  safePaths,
  surveyFolder,
  WORK,
} from "./folder-survey.ts";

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

/** An output folder. Files are staged whole in it, out of sight, and then published; `_SUCCESS` lists them. */
export class Destination {
  readonly folder: string;
  /** Where tasks write. */
  readonly staging: string;
  readonly warnings: string[] = [];
  /** Set if this very job was killed while publishing, which has now been finished. */
  publishedRows: number | undefined;
  /** What the folder held when this job took it. */
  earlier: FolderSurvey = { ours: [], foreign: [], isAppending: false };
  readonly #store: ObjectStore;
  readonly #job: string;
  readonly #lease: Lease;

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
    if ((await listAll(store, `${work}/${LEASES}`)).length === 0) return false;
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
    const { ours, foreign, earlierRows } = this.earlier;
    const added = new Set(add.map(({ path }) => path));
    const clash = foreign.find((path) => added.has(path));
    if (clash) throw notOurs(`${this.folder}/${clash}`);
    const strays = foreign.filter((path) => path.endsWith(".parquet"));
    if (strays.length > 0)
      this.warnings.push(`${this.folder} still holds ${listNames(strays, 3)}, which Millrace did not write.`);
    await beforePublish?.();
    const files = new Set([...keep, ...added]);
    const publication: Publication = {
      job: this.#job,
      rows,
      earlierRows,
      fits,
      contents,
      add: [...added],
      staged: add.map(({ staged }) => staged),
      remove: ours.filter((path) => !files.has(path)),
      files: [...files],
    };
    await writeJson(this.#store, this.#publicationUri, publication);
    await this.#carryOut(publication);
    this.#isAbandoned = true;
    await this.#leave();
  }

  /** Abandons the folder after a failure, and gives the error to throw. */
  async fail(error: unknown): Promise<unknown> {
    const cause = this.#isAbandoned ? error : await this.#lease.explain(error);
    await this.abandon(mayBeResumed(cause)).catch(() => {});
    return cause;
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
    await this.#leave();
  }

  async #leave(): Promise<void> {
    await this.#lease.stop();
    await this.#store.removeFolder(`${this.folder}/${WORK}`, LEASES).catch(async (error) => {
      await this.#lease.release();
      throw error;
    });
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
    const [store, folder] = [this.#store, this.folder];
    const paths = await pathsIn(store, folder);
    const interrupted = paths.includes(PUBLICATION) ? await this.#finishPublishing() : undefined;
    if (interrupted?.job === this.#job) this.publishedRows = interrupted.rows;
    else this.earlier = await surveyFolder(store, folder, interrupted ? await pathsIn(store, folder) : paths, options);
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
