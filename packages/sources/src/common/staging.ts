import { type Field, MiB } from "@millrace/core";
import {
  type Job,
  type ParquetSink,
  type Runtime,
  type Scratch,
  type StoredFile,
  type StoredTable,
  type TaskContext,
  writeParquetFile,
} from "@millrace/engine";

const MOST_GROUP_BYTES = 96 * MiB;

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
  return writeParquetFile(context, { uri: context.newUri("tables"), fields, groupBytes }, write);
}
