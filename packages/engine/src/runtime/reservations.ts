// What a job holds outside the arenas. The sizes are measured.

import { clamp, GiB, KiB, MiB } from "@millrace/core";
import { MemoryBudget, type Reservation } from "./memory-budget.ts";

/** A cloud SDK, and on each thread also its transfer buffers. */
export const CLOUD_CLIENTS: Reservation = { owner: "cloud storage", processBytes: 24 * MiB, threadBytes: 56 * MiB };

const COLUMN_BYTES = { process: 18 * KiB, thread: 12 * KiB };
const FILE_BYTES = 3 * KiB;
const ROW_GROUP_BYTES = KiB;
const CHUNK_BYTES = 256;
/** The Arrow library, and the batches that a stream's reader is making or has just had. */
const READER_BYTES = 56 * MiB;
const LEAST_STREAMING_ARENA_BYTES = 64 * MiB;

/** The counts that a job's plans, graphs and footers grow with. */
export interface JobShape {
  readonly columns: number;
  readonly files: number;
  readonly rowGroups: number;
  /** The column chunks of the largest footer. */
  readonly footerChunks: number;
  readonly usesCloud: boolean;
}

/** Node's own allowance covers a few mebibytes, and jobs that differ by less can share their threads. */
const rounded = (bytes: number): number => Math.floor(bytes / (4 * MiB)) * 4 * MiB;

export function reservationsFor({ columns, files, rowGroups, footerChunks, usesCloud }: JobShape): Reservation[] {
  const metadata = {
    owner: "its columns and files",
    processBytes: rounded(COLUMN_BYTES.process * columns + FILE_BYTES * files + ROW_GROUP_BYTES * rowGroups),
    threadBytes: rounded(COLUMN_BYTES.thread * columns + CHUNK_BYTES * footerChunks),
  };
  return [
    ...(usesCloud ? [CLOUD_CLIENTS] : []),
    ...(metadata.processBytes + metadata.threadBytes > 0 ? [metadata] : []),
  ];
}

/** Room for a stream's reader beside the `others`. From 1 GiB up, the margin that every job has is enough. */
export function readerReservations(limitBytes: number, others: readonly Reservation[]): Reservation[] {
  if (limitBytes >= GiB) return [];
  const spare = new MemoryBudget(limitBytes, others).arenaBytes(1) - LEAST_STREAMING_ARENA_BYTES;
  return [{ owner: "the stream's reader", processBytes: clamp(spare, 0, READER_BYTES), threadBytes: 0 }];
}
