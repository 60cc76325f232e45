import { type PoolSettings, type RunOptions, type Task, type TaskOutcome, ThreadPool } from "@millrace/engine";
import { shareOf } from "../limits.ts";
import type { Limits } from "../protocol.ts";

/** A worker's threads, which last from job to job with what they have cached. A job with other limits gets new ones. */
export class Seats {
  readonly #settings: PoolSettings;
  readonly #running = new Set<Promise<unknown>>();
  #pool: ThreadPool;
  #shape: string;
  #changing: Promise<void> | undefined;

  constructor(settings: PoolSettings) {
    this.#settings = settings;
    this.#shape = JSON.stringify(this.#settingsFor({}));
    this.#pool = new ThreadPool(settings);
    this.#pool.warm(settings.threads);
  }

  /** How many tasks it can run at once just now. */
  get count(): number {
    return this.#changing ? 0 : this.#pool.parallelism;
  }

  async run(task: Task, limits: Limits, options: RunOptions): Promise<TaskOutcome> {
    const settings = this.#settingsFor(limits);
    const shape = JSON.stringify(settings);
    while (this.#changing || shape !== this.#shape) await (this.#changing ?? this.#change(settings, shape));
    const running = this.#pool.run(task, options);
    this.#running.add(running);
    return running.finally(() => this.#running.delete(running));
  }

  /** A pool gives up threads for a task that needs their memory. This takes them back, when there is nothing to do. */
  rest(): void {
    const { threads } = JSON.parse(this.#shape) as PoolSettings;
    if (this.#running.size === 0 && !this.#changing && this.#pool.parallelism < threads) this.#shape = "{}";
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  #settingsFor(limits: Limits): PoolSettings {
    return { ...this.#settings, ...shareOf(this.#settings, limits) };
  }

  /** The old threads go before the new ones start, or together they would pass the limit. */
  #change(settings: PoolSettings, shape: string): Promise<void> {
    this.#changing = Promise.allSettled(this.#running).then(async () => {
      await this.#pool.close();
      this.#pool = new ThreadPool(settings);
      this.#shape = shape;
      this.#changing = undefined;
    });
    return this.#changing;
  }
}
