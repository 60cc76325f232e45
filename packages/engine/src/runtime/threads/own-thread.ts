// A worker takes longer to start than a small job takes to run, so a command runs such a job on its own thread.

import { setImmediate } from "node:timers/promises";
import { MiB, throwIfAborted } from "@millrace/core";
import type { MemoryBudget, Reservation } from "../memory-budget.ts";
import type { Allotment, Executor, Task, TaskOutcome } from "../task.ts";

interface Runner {
  run(task: Task, advance: (amount: number) => void): Promise<TaskOutcome>;
}

const ARENA_BYTES = 24 * MiB;
/** Meanwhile the process hears no signal, and its other cores are idle. */
const MOST_MILLISECONDS = 300;

/** The arena, and what a task keeps on the heap. */
export const OWN_THREAD: Reservation = { owner: "small tasks", processBytes: ARENA_BYTES + 8 * MiB, threadBytes: 0 };

/** Runs tasks one at a time until one fails or the time is used up, and from then on leaves them to workers. */
export class OwnThread {
  #open: ((arenaBytes: number) => Runner) | undefined;
  #runner: Runner | undefined;
  #millisecondsLeft = MOST_MILLISECONDS;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(open: (arenaBytes: number) => Runner) {
    this.#open = open;
  }

  /** Tries tasks here before `workers` get them. The budget must cover `OWN_THREAD`. */
  before(workers: Executor, budget: MemoryBudget): Executor {
    const { limitBytes, reservations } = budget;
    const allotment = { limitBytes, reservations, threads: workers.parallelism, isFrugal: false };
    return {
      ...workers,
      run: async (task, options) => {
        const attempt = this.#queue.then(() => this.#attempt(task, allotment, options.signal));
        this.#queue = attempt;
        return (await attempt) ?? workers.run(task, options);
      },
    };
  }

  async #attempt(task: Task, allotment: Allotment, signal: AbortSignal): Promise<TaskOutcome | undefined> {
    if (!this.#open) return undefined;
    try {
      await setImmediate();
      throwIfAborted(signal);
      this.#runner ??= this.#open(ARENA_BYTES);
      const deadline = performance.now() + this.#millisecondsLeft;
      const checkTime = () => {
        if (performance.now() > deadline) throw new Error("The task is not a small one.");
      };
      checkTime();
      const outcome = await this.#runner.run({ ...structuredClone(task), allotment }, checkTime);
      this.#millisecondsLeft = deadline - performance.now();
      if (!outcome.wants) return outcome;
    } catch {
      // It may be due to the small arena, so it is a worker's attempt that reports a failure.
    }
    this.#open = this.#runner = undefined;
    return undefined;
  }
}
