import { setMaxListeners } from "node:events";
import { MillraceError, throwIfAborted } from "@millrace/core";
import { jsonBytes, listAll, type ObjectStore, readJson, writeJson } from "@millrace/storage";
import type { JobSize } from "../table/job-size.ts";
import { type StoredTable, tableRows } from "../table/stored-table.ts";
import { HeapKeeper } from "./heap.ts";
import type { StoredWorkflow } from "./loaded-workflow.ts";
import { pluginVersion } from "./plugins.ts";
import { emptyReport, mergeReports, type Progress, type Report, reusedReport, taskReport } from "./report.ts";
import { Scratch } from "./scratch.ts";
import type { Settings, Tuning } from "./settings.ts";
import { type Executor, manifestUri, type Task, type TaskOutcome, type TaskType } from "./task.ts";
import { fingerprint } from "./version.ts";

/** Where jobs run. */
export interface Runtime {
  readonly settings: Settings;
  readonly store: ObjectStore;
  openExecutor(size: JobSize, signal?: AbortSignal): Promise<Executor>;
}

export interface JobOptions {
  /** Stops the job, which then rejects with an `AbortError` and leaves nothing behind. */
  readonly signal?: AbortSignal;
  readonly onProgress?: (progress: Progress) => void;
}

type Size = Pick<Executor, "parallelism" | "arenaBytes">;

/** What plans are sized for. */
export interface Capacity extends Size {
  readonly tuning: Tuning;
}

/** A resumed job plans as it did before, so that its finished tasks still count, unless it now has less memory. */
async function plannedSize(store: ObjectStore, scratch: Scratch, { parallelism, arenaBytes }: Size): Promise<Size> {
  const uri = `${scratch.folder}/shared/size.json`;
  const earlier = scratch.isResumed ? await readJson<Size>(store, uri).catch(() => undefined) : undefined;
  if (earlier && earlier.arenaBytes <= arenaBytes) return earlier;
  await writeJson(store, uri, { parallelism, arenaBytes });
  return { parallelism, arenaBytes };
}

/** Whether finished tasks are worth keeping after this failure, because the same command may yet succeed. */
export const mayBeResumed = (error: unknown): boolean =>
  error instanceof MillraceError &&
  ["storage", "cluster", "device"].includes(error.code) &&
  !/disk (is full|quota)/.test(error.message);

/** The coordinator's side of one fit or transform: it runs tasks, or reuses those of an earlier run, and keeps count. */
export class Job {
  readonly id: string;
  readonly runtime: Runtime;
  readonly store: ObjectStore;
  readonly scratch: Scratch;
  readonly capacity: Capacity;
  /** Aborted by the caller, or by the first task that fails. */
  readonly signal: AbortSignal;
  readonly #executor: Executor;
  readonly #options: JobOptions;
  readonly #failure = new AbortController();
  readonly #manifests: ReadonlySet<string>;
  readonly #startedAt = performance.now();
  readonly #heap: HeapKeeper;
  #report = emptyReport();
  #stage = { name: "", rows: 0, weight: 0, done: 0, fraction: 0 };

  /** Runs `work` as the job that `identity` names. Its scratch is removed afterwards, unless `work` holds on to it. */
  static async run<T>(
    runtime: Runtime,
    identity: unknown,
    size: JobSize,
    options: JobOptions,
    work: (job: Job) => Promise<T>,
  ): Promise<T> {
    throwIfAborted(options.signal);
    const { store, settings } = runtime;
    // What an earlier version of a plugin computed must not be reused.
    const plugins = settings.plugins.map(pluginVersion);
    const id = fingerprint([identity, plugins]);
    const executor = await runtime.openExecutor(size, options.signal);
    let scratch: Scratch | undefined;
    try {
      scratch = await Scratch.open(store, settings.scratch, id, options.signal);
      const manifests = scratch.isResumed ? await listAll(store, `${scratch.folder}/tasks`) : [];
      const planned = await plannedSize(store, scratch, executor);
      const job = new Job(runtime, id, scratch, executor, planned, new Set(manifests.map(({ uri }) => uri)), options);
      const result = await work(job).catch((error) => {
        // A stage that finds the job stopped knows only that, and not why.
        const { aborted, reason } = job.#failure.signal;
        throw aborted && error instanceof MillraceError && error.code === "aborted" ? reason : error;
      });
      if (!job.#holdsScratch) await scratch.remove();
      return result;
    } catch (error) {
      await (mayBeResumed(error) ? scratch?.release() : scratch?.remove())?.catch(() => {});
      throw error;
    } finally {
      await executor.close();
    }
  }

  #holdsScratch = false;

  private constructor(
    runtime: Runtime,
    id: string,
    scratch: Scratch,
    executor: Executor,
    size: Size,
    manifests: ReadonlySet<string>,
    options: JobOptions,
  ) {
    this.id = id;
    this.runtime = runtime;
    this.store = runtime.store;
    this.scratch = scratch;
    this.capacity = { ...size, tuning: runtime.settings.tuning };
    this.signal = AbortSignal.any([this.#failure.signal, ...(options.signal ? [options.signal] : [])]);
    setMaxListeners(0, this.signal);
    this.#heap = new HeapKeeper(runtime.settings.memoryBytes / 2);
    this.#executor = executor;
    this.#manifests = manifests;
    this.#options = options;
  }

  /** Keeps the scratch folder after the job, until it is removed or the process ends. */
  holdScratch(): Scratch {
    this.#holdsScratch = true;
    this.scratch.holdUntilExit();
    return this.scratch;
  }

  /** Stores a workflow for tasks to load, and returns its URI. */
  async share({ definition, tables }: StoredWorkflow): Promise<string> {
    const uri = `${this.scratch.folder}/shared/${fingerprint([definition, tables])}.json`;
    await this.store.createIfAbsent(uri, jsonBytes({ definition, tables }));
    return uri;
  }

  beginStage(name: string, table?: StoredTable): void {
    throwIfAborted(this.signal);
    this.#stage = { name, rows: table ? tableRows(table) : 0, weight: 0, done: 0, fraction: 0 };
    this.#advance(0);
  }

  /** `weight` is the task's share of the stage's progress. */
  async run<Input, Output>({ kind }: TaskType<Input, Output>, input: Input, weight: number): Promise<Output> {
    const task: Task = {
      id: fingerprint([kind, input]),
      kind,
      input,
      folder: this.scratch.folder,
      tuning: this.capacity.tuning,
    };
    this.#stage.weight += weight;
    let reported = 0;
    const onProgress = (amount: number) => {
      const advanced = Math.max(0, Math.min(amount, weight) - reported);
      reported += advanced;
      this.#advance(advanced);
    };
    try {
      const earlier = this.#manifests.has(manifestUri(task)) ? await this.#reuse(task) : undefined;
      const outcome = earlier ?? (await this.#executor.run(task, { signal: this.signal, onProgress }));
      this.record(earlier ? reusedReport(1) : taskReport(outcome));
      onProgress(weight);
      return outcome.output as Output;
    } catch (error) {
      this.#failure.abort(error);
      throw error;
    }
  }

  /** As `Promise.all`, but on a failure it stops the other tasks and waits for them, so that cleaning up is safe. */
  async all<T>(promises: readonly Promise<T>[]): Promise<T[]> {
    await Promise.all(promises.map((promise) => promise.catch((error) => this.#failure.abort(error))));
    if (this.#failure.signal.aborted) throw this.#failure.signal.reason;
    return Promise.all(promises);
  }

  record(report: Report): void {
    this.#report = mergeReports(this.#report, report);
  }

  report(rows: number, warnings: readonly string[]): Report {
    const seconds = Math.round(performance.now() - this.#startedAt) / 1000;
    return mergeReports(this.#report, {
      ...emptyReport(),
      rows,
      seconds,
      warnings,
      peakMemoryBytes: process.resourceUsage().maxRSS * 1024,
    });
  }

  async #reuse(task: Task): Promise<TaskOutcome | undefined> {
    const outcome = await readJson<TaskOutcome>(this.store, manifestUri(task)).catch(() => undefined);
    let intact = outcome !== undefined;
    for (const { uri, version } of outcome?.objects ?? []) intact &&= (await this.store.stat(uri))?.version === version;
    if (intact) return outcome;
    await this.store.remove(manifestUri(task));
    return undefined;
  }

  #advance(amount: number): void {
    this.#heap.check();
    const stage = this.#stage;
    stage.done += amount;
    // Merges join the stage as they become known, which must not turn the bar back.
    stage.fraction = Math.max(stage.fraction, stage.weight > 0 ? stage.done / stage.weight : 0);
    try {
      this.#options.onProgress?.({
        stage: stage.name,
        fraction: stage.fraction,
        rows: Math.round(stage.fraction * stage.rows),
        totalRows: stage.rows,
      });
    } catch (error) {
      this.#failure.abort(error);
    }
  }
}
