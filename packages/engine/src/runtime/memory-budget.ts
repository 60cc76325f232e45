// Divides the memory limit: first among the named owners of memory outside the arenas, and then into one arena for
// each thread. A refusal runs the same sums backwards. `task-memory.ts` divides an arena.

import { formatSize, MiB, sumOf } from "@millrace/core";
import { MAX_ARENA_BYTES } from "@millrace/kernels";
import { Refusal } from "./refusal.ts";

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
/** Estimates of an arena allow for copies that a job may not make, so one a little past the largest may yet fit it. */
const MOST_OVERESTIMATE = 1.3;

/** The owner of the memory on the caller's thread that a stream's rows pass through. */
export const READER = "the stream's reader";

/** How large the tables that threads share may be. */
export interface SharedRoom {
  /** With the arenas as they are. */
  readonly freeBytes: number;
  /** If the threads are replaced by ones with smaller arenas. */
  readonly mostBytes: number;
}

const bytesOf = ({ processBytes, threadBytes }: Reservation, threads: number) => processBytes + threads * threadBytes;

export class MemoryBudget {
  readonly limitBytes: number;
  readonly reservations: readonly Reservation[];

  constructor(limitBytes: number, reservations: readonly Reservation[] = []) {
    this.limitBytes = limitBytes;
    this.reservations = reservations;
  }

  /** What could still be reserved, beside one thread with the least arena. */
  get spareBytes(): number {
    return this.#usableBytes(1) - NODE.threadBytes - LEAST_ARENA_BYTES;
  }

  get isOverdrawn(): boolean {
    return this.spareBytes < 0;
  }

  /** The size of each arena when there are this many threads. */
  arenaBytes(threads: number): number {
    return Math.min(MAX_ARENA_BYTES, Math.floor(this.#usableBytes(threads) / threads - NODE.threadBytes));
  }

  /** Whether this many threads can each have a useful arena. */
  fits(threads: number): boolean {
    return threads > 1 ? this.arenaBytes(threads) >= LEAST_SHARED_ARENA_BYTES : !this.isOverdrawn;
  }

  /** As many threads as can each have a useful arena, up to `most`. It refuses a limit that leaves room for none. */
  threadsUpTo(most: number): number {
    let threads = most;
    while (threads > 1 && !this.fits(threads)) threads--;
    if (!this.isOverdrawn) return threads;
    const shares = this.reservations
      .filter((reservation) => bytesOf(reservation, 1) > 0)
      .map((reservation) => `${formatSize(bytesOf(reservation, 1))} for ${reservation.owner}`);
    const reason = `The job does not fit in ${formatSize(this.limitBytes)}. Besides its rows, it needs ${shares.join(", ")}.`;
    throw new Refusal(reason, LEAST_ARENA_BYTES, this);
  }

  /** Whether the owner can have this much as things stand. It may take half of the margin that a large limit has. */
  covers(wanted: Reservation, threads: number): boolean {
    const own = this.reservations.filter(({ owner }) => owner === wanted.owner);
    return bytesOf(wanted, threads) <= sumOf(own, (each) => bytesOf(each, threads)) + this.#marginBytes(threads) / 2;
  }

  /** Shared tables take what the arenas are too small to use, or the half of them that their own tables would. */
  sharedRoom(threads: number): SharedRoom {
    const arenaBytes = this.arenaBytes(threads);
    const unusedBytes = this.#usableBytes(threads) - threads * (NODE.threadBytes + arenaBytes);
    // Another owner may have half of the margin.
    const freeBytes = Math.floor(unusedBytes + this.#marginBytes(threads) / 4);
    const yielded = Math.min(arenaBytes / 2, arenaBytes - LEAST_SHARED_ARENA_BYTES);
    return { freeBytes, mostBytes: Math.max(freeBytes, Math.floor(unusedBytes + threads * yielded)) };
  }

  /** The same budget, in which the owner has at least this much. */
  with(wanted: Reservation): MemoryBudget {
    const { owner } = wanted;
    const own = this.reservations.find((each) => each.owner === owner) ?? wanted;
    const processBytes = Math.max(own.processBytes, wanted.processBytes);
    const threadBytes = Math.max(own.threadBytes, wanted.threadBytes);
    const others = this.reservations.filter((each) => each !== own);
    return new MemoryBudget(this.limitBytes, [...others, { owner, processBytes, threadBytes }]);
  }

  without(owner: string): MemoryBudget {
    const others = this.reservations.filter((each) => each.owner !== owner);
    return new MemoryBudget(this.limitBytes, others);
  }

  withReader(processBytes: number): MemoryBudget {
    return this.with({ owner: READER, processBytes, threadBytes: 0 });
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

  /** The sentence that ends a refusal. */
  remedyFor(arenaBytes: number): string {
    return arenaBytes > MAX_ARENA_BYTES * MOST_OVERESTIMATE
      ? "That is more than one thread can address. Write the input with smaller pages or values."
      : `Run it with ${this.flagFor(Math.min(arenaBytes, MAX_ARENA_BYTES))} or more.`;
  }

  #marginBytes(threads: number): number {
    return Math.max(0, this.limitBytes - this.#reservedBytes(threads) - MEMORY_FLOOR) * (1 - USABLE_SHARE);
  }

  /** For the threads and their arenas. */
  #usableBytes(threads: number): number {
    const left = this.limitBytes - this.#reservedBytes(threads);
    return Math.min(left, MEMORY_FLOOR + (left - MEMORY_FLOOR) * USABLE_SHARE) - NODE.processBytes;
  }

  #reservedBytes(threads: number): number {
    return sumOf(this.reservations, (reservation) => bytesOf(reservation, threads));
  }
}
