import { clamp, type Field, MiB, sumOf } from "@millrace/core";
import {
  type Capacity,
  type Job,
  type ParquetSink,
  type Runtime,
  type Scratch,
  type StoredFile,
  type StoredTable,
  type TaskContext,
  writeParquetFile,
} from "@millrace/engine";
import { QUICK_SNAPPY } from "@millrace/formats";
import type { ObjectInfo } from "@millrace/storage";

const MOST_GROUP_BYTES = 96 * MiB;
const LEAST_PIECE_BYTES = 4 * MiB;
const MOST_PIECE_BYTES = 128 * MiB;
const TUNED_ROW_BYTES = 16;

/** How much of these files one task stages. */
export function pieceBytes(files: readonly ObjectInfo[], { parallelism, tuning }: Capacity): number {
  if (tuning.taskRows) return tuning.taskRows * TUNED_ROW_BYTES;
  const total = sumOf(files, ({ size }) => size);
  // Whole rounds of tasks, so that no thread idles through the last.
  const even = total / parallelism / Math.ceil(total / parallelism / MOST_PIECE_BYTES) || 0;
  return clamp(Math.ceil(even), LEAST_PIECE_BYTES, MOST_PIECE_BYTES);
}

/**
 * Remembers what a fit staged, for the later jobs of the same workflow. The fit's scratch lasts as long as the workflow,
 * and each workflow has a runtime of its own, so no job reads what another workflow may remove.
 */
export class StagedTables {
  readonly #staged = new WeakMap<
    Runtime,
    { readonly key: string; readonly scratch: Scratch; readonly table: StoredTable }
  >();

  async get(job: Job, identity: unknown, stage: () => Promise<StoredTable>): Promise<StoredTable> {
    const key = JSON.stringify(identity);
    const known = this.#staged.get(job.runtime);
    const isThere = known && (known.scratch.isHeld || known.scratch === job.scratch) && job.repairs === 0;
    if (isThere && known.key === key) return known.table;
    const table = await stage();
    if (!known?.scratch.isHeld || job.repairs > 0) this.#staged.set(job.runtime, { key, scratch: job.scratch, table });
    return table;
  }
}

/** Writes rows to a Parquet file in the part of scratch that outlives a fit. */
export function writeStaged(
  context: TaskContext,
  fields: readonly Field[],
  write: (sink: ParquetSink) => Promise<void>,
): Promise<StoredFile> {
  const groupBytes = context.memory.reserve("rowGroup", MOST_GROUP_BYTES);
  return writeParquetFile(context, { uri: context.newUri("tables"), fields, groupBytes, codec: QUICK_SNAPPY }, write);
}
