// Divides the memory limit: first among the named owners of memory outside the arenas, and then into one arena for
// each thread. A refusal runs the same sums backwards. `task-memory.ts` divides an arena.

import { formatSize, MemoryError, MiB, sumOf } from "@millrace/core";
import { MAX_ARENA_BYTES } from "@millrace/kernels";

export const MEMORY_FLOOR = 256 * MiB;

/** Memory that is resident outside the arenas. */
export interface Reservation {
  /** Names it in a refusal. */
  readonly owner: string;
  readonly processBytes: number;
  /** For each thread. */
  readonly threadBytes: number;
}

/** Node with the coordinator, and each thread's isolate, heap and codecs. */
const NODE = { processBytes: 96 * MiB, threadBytes: 32 * MiB };
/** Garbage and fragmentation grow with the job, so a tenth of whatever the limit has above the floor is left unused. */
const USABLE_SHARE = 0.9;
const LEAST_ARENA_BYTES = 32 * MiB;
/** With less than this each, fewer threads are faster. It is what two have at the floor. */
const LEAST_SHARED_ARENA_BYTES = 48 * MiB;
const LIMIT_STEP_BYTES = 32 * MiB;

export class MemoryBudget {
  readonly limitBytes: number;
  readonly #reservations: readonly Reservation[];

  constructor(limitBytes: number, reservations: readonly Reservation[] = []) {
    this.limitBytes = limitBytes;
    this.#reservations = reservations;
  }

  /** The size of each arena when there are this many threads. */
  arenaBytes(threads: number): number {
    const left = this.limitBytes - this.#reservedBytes(threads);
    const usable = Math.min(left, MEMORY_FLOOR + (left - MEMORY_FLOOR) * USABLE_SHARE);
    return Math.min(MAX_ARENA_BYTES, Math.floor((usable - NODE.processBytes) / threads - NODE.threadBytes));
  }

  /** As many threads as can each have a useful arena, up to `most`. It refuses a limit that leaves room for none. */
  threadsUpTo(most: number): number {
    let threads = most;
    while (threads > 1 && this.arenaBytes(threads) < LEAST_SHARED_ARENA_BYTES) threads--;
    if (this.arenaBytes(threads) >= LEAST_ARENA_BYTES) return threads;
    const shares = this.#reservations
      .map(({ owner, processBytes, threadBytes }) => ({ owner, bytes: processBytes + threadBytes }))
      .filter(({ bytes }) => bytes > 0)
      .map(({ owner, bytes }) => `${formatSize(bytes)} for ${owner}`);
    throw new MemoryError(
      `The job does not fit in ${formatSize(this.limitBytes)}. Before any row is read, it needs ${shares.join(", ")}. Run it with ${this.flagFor(LEAST_ARENA_BYTES)} or more.`,
      LEAST_ARENA_BYTES,
    );
  }

  /** The resident size of the process when each thread uses this much of its arena. */
  residentBytes(usedBytes: number, threads: number): number {
    return this.#reservedBytes(threads) + NODE.processBytes + threads * (NODE.threadBytes + usedBytes);
  }

  /** The flag for the least limit that gives one thread an arena of this size. */
  flagFor(arenaBytes: number): string {
    const usable = NODE.processBytes + NODE.threadBytes + arenaBytes;
    const left = Math.max(usable, MEMORY_FLOOR + (usable - MEMORY_FLOOR) / USABLE_SHARE);
    const steps = Math.ceil((left + this.#reservedBytes(1)) / LIMIT_STEP_BYTES);
    return `--memory ${(steps * LIMIT_STEP_BYTES) / MiB}MiB`;
  }

  /** Adds the limit that would do to the refusal of a lone thread's arena. */
  withRemedy({ message, neededBytes }: MemoryError): MemoryError {
    // What was refused is seldom the task's last allocation: a page read is followed by a page written.
    const remedy =
      neededBytes > MAX_ARENA_BYTES
        ? "That is more than one thread can address. Write the input with smaller pages or values."
        : `Run it with ${this.flagFor(2 * neededBytes)} or more.`;
    return new MemoryError(`${message} ${remedy}`, neededBytes);
  }

  #reservedBytes(threads: number): number {
    return sumOf(this.#reservations, ({ processBytes, threadBytes }) => processBytes + threads * threadBytes);
  }
}
