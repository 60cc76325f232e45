// What a job holds outside the arenas. The sizes are measured, and include the garbage that goes with what is alive.

import { clamp, KiB, MiB, sumOf } from "@millrace/core";
import { MemoryBudget, READER, type Reservation } from "./memory-budget.ts";

/** A cloud SDK, and on each thread also its transfer buffers. */
export const CLOUD_CLIENTS: Reservation = { owner: "cloud storage", processBytes: 24 * MiB, threadBytes: 56 * MiB };

/** What a thread with an arena of this size adds to those buffers, from the margin that such an arena leaves. */
export const extraTransferBytes = (arenaBytes: number): number => clamp((arenaBytes - 256 * MiB) / 16, 0, 36 * MiB);

/** What plans, graphs and footers grow with, and by how many KiB for each. */
const UNIT_KIB = {
  columns: { process: 3, thread: 5 },
  files: { process: 3, thread: 0 },
  /** The files of a table with a log, before any is opened. */
  listedFiles: { process: 0.6, thread: 0 },
  rowGroups: { process: 1, thread: 0 },
  /** The column chunks of the largest footer. */
  footerChunks: { process: 0, thread: 0.25 },
  /** As the spec lists them, however many columns each has. */
  operators: { process: 1.5, thread: 0.5 },
  nodes: { process: 2, thread: 1.5 },
  statistics: { process: 4, thread: 2 },
  /** The columns that measures add to saved tables: two for each fold of a TargetEncoding. */
  measuredColumns: { process: 2, thread: 1 },
  outputs: { process: 2, thread: 5 },
} as const;

type Unit = keyof typeof UNIT_KIB;

/** The Arrow library, and the batches that a stream's reader is making or has just had. */
const READER_BYTES = 56 * MiB;
export const LEAST_READER_BYTES = 32 * MiB;
/** The part of that which is the Arrow library and its own objects. */
export const READER_OWN_BYTES = 12 * MiB;
/** Each change to a reader's reservation may replace the threads. */
export const READER_STEP_BYTES = 8 * MiB;
/** A row is in its block, in the caller's batch, and in an earlier batch that has yet to be collected. */
const READER_ROW_COPIES = 3;
/** A column's objects in Arrow's schema, in the batch that is being made, and in its message. */
const READER_COLUMN_BYTES = 8 * KiB;
const LEAST_STREAMING_ARENA_BYTES = 64 * MiB;

export interface JobShape {
  readonly counts: Readonly<Record<Unit, number>>;
  /** The `heldBytes` of its fitted statistics. */
  readonly largeStateBytes: number;
  /** The `heldBytes` of its folds, fitted or not. */
  readonly foldBytes: number;
  readonly usesCloud: boolean;
}

/** Node's own allowance covers a few mebibytes, and jobs that differ by less can share their threads. */
const rounded = (bytes: number): number => Math.floor(bytes / (4 * MiB)) * 4 * MiB;

/** A thread computes such a state or reads it. The process gets it as text, merges it, and shares it again. */
export const largeStates = (heldBytes: number): Reservation => ({
  owner: "its perPosition statistics",
  processBytes: rounded(4 * heldBytes),
  threadBytes: rounded(2 * heldBytes),
});

export const folds = (heldBytes: number): Reservation => ({
  ...largeStates(heldBytes),
  owner: "its quantiles and categories",
});

export function reservationsFor({ counts, largeStateBytes, foldBytes, usesCloud }: JobShape): Reservation[] {
  const total = (place: "process" | "thread") =>
    rounded(KiB * sumOf(Object.keys(UNIT_KIB) as Unit[], (unit) => counts[unit] * UNIT_KIB[unit][place]));
  return [
    ...(usesCloud ? [CLOUD_CLIENTS] : []),
    { owner: "its columns, steps and files", processBytes: total("process"), threadBytes: total("thread") },
    largeStates(largeStateBytes),
    folds(foldBytes),
  ].filter(({ processBytes, threadBytes }) => processBytes + threadBytes > 0);
}

export const SHARED_TABLES = "the tables that its threads share";

export const sharedTables = (processBytes: number): Reservation => ({
  owner: SHARED_TABLES,
  processBytes,
  threadBytes: 0,
});

/** For those of a table's files that a job turns out to read. */
export const fileReservation = (files: number, rowGroups: number): Reservation => ({
  owner: "the table's files that it reads",
  processBytes: rounded(KiB * (files * UNIT_KIB.files.process + rowGroups * UNIT_KIB.rowGroups.process)),
  threadBytes: 0,
});

/** What the reader of a stream with this many columns would like to have. */
export const readerBytes = (columns: number, largestRowBytes = 0): number =>
  Math.max(READER_BYTES, READER_OWN_BYTES + READER_STEP_BYTES + READER_ROW_COPIES * largestRowBytes) +
  rounded(READER_COLUMN_BYTES * columns);

/** Room for a stream's reader beside the `others`. Where memory is short, it starts with less. */
export function readerReservations(limitBytes: number, others: readonly Reservation[], wanted: number): Reservation[] {
  const budget = new MemoryBudget(limitBytes, others);
  const reader = (processBytes: number) => ({ owner: READER, processBytes, threadBytes: 0 });
  if (budget.covers(reader(wanted), 1)) return [];
  const least = wanted - READER_BYTES + LEAST_READER_BYTES;
  return [reader(clamp(budget.arenaBytes(1) - LEAST_STREAMING_ARENA_BYTES, least, wanted))];
}
