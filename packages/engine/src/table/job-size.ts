import { clamp, GiB, KiB, MiB, sumOf } from "@millrace/core";
import { schemeOf } from "@millrace/storage";
import { arenaBytes } from "../runtime/settings.ts";
import { inputBytes, type TableSource } from "./table-source.ts";

/** Memory outside the arenas, beyond what every job needs. */
export interface Overhead {
  readonly processBytes: number;
  readonly threadBytes: number;
}

export interface JobSize extends Overhead {
  readonly inputBytes: number;
}

export const SMALL_JOB: JobSize = { inputBytes: 0, processBytes: 0, threadBytes: 0 };

/** Measured: a cloud SDK, and on each thread also its transfer buffers. */
export const CLOUD_OVERHEAD: Overhead = { processBytes: 24 * MiB, threadBytes: 56 * MiB };

/** Measured: what graphs, plans and footers take on the heap. */
const COLUMN_BYTES = { process: 18 * KiB, thread: 12 * KiB };
const FILE_BYTES = 3 * KiB;
const CHUNK_BYTES = 256;

/** The usual allowance covers a few mebibytes, and jobs that differ by less can share their threads. */
const rounded = (bytes: number): number => Math.floor(bytes / (4 * MiB)) * 4 * MiB;

/** The size of a job that reads `input`, and also uses these places. */
export function sizeOf(input: TableSource, uris: readonly (string | undefined)[]): JobSize {
  const columns = input.schema.length;
  const groups = input.table?.files.map(({ groupRows }) => groupRows.length) ?? [];
  const footerBytes = CHUNK_BYTES * columns * groups.reduce((a, b) => Math.max(a, b), 0);
  const usesCloud = input.files.some(({ uri }) => schemeOf(uri)) || uris.some((uri) => uri && schemeOf(uri));
  const cloud = usesCloud ? CLOUD_OVERHEAD : SMALL_JOB;
  const planBytes = COLUMN_BYTES.process * columns + FILE_BYTES * input.files.length + KiB * sumOf(groups, Number);
  return {
    inputBytes: inputBytes(input),
    processBytes: cloud.processBytes + rounded(planBytes),
    threadBytes: cloud.threadBytes + rounded(COLUMN_BYTES.thread * columns + footerBytes),
  };
}

/** Measured: the Arrow library, and the batches that a stream's reader is making or has just had. */
const READER_BYTES = 56 * MiB;
const LEAST_STREAMING_ARENA_BYTES = 64 * MiB;

/** Makes room for a stream's reader. From 1 GiB up, the margin that every job has is enough. */
export function withReader(size: JobSize, memoryBytes: number): JobSize {
  if (memoryBytes >= GiB) return size;
  const spare = arenaBytes(memoryBytes - size.processBytes - size.threadBytes, 1) - LEAST_STREAMING_ARENA_BYTES;
  return { ...size, processBytes: size.processBytes + clamp(spare, 0, READER_BYTES) };
}

export const tableUris = ({ tables }: { tables: Readonly<Record<string, { uri: string }>> }): string[] =>
  Object.values(tables).map(({ uri }) => uri);
