import { type PoolSettings, type RunOptions, type Task, type TaskOutcome, ThreadPool } from "@millrace/engine";
import { shareOf } from "../limits.ts";
import type { Limits } from "../redis/protocol.ts";

/** A worker's threads, which last from job to job with what they have cached. A job with other limits gets new ones. */
export class WorkerThreads {
  /** How many tasks it runs at once when no job asks for fewer. */
  readonly most: number;
  readonly #settings: PoolSettings;
  readonly #running = new Set<Promise<unknown>>();
  #pool: ThreadPool;
  /** The settings of the pool, as text. Undefined once it is to be replaced. */
  #shape: string | undefined;
  #changing: Promise<void> | undefined;

  constructor(settings: PoolSettings) {
    this.#settings = settings;
    this.#shape = JSON.stringify(shareOf(settings, {}));
    this.#pool = new ThreadPool(shareOf(settings, {}));
    this.most = this.#pool.parallelism;
    this.#pool.warm(this.most);
  }

  /** How many tasks it can run at once just now. */
  get count(): number {
    return this.#changing ? 0 : this.#pool.parallelism;
  }

  async run(task: Task, limits: Limits, options: RunOptions): Promise<TaskOutcome> {
    const settings = shareOf(this.#settings, limits);
    const shape = JSON.stringify(settings);
    while (this.#changing || shape !== this.#shape) await (this.#changing ?? this.#change(settings, shape));
    const running = this.#pool.run(task, options);
    this.#running.add(running);
    return running.finally(() => this.#running.delete(running));
  }

  /** A pool gives up threads for a task that needs their memory. This takes them back, when there is nothing to do. */
  rest(): void {
    if (this.#running.size === 0 && this.#pool.hasShrunk) this.#shape = undefined;
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  /** The old threads go before the new ones start, or together they would pass the limit. */
  #change(settings: PoolSettings, shape: string): Promise<void> {
    const next = new ThreadPool(settings);
    this.#changing = Promise.allSettled(this.#running).then(async () => {
      await this.#pool.close();
      this.#pool = next;
      this.#shape = shape;
      this.#changing = undefined;
    });
    return this.#changing;
  }
}
