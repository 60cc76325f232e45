import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { MillraceError, Semaphore, sumOf, throwIfAborted } from "@millrace/core";
import {
  type Executor,
  fingerprint,
  inputUri,
  manifestUri,
  type RunOptions,
  type Task,
  type TaskOutcome,
  ThreadPool,
} from "@millrace/engine";
import { jsonBytes, type ObjectStore, readJson } from "@millrace/storage";
import { shareOf } from "../limits.ts";
import { refusedConnection } from "../redis/clients.ts";
import { ignore, type Link, openLink } from "../redis/link.ts";
import { type DeviceKind, isTransient, type Limits, type Reply } from "../redis/protocol.ts";
import { isRefusal, reasonOf, unusable } from "../redis/refusals.ts";
import { canServe, isGrowing, listWorkers, markGrowing, type WorkerStatus, workerOf } from "../roster.ts";
import { Dispatcher } from "./dispatcher.ts";
import { fatalTaskError, noWorkerError, taskError } from "./failures.ts";
import { Holders } from "./holders.ts";
import { parallelismFor } from "./parallelism.ts";

export interface ClusterRequest {
  readonly redis: string;
  readonly device: DeviceKind;
  readonly limits: Limits;
  readonly inputBytes: number;
  /** How long the job goes on with no worker, or with no Redis. */
  readonly waitSeconds: number;
}

const WATCH_MILLISECONDS = 500;
const RETRY_MILLISECONDS = 200;
const MOST_FAILURES = 3;
const MOST_LOST_WORKERS = 5;
/** Tickets queued beyond two for each thread. Few enough that jobs take turns, and enough to call for more workers. */
const SPARE_TICKETS = 16;

/** Runs a job's tasks on workers. */
export class ClusterExecutor implements Executor {
  parallelism = 0;
  arenaBytes = 0;
  hasCard = false;
  readonly #store: ObjectStore;
  readonly #request: ClusterRequest;
  readonly #link: Link;
  readonly #holders = new Holders();
  readonly #dispatcher: Dispatcher;
  /** Limits the tickets in the queue. Each survey of the workers sets its size. */
  readonly #tickets = new Semaphore(0);
  readonly #running = new Map<string, Promise<TaskOutcome>>();
  /** Aborted when the executor closes, or the cluster has been away for too long. */
  readonly #end = new AbortController();
  readonly #signals = new WeakMap<AbortSignal, AbortSignal>();
  /** When a survey first found nobody to serve. Time before that may have been this process's own pause. */
  #unservedSince: number | undefined;

  static async open(store: ObjectStore, request: ClusterRequest, signal?: AbortSignal): Promise<Executor> {
    const link = await openLink(request.redis);
    const executor = new ClusterExecutor(store, request, link);
    try {
      const workers = await executor.#firstWorkers(signal);
      executor.#planFor(workers, await isGrowing(link).catch(() => false));
    } catch (error) {
      await executor.close();
      throw error;
    }
    executor.#watch().catch((error) => executor.#end.abort(error));
    return executor;
  }

  private constructor(store: ObjectStore, request: ClusterRequest, link: Link) {
    this.#store = store;
    this.#request = request;
    this.#link = link;
    this.#dispatcher = new Dispatcher(link, request.device);
  }

  run(task: Task, { signal: given, ...listeners }: RunOptions): Promise<TaskOutcome> {
    const signal = this.#signals.get(given) ?? AbortSignal.any([given, this.#end.signal]);
    this.#signals.set(given, signal);
    setMaxListeners(0, signal);
    const running =
      this.#running.get(task.id) ??
      this.#tickets
        .run(() => this.#complete(task, { signal, ...listeners }))
        .catch((error) => {
          // Unlike a cancellation, trouble with the cluster leaves finished tasks for a rerun.
          throw signal.reason instanceof MillraceError ? signal.reason : error;
        })
        .finally(() => this.#running.delete(task.id));
    this.#running.set(task.id, running);
    return running;
  }

  async close(): Promise<void> {
    this.#end.abort();
    await Promise.allSettled(this.#running.values());
    await this.#dispatcher.close();
    this.#link[Symbol.dispose]();
  }

  async #complete(task: Task, { signal, onProgress, onWarning = ignore }: RunOptions): Promise<TaskOutcome> {
    throwIfAborted(signal);
    const { input, ...description } = task;
    await this.#store.createIfAbsent(inputUri(task), jsonBytes({ input }));
    // Named by the scratch folder, so that a rerun adopts what a killed coordinator left in the queue.
    const ticket = { job: fingerprint(task.folder), task: description, limits: this.#request.limits };
    const id = `${ticket.job}-${task.id}`;
    const startedOn: string[] = [];
    let failures = 0;
    const hear = (reply: Reply) => {
      this.#holders.note(id, reply.worker, reply.state === "started", onWarning);
      if (reply.state === "running") onProgress(reply.progress);
      else if (startedOn.push(reply.worker) - failures > MOST_LOST_WORKERS)
        this.#end.abort(fatalTaskError(task, startedOn.slice(0, -1)));
    };
    for (;;) {
      const ending = await this.#dispatcher.dispatch(id, ticket, signal, hear).finally(() => this.#holders.forget(id));
      const outcome =
        ending.state === "failed" ? undefined : await readJson<TaskOutcome>(this.#store, manifestUri(task));
      if (outcome) {
        const worker = { ...outcome.worker, id: workerOf(outcome.worker.id) };
        return {
          ...outcome,
          worker,
          retries: Math.max(0, startedOn.length - 1) + (ending.state === "done" ? ending.retries : 0),
        };
      }
      if (ending.state === "lost") continue;
      const error =
        ending.state === "failed"
          ? ending.error
          : ({ code: "cluster", message: `Its result is not in ${task.folder}.` } as const);
      if (++failures === MOST_FAILURES || !isTransient(error)) throw taskError(task, error, ending.worker, failures);
      await sleep(failures * RETRY_MILLISECONDS);
    }
  }

  async #firstWorkers(signal: AbortSignal | undefined): Promise<WorkerStatus[]> {
    let workers = this.#serving(await this.#survey());
    if (workers.length > 0) return workers;
    const demand = `demand-${randomUUID()}`;
    try {
      while (workers.length === 0) {
        // Each time round, since Redis may have lost it, or a worker that cannot serve may have taken it.
        await this.#dispatcher.showDemand(demand);
        await sleep(WATCH_MILLISECONDS / 4);
        throwIfAborted(signal);
        workers = this.#serving(await this.#survey());
      }
    } finally {
      await this.#dispatcher.withdraw(demand);
    }
    await markGrowing(this.#link).catch(ignore);
    return workers;
  }

  #serving(workers: readonly WorkerStatus[] = []): WorkerStatus[] {
    return workers.filter((worker) => canServe(worker, this.#request.device));
  }

  #planFor(workers: readonly WorkerStatus[], mayGrow: boolean): void {
    // A pool starts no thread until it has a task, so these only work out what each worker's would be.
    const pools = workers.map(
      ({ memoryBytes, threads, deviceSettings: device, allow }) =>
        new ThreadPool(shareOf({ memoryBytes, threads, device, allow, plugins: [] }, this.#request.limits)),
    );
    const threads = pools.map((pool) => pool.parallelism);
    this.parallelism = parallelismFor(threads, this.#request.inputBytes, mayGrow);
    this.arenaBytes = Math.min(...pools.map((pool) => pool.arenaBytes));
    this.hasCard = pools.every((pool) => pool.hasCard);
  }

  async #watch(): Promise<never> {
    for (;;) {
      await sleep(WATCH_MILLISECONDS, undefined, { signal: this.#end.signal });
      await this.#holders.check(() => this.#survey());
    }
  }

  /** All the workers, or undefined if Redis is away. BullMQ would wait for ever with none to serve, so this fails after a while. */
  async #survey(): Promise<WorkerStatus[] | undefined> {
    const { device, waitSeconds } = this.#request;
    const { address } = this.#link;
    let failure: unknown;
    // Reconciling writes, and so finds out a replica, which would still give the list.
    const all = await this.#dispatcher
      .reconcile()
      .then(() => listWorkers(this.#link))
      .catch((error) => {
        failure = error;
        return undefined;
      });
    const workers = this.#serving(all);
    this.#tickets.resize(SPARE_TICKETS + 2 * sumOf(workers, ({ threads }) => threads));
    this.#unservedSince = workers.length > 0 ? undefined : (this.#unservedSince ?? performance.now());
    if (this.#unservedSince === undefined || performance.now() - this.#unservedSince < 1000 * waitSeconds) return all;
    if (all) throw noWorkerError(address, waitSeconds, device, all);
    const refusal = refusedConnection(this.#link.redis) ?? failure;
    if (isRefusal(refusal)) throw unusable(address, refusal);
    throw new MillraceError(
      "cluster",
      `Redis at ${address} has been away for ${waitSeconds} s (${reasonOf(failure)}). Once it is back, the same command resumes the job.`,
    );
  }
}
