import { createSharedTables, isFilled, type SharedTables, type TableShape } from "@millrace/kernels";
import { collectGarbage } from "../heap.ts";
import type { RunOptions, Task, TaskOutcome } from "../task.ts";
import type { Thread } from "./thread.ts";

/**
 * The tables that a pool's threads share. Only a collection frees their memory, once each thread that had it has stopped.
 * So nothing else on this thread is given a reference to it.
 */
export class TableSharing {
  #tables: SharedTables | undefined;
  #generation = 0;
  #heldBytes = 0;
  /** By their numbers, the threads that have been given tables. */
  readonly #threads: (Thread | undefined)[] = [];
  #isDropped = false;

  /** Of these tables, and of those that they have replaced since the last `drop`. */
  get heldBytes(): number {
    return this.#heldBytes;
  }

  readonly isFilled = (name: string): boolean => this.#tables !== undefined && isFilled(this.#tables, name);

  /** False if the system refuses the memory. */
  replace(shapes: ReadonlyMap<string, TableShape>, threads: number): boolean {
    try {
      this.#tables = createSharedTables(shapes, threads);
    } catch (error) {
      // A cap on virtual memory may leave room for the arenas alone.
      if (error instanceof RangeError) return false;
      throw error;
    }
    this.#generation++;
    this.#heldBytes += this.#tables.memory.buffer.byteLength;
    return true;
  }

  /** Runs a task with the tables added. */
  run(thread: Thread, task: Task, options: RunOptions): Promise<TaskOutcome> {
    if (!this.#tables) return thread.run(task, options);
    const threads = this.#threads;
    const free = threads.includes(undefined) ? threads.indexOf(undefined) : threads.length;
    if (!threads.includes(thread)) threads[free] = thread;
    const sharing = { tables: this.#tables, generation: this.#generation, thread: threads.indexOf(thread) };
    return thread.run({ ...task, sharing }, options);
  }

  /** The caller must then stop the threads. */
  drop(): void {
    this.#isDropped ||= this.#heldBytes > 0;
    this.#tables = undefined;
    this.#heldBytes = 0;
    this.#free();
  }

  noteStopped(thread: Thread): void {
    if (this.#threads.includes(thread)) this.#threads[this.#threads.indexOf(thread)] = undefined;
    this.#free();
  }

  #free(): void {
    if (!this.#isDropped || this.#threads.some(Boolean)) return;
    this.#isDropped = false;
    collectGarbage();
  }
}
