// Divides one thread's arena. A working part is for pages and the current batch. The rest is for the task's holders:
// those who would use any amount, and spill or flush when they have used their grant.

import { type Arena, clamp, MiB, sumOf } from "@millrace/core";
import type { Capacity } from "./task.ts";
import type { Tuning } from "./tuning.ts";

/** `weight` is its claim against the task's other holders. It may fill only `usable` of that, since it grows by copying. */
const HOLDERS = {
  /** Lookup tables. */
  tables: { weight: 8, usable: 1 },
  /** Hash tables of counts and measures by key. */
  counts: { weight: 8, usable: 0.55 },
  /** The sums of a PCA, and the rows that wait to be multiplied. */
  matrix: { weight: 8, usable: 1 },
  /** Rows that wait to be sorted or partitioned. */
  sort: { weight: 8, usable: 1 },
  /** The blocks of the runs that are being merged. */
  merge: { weight: 4, usable: 1 },
  /** Encoded pages that wait for their row group to end. */
  rowGroup: { weight: 2, usable: 0.45 },
  /** The values of one group that is too large for a batch. */
  largeGroup: { weight: 1, usable: 1 },
} as const;

export type Holder = keyof typeof HOLDERS;

const TUNED_HOLDERS: readonly Holder[] = ["tables", "counts", "sort", "largeGroup"];
const LEAST_GRANT_BYTES = MiB;

/** What a holder gets in a frugal task, as a share of the arena. */
const FRUGAL_SHARE = 1 / 32;
/** Beside its largest pages and rows, a frugal task needs its holders, an ordinary batch, and room for the gaps. */
const LARGE_ROWS_SHARE = 0.85;
const ORDINARY_WORK_BYTES = 12 * MiB;

/** The arena in which pages and rows can take this much. */
export const arenaBytesFor = (heldBytes: number): number => (heldBytes + ORDINARY_WORK_BYTES) / LARGE_ROWS_SHARE;

const workingBytes = (arenaBytes: number): number => Math.min(arenaBytes / 3, arenaBytes / 10 + 12 * MiB);

/** Sizes within the working part. */
export const batchSizes = (arenaBytes: number) => ({
  /** What a batch has when it is read, in all its columns. */
  inputBytes: arenaBytes / 32,
  /** What steps may allocate for a batch, and what its outputs may come to. */
  computedBytes: Math.min(arenaBytes / 6, 96 * MiB),
  /** What a batch of sorted rows has. More would be sorted outside the processor's cache. */
  sortedBytes: clamp(arenaBytes / 64, MiB, 4 * MiB),
  /** What a reader may hold of a file that is not Parquet: a long row of text, or a stripe of genotypes. */
  readerBytes: arenaBytes / 6,
  /** The largest value that a job may make: it is copied several times on its way into a file. */
  valueBytes: arenaBytes / 16,
});

/** Sizes for the next batch, which shrink as the arena fills. */
export const nextBatchSizes = ({ capacity, freeBytes }: Pick<Arena, "capacity" | "freeBytes">) => ({
  /** What steps may allocate for it. The rest of what is free is for the copies that its readers make. */
  computedBytes: Math.min(batchSizes(capacity).computedBytes, freeBytes / 3),
  /** The most that is allowed, beside that, for what steps allocate however few the rows are. */
  oneRowBytes: freeBytes / 6,
});

/** The grants of one task. Each holder asks once, and what it does not need goes to those who ask later. */
export class TaskMemory {
  /** Set in a task's last attempt, after which a lack of memory refuses the job. */
  readonly isFrugal: boolean;
  readonly #tuning: Tuning;
  readonly #arena: Pick<Arena, "capacity" | "freeBytes">;
  readonly #waiting: Set<Holder>;
  readonly #grants = new Map<Holder, number>();
  readonly #mostBytes: number;
  #leftBytes: number;

  /** A frugal task spills early, to leave nearly all of the arena for large pages and rows. */
  constructor(
    arena: Pick<Arena, "capacity" | "freeBytes">,
    holders: readonly Holder[],
    tuning: Tuning,
    isFrugal = false,
  ) {
    this.#mostBytes = isFrugal ? arena.capacity * FRUGAL_SHARE : Number.POSITIVE_INFINITY;
    this.isFrugal = isFrugal;
    this.#arena = arena;
    this.#tuning = tuning;
    this.#waiting = new Set(holders);
    this.#leftBytes = arena.capacity - workingBytes(arena.capacity);
  }

  /** What the holder would be granted now. */
  offer(holder: Holder): number {
    const granted = this.#grants.get(holder);
    if (granted !== undefined) return granted;
    if (!this.#waiting.has(holder)) throw new Error(`The task did not list ${holder} among its holders of memory.`);
    if (this.#tuning.tableBytes !== undefined && TUNED_HOLDERS.includes(holder)) return this.#tuning.tableBytes;
    const { capacity, freeBytes } = this.#arena;
    // The pages of a wide table may take more than the working part. Tables that are in the way can be evicted.
    const free = holder === "tables" ? capacity : freeBytes - workingBytes(capacity) / 2;
    const { weight, usable } = HOLDERS[holder];
    const share = weight / sumOf(this.#waiting, (other) => HOLDERS[other].weight);
    return Math.max(LEAST_GRANT_BYTES, Math.min(this.#mostBytes, Math.min(this.#leftBytes, free) * share * usable));
  }

  grant(holder: Holder, neededBytes?: number): Grant {
    return () => this.reserve(holder, neededBytes);
  }

  /** The holder's grant, which is no more than `neededBytes`. Asking again gives the same. */
  reserve(holder: Holder, neededBytes = Number.POSITIVE_INFINITY): number {
    if (this.#grants.has(holder)) return this.#grants.get(holder)!;
    const bytes = Math.min(neededBytes, this.offer(holder));
    this.#grants.set(holder, bytes);
    this.#waiting.delete(holder);
    this.#leftBytes -= bytes / HOLDERS[holder].usable;
    return bytes;
  }
}

/** A task's memory before it has run, for planning. */
export const plannedMemory = ({ arenaBytes, tuning }: Capacity, holders: readonly Holder[]): TaskMemory =>
  new TaskMemory({ capacity: arenaBytes, freeBytes: arenaBytes }, holders, tuning);

/** A holder's grant. It is first asked for when rows arrive, since by then tables and pages have taken their part. */
export type Grant = () => number;
