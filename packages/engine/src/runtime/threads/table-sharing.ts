import { createSharedTables, isFilled, type KeysShape, type SharedTables } from "@millrace/kernels";
import { collectGarbage } from "../heap.ts";
import type { Task } from "../task.ts";
import type { Thread } from "./thread.ts";

/** The tables that a pool's threads share. Their memory is sure to be freed only once each thread that had it has stopped. */
export class TableSharing {
  #tables: SharedTables | undefined;
  #generation = 0;
  #heldBytes = 0;
  /** By their numbers, the threads that have been given tables. */
  readonly #threads: (Thread | undefined)[] = [];
  #isDropped = false;

  get tables(): SharedTables | undefined {
    return this.#tables;
  }

  /** Of these tables, and of those that they have replaced since the last `drop`. */
  get heldBytes(): number {
    return this.#heldBytes;
  }

  /** One that is half filled cannot be finished, since a thread may have been stopped before it counted its keys. */
  hasFilled(names: Iterable<string>): boolean {
    return [...names].every((name) => this.#tables && isFilled(this.#tables, name));
  }

  replace(shapes: ReadonlyMap<string, KeysShape>, threads: number): SharedTables | undefined {
    try {
      this.#tables = createSharedTables(shapes, threads);
    } catch (error) {
      // A cap on virtual memory may leave room for the arenas alone.
      if (error instanceof RangeError) return undefined;
      throw error;
    }
    this.#generation++;
    this.#heldBytes += this.#tables.memory.buffer.byteLength;
    return this.#tables;
  }

  giveTo(thread: Thread): Task["sharing"] {
    if (!this.#tables) return undefined;
    const threads = this.#threads;
    if (!threads.includes(thread)) threads[[...threads, undefined].indexOf(undefined)] = thread;
    return { tables: this.#tables, generation: this.#generation, thread: threads.indexOf(thread) };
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
