import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { MillraceError, sumOf, throwIfAborted } from "@millrace/core";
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
import type { Redis } from "ioredis";
import { shareOf } from "../limits.ts";
import { type DeviceKind, isTransient, type Limits, type Reply } from "../protocol.ts";
import { connectPair, ignore, redisAddress } from "../redis.ts";
import { listWorkers, type WorkerStatus } from "../roster.ts";
import { Dispatcher } from "./dispatcher.ts";
import { canServe, fatalTaskError, noWorkerError, taskError } from "./failures.ts";
import { Window } from "./window.ts";

export interface ClusterRequest {
  readonly redis: string;
  readonly device: DeviceKind;
  readonly limits: Limits;
  /** How long the job goes on with no worker, or with no Redis. */
  readonly waitSeconds: number;
}

const WATCH_MILLISECONDS = 500;
const RETRY_MILLISECONDS = 200;
const MOST_FAILURES = 3;
const MOST_LOST_WORKERS = 5;
/** Tickets queued beyond two for each thread. Few enough that jobs take turns, and enough to call for more workers. */
const SPARE_TICKETS = 16;
const LEAST_PARALLELISM = 4;

/** Runs a job's tasks on workers. */
export class ClusterExecutor implements Executor {
  parallelism = 0;
  arenaBytes = 0;
  readonly #store: ObjectStore;
  readonly #request: ClusterRequest;
  readonly #connections: readonly Redis[];
  readonly #dispatcher: Dispatcher;
  readonly #window = new Window();
  readonly #running = new Map<string, Promise<TaskOutcome>>();
  /** Aborted when the executor closes, or the cluster has been away for too long. */
  readonly #end = new AbortController();
  readonly #signals = new WeakMap<AbortSignal, AbortSignal>();
  #servedAt = Date.now();

  static async open(store: ObjectStore, request: ClusterRequest, signal?: AbortSignal): Promise<Executor> {
    const { redis, subscriber } = await connectPair(request.redis);
    const executor = new ClusterExecutor(store, request, redis, subscriber);
    try {
      executor.#planFor(await executor.#firstWorkers(signal));
    } catch (error) {
      await executor.close();
      throw error;
    }
    executor.#watch().catch((error) => executor.#end.abort(error));
    return executor;
  }

  private constructor(store: ObjectStore, request: ClusterRequest, redis: Redis, subscriber: Redis) {
    this.#store = store;
    this.#request = request;
    this.#connections = [redis, subscriber];
    this.#dispatcher = new Dispatcher(redis, subscriber, request.device);
  }

  run(task: Task, { signal: given, onProgress }: RunOptions): Promise<TaskOutcome> {
    const signal = this.#signals.get(given) ?? AbortSignal.any([given, this.#end.signal]);
    this.#signals.set(given, signal);
    setMaxListeners(0, signal);
    const running =
      this.#running.get(task.id) ??
      this.#window
        .through(() => this.#complete(task, { signal, onProgress }))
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
    for (const connection of this.#connections) connection.disconnect();
  }

  async #complete(task: Task, { signal, onProgress }: RunOptions): Promise<TaskOutcome> {
    throwIfAborted(signal);
    const { input, ...description } = task;
    await this.#store.createIfAbsent(inputUri(task), jsonBytes({ input }));
    // Named by the scratch folder, so that a rerun adopts what a killed coordinator left in the queue.
    const ticket = { job: fingerprint(task.folder), task: description, limits: this.#request.limits };
    const id = `${ticket.job}-${task.id}`;
    const startedOn: string[] = [];
    let failures = 0;
    const hear = (reply: Reply) => {
      if (reply.state === "running") onProgress(reply.progress);
      else if (startedOn.push(reply.worker) - failures > MOST_LOST_WORKERS)
        this.#end.abort(fatalTaskError(task, startedOn.slice(0, -1)));
    };
    for (;;) {
      const ending = await this.#dispatcher.dispatch(id, ticket, signal, hear);
      const outcome =
        ending.state === "failed" ? undefined : await readJson<TaskOutcome>(this.#store, manifestUri(task));
      if (outcome) {
        // The manifest names a thread, and the report its worker.
        const worker = { ...outcome.worker, id: outcome.worker.id.replace(/\/[^/]*$/, "") };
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
    const found = await this.#survey();
    if (found.length > 0) return found;
    return this.#dispatcher.showDemand(`demand-${randomUUID()}`, async () => {
      for (;;) {
        await sleep(WATCH_MILLISECONDS / 4);
        throwIfAborted(signal);
        const workers = await this.#survey();
        if (workers.length > 0) return workers;
      }
    });
  }

  #planFor(workers: readonly WorkerStatus[]): void {
    // A pool starts no thread until it has a task, so these only work out what each worker's would be.
    const pools = workers.map(
      ({ memoryBytes, threads, deviceSettings: device, allow }) =>
        new ThreadPool(shareOf({ memoryBytes, threads, device, allow, plugins: [] }, this.#request.limits)),
    );
    // Rounded up, so that there are tasks for workers that join, and a rerun with a worker fewer has the same plan.
    this.parallelism = Math.max(LEAST_PARALLELISM, 2 ** Math.ceil(Math.log2(sumOf(pools, (pool) => pool.parallelism))));
    this.arenaBytes = Math.min(...pools.map((pool) => pool.arenaBytes));
  }

  async #watch(): Promise<never> {
    for (;;) {
      await sleep(WATCH_MILLISECONDS, undefined, { signal: this.#end.signal });
      await Promise.all([this.#survey(), this.#dispatcher.reconcile().catch(ignore)]);
    }
  }

  /** The workers that can serve the job. BullMQ would wait for ever with none, so this fails after a while. */
  async #survey(): Promise<WorkerStatus[]> {
    const { redis, device, waitSeconds } = this.#request;
    const all = await listWorkers(this.#connections[0]).catch(ignore);
    const workers = all?.filter((worker) => canServe(worker, device)) ?? [];
    this.#window.resize(SPARE_TICKETS + 2 * sumOf(workers, ({ threads }) => threads));
    if (workers.length > 0) this.#servedAt = Date.now();
    if (Date.now() - this.#servedAt <= 1000 * waitSeconds) return workers;
    if (all) throw noWorkerError(redisAddress(redis), waitSeconds, device, all);
    throw new MillraceError(
      "cluster",
      `Redis at ${redisAddress(redis)} has been away for ${waitSeconds} s. Once it is back, the same command resumes the job.`,
    );
  }
}
