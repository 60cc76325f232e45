// A worker takes longer to start than a small job takes to run, so a command runs such a job on its own thread.

import { setImmediate } from "node:timers/promises";
import { MiB, throwIfAborted } from "@millrace/core";
import type { MemoryBudget, Reservation } from "../memory-budget.ts";
import type { Allotment, Executor, Task, TaskOutcome } from "../task.ts";

interface Runner {
  run(task: Task, advance: (amount: number) => void): Promise<TaskOutcome>;
}

const ARENA_BYTES = 24 * MiB;
/**
 * During a task the process hears no signal, and its other cores are idle. The limit is not a time, because page sizes
 * follow the arena, and a command should write the same bytes on every run.
 */
const MOST_VALUES = 2 ** 20;
/** What a batch counts for at least, since a few values may be long ones. */
const LEAST_BATCH_VALUES = 4096;

/** The arena, and what a task keeps on the heap. */
export const OWN_THREAD: Reservation = { owner: "small tasks", processBytes: ARENA_BYTES + 8 * MiB, threadBytes: 0 };

/** Runs tasks one at a time until one fails or they prove to be much work, and from then on leaves them to workers. */
export class OwnThread {
  #open: ((arenaBytes: number) => Runner) | undefined;
  #runner: Runner | undefined;
  #valuesLeft = MOST_VALUES;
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
      const outcome = await this.#runner.run({ ...structuredClone(task), allotment }, (values) => {
        this.#valuesLeft -= Math.max(values, LEAST_BATCH_VALUES);
        if (this.#valuesLeft < 0) throw new Error("The job is not a small one.");
      });
      if (!outcome.wants) return outcome;
    } catch {
      // It may be due to the small arena, so it is a worker's attempt that reports a failure.
    }
    this.#open = this.#runner = undefined;
    return undefined;
  }
}
