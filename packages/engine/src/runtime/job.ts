import { setMaxListeners } from "node:events";
import { DamagedScratchError, MillraceError, throwIfAborted } from "@millrace/core";
import { jsonBytes, listAll, type ObjectStore, readJson, writeJson } from "@millrace/storage";
import { HeapKeeper, relaxHeap } from "./heap.ts";
import { JobMeter } from "./job-meter.ts";
import type { Reservation } from "./memory-budget.ts";
import { pluginVersion } from "./plugins.ts";
import { type Needs, Refusal } from "./refusal.ts";
import { emptyReport, type JobEvent, type Progress } from "./report.ts";
import { Scratch } from "./scratch.ts";
import { watchingScratch } from "./scratch-files.ts";
import type { Settings } from "./settings.ts";
import { type Capacity, type Executor, manifestUri, type Task, type TaskKind, type TaskOutcome } from "./task.ts";
import { ENGINE_VERSION, fingerprint, TASK_FORMAT } from "./version.ts";

/** How often a job computes damaged scratch again before it gives up on the disk. */
const MOST_REPAIRS = 3;

export interface JobSize {
  readonly inputBytes: number;
  /** With the tables of the workflow. Only a job that runs a workflow on its input gives it. */
  readonly totalBytes?: number;
  readonly isFit?: boolean;
  /** Set when a transform is known to follow at once. */
  readonly isFollowed?: boolean;
  readonly reservations: readonly Reservation[];
  /** It reads the input to find its largest rows, so only a refusal calls it. */
  readonly measureNeeds?: () => Promise<Needs>;
}

export const SMALL_JOB: JobSize = { inputBytes: 0, reservations: [] };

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
  /** For the coordinator service, which adds up a job across restarts. It may change in any release. */
  readonly onEvent?: (event: JobEvent) => void;
}

type Size = Pick<Executor, "parallelism" | "arenaBytes" | "hasCard" | "sharedRoom">;

/** A resumed job plans as it did before, so that its finished tasks still count, unless it now has less memory. */
async function plannedSize(
  store: ObjectStore,
  scratch: Scratch,
  { parallelism, arenaBytes, hasCard, sharedRoom }: Size,
): Promise<Size> {
  const uri = `${scratch.folder}/shared/size.json`;
  const earlier = scratch.isResumed ? await readJson<Size>(store, uri).catch(() => undefined) : undefined;
  if (earlier && earlier.arenaBytes <= arenaBytes) return { ...earlier, sharedRoom };
  await writeJson(store, uri, { parallelism, arenaBytes, hasCard });
  return { parallelism, arenaBytes, hasCard, sharedRoom };
}

/** Has a refusal name a limit that will do for the whole job. */
async function reconsider(error: unknown, { measureNeeds }: JobSize): Promise<void> {
  if (error instanceof Refusal && measureNeeds) error.reconsider(await measureNeeds());
}

/** Whether finished tasks are worth keeping after this failure, because the same command may yet succeed. */
export const mayBeResumed = (error: unknown): boolean =>
  error instanceof MillraceError &&
  ["storage", "cluster", "device"].includes(error.code) &&
  !/disk (is full|quota)/.test(error.message);

/** The coordinator's side of one fit or transform: it runs tasks, or reuses those of an earlier run. */
export class Job {
  readonly id: string;
  readonly runtime: Runtime;
  readonly store: ObjectStore;
  readonly scratch: Scratch;
  readonly capacity: Capacity;
  /** Aborted by the caller, or by the first task that fails. */
  readonly signal: AbortSignal;
  readonly meter: JobMeter;
  /** How often it has found its scratch damaged. */
  repairs = 0;
  #size = SMALL_JOB;
  readonly #executor: Executor;
  readonly #onEvent: JobOptions["onEvent"];
  readonly #failure = new AbortController();
  /** The manifests that an earlier run left, and those of the tasks that this one has counted. */
  readonly #earlier: ReadonlySet<string>;
  readonly #finished = new Set<string>();
  readonly #running = new Set<Promise<unknown>>();
  readonly #damaged = new Set<string>();
  /** Settles when the failure that stopped the job is ready to be told. */
  #explained: Promise<void> | undefined;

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
    using _relaxed = relaxHeap(settings.memoryBytes);
    // What an earlier version of a plugin computed must not be reused.
    const plugins = settings.plugins.map(pluginVersion);
    const id = fingerprint([ENGINE_VERSION, TASK_FORMAT, identity, plugins]);
    const executor = await runtime.openExecutor(size, options.signal).catch(async (error) => {
      await reconsider(error, size);
      throw error;
    });
    let scratch: Scratch | undefined;
    try {
      scratch = await Scratch.open(store, settings.scratch, id, options.signal);
      const manifests = scratch.isResumed ? await listAll(store, `${scratch.folder}/tasks`) : [];
      const planned = await plannedSize(store, scratch, executor);
      const job = new Job(runtime, id, scratch, executor, planned, new Set(manifests.map(({ uri }) => uri)), options);
      job.#size = size;
      if (executor.deviceChoice) job.meter.record({ ...emptyReport(), deviceChoice: executor.deviceChoice });
      const result = await work(job).catch((error) => {
        // A stage that finds the job stopped knows only that, and not why.
        const { aborted, reason } = job.#failure.signal;
        throw aborted && error instanceof MillraceError && error.code === "aborted" ? reason : error;
      });
      if (!job.#holdsScratch) await scratch.remove();
      return result;
    } catch (failure) {
      const error = (await scratch?.explain(failure)) ?? failure;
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
    this.store = watchingScratch(runtime.store, scratch.folder);
    this.scratch = scratch;
    const { tuning } = runtime.settings;
    this.capacity = { ...size, parallelism: tuning.parallelism ?? size.parallelism, tuning };
    this.signal = AbortSignal.any([this.#failure.signal, ...(options.signal ? [options.signal] : [])]);
    setMaxListeners(0, this.signal);
    this.#executor = executor;
    this.#onEvent = options.onEvent;
    this.#earlier = manifests;
    const heap = HeapKeeper.forMainThread(runtime.settings.memoryBytes);
    this.meter = new JobMeter((progress) => {
      heap.check();
      try {
        options.onProgress?.(progress);
      } catch (error) {
        this.#failure.abort(error);
      }
    });
  }

  /** Keeps the scratch folder after the job, until it is removed or the process ends. */
  holdScratch(): Scratch {
    this.#holdsScratch = true;
    this.scratch.holdUntilExit();
    return this.scratch;
  }

  /** Stores plain data for tasks to load, and returns its URI, which names its contents. */
  async share(value: unknown): Promise<string> {
    const uri = `${this.scratch.folder}/shared/${fingerprint(value)}.json`;
    await this.store.createIfAbsent(uri, jsonBytes(value));
    return uri;
  }

  /** `weight` is the task's share of the progress. `stageRows` are the rows that it and its like go through. */
  run<Input, Output>(
    { kind }: TaskKind<Input, Output>,
    input: Input,
    weight: number,
    stageRows?: number,
  ): Promise<Output> {
    const { folder } = this.scratch;
    const task: Task = {
      id: fingerprint([kind, input]),
      kind,
      format: TASK_FORMAT,
      input,
      folder,
      tuning: this.capacity.tuning,
      threadRows: stageRows && stageRows / this.capacity.parallelism,
    };
    const running = this.#complete(task, weight).finally(() => this.#running.delete(running));
    this.#running.add(running);
    return running as Promise<Output>;
  }

  /** Sets memory aside for an owner on this thread, or refuses the job. The job's threads make room. */
  async reserve(wanted: Reservation): Promise<void> {
    await this.#executor.reserve?.(wanted).catch(async (error) => {
      this.#fail(error);
      await this.#explained;
      throw error;
    });
  }

  /** Only a job whose capacity has `sharedRoom` can. */
  readonly shareTables: NonNullable<Executor["shareTables"]> = (shapes) => this.#executor.shareTables!(shapes);

  /** As `Promise.all`, but on a failure it stops the other tasks and waits for them, so that cleaning up is safe. */
  async all<T>(promises: readonly Promise<T>[]): Promise<T[]> {
    await Promise.all(promises.map((promise) => promise.catch((error) => this.#fail(error))));
    await this.#explained;
    if (this.#failure.signal.aborted) throw this.#failure.signal.reason;
    return Promise.all(promises);
  }

  /** Waits until no task is running. */
  async idle(): Promise<void> {
    while (this.#running.size > 0) await Promise.allSettled(this.#running);
  }

  /** Runs `work`, and runs it again after `repair` if it finds scratch damaged. */
  async repairing<T>(work: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        await this.repair(error);
      }
    }
  }

  /**
   * Removes the scratch that was found damaged, so that starting over runs the tasks that wrote it and those that
   * depend on them, as resuming would. Any other error is thrown again.
   */
  async repair(error: unknown): Promise<void> {
    if (!(error instanceof DamagedScratchError)) throw error;
    await this.idle();
    for (const uri of this.#damaged.add(error.uri)) await this.store.remove(uri);
    this.#damaged.clear();
    if (++this.repairs > MOST_REPAIRS) throw error;
    const warnings = [`The scratch file ${error.uri} was damaged, and was computed again. Check its disk.`];
    this.meter.record({ ...emptyReport(), warnings, tasks: { total: 0, reused: 0, retried: 1 } });
  }

  async #complete(task: Task, weight: number): Promise<unknown> {
    const onProgress = this.meter.addTask(weight);
    const manifest = manifestUri(task);
    try {
      const isCounted = this.#finished.has(manifest);
      const place = { folder: task.folder, stage: this.meter.stageName ?? task.kind };
      if (!isCounted) this.#onEvent?.({ kind: "planned", ...place });
      const onWarning = (message: string) => {
        this.meter.record({ ...emptyReport(), warnings: [message] });
        this.#onEvent?.({ kind: "warning", message });
      };
      const earlier = isCounted || this.#earlier.has(manifest) ? await this.#reuse(task) : undefined;
      const outcome = earlier ?? (await this.#executor.run(task, { signal: this.signal, onProgress, onWarning }));
      if (!earlier || !isCounted) this.meter.recordTask(earlier ? undefined : outcome);
      if (!isCounted) this.#onEvent?.({ kind: "finished", ...place, outcome, isReused: earlier !== undefined });
      this.#finished.add(manifest);
      onProgress(weight);
      return outcome.output;
    } catch (error) {
      this.#fail(error);
      await this.#explained;
      throw error;
    }
  }

  /** Damage stops no other task, since their results will still be wanted. */
  #fail(error: unknown): void {
    if (error instanceof DamagedScratchError) this.#damaged.add(error.uri);
    else {
      this.#failure.abort(error);
      this.#explained ??= reconsider(error, this.#size);
    }
  }

  async #reuse(task: Task): Promise<TaskOutcome | undefined> {
    const outcome = await readJson<TaskOutcome>(this.store, manifestUri(task)).catch(() => undefined);
    let intact = outcome !== undefined;
    for (const { uri, version } of outcome?.objects ?? []) intact &&= (await this.store.stat(uri))?.version === version;
    if (intact) return outcome;
    await this.store.remove(manifestUri(task));
    return undefined;
  }
}
