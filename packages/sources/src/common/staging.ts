import { type Field, MiB } from "@millrace/core";
import {
  type Job,
  type Runtime,
  type Scratch,
  type StoredFile,
  type StoredTable,
  type TaskContext,
  writeRowsFile,
} from "@millrace/engine";
import type { Batch } from "@millrace/formats";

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
    if (known?.key === key && (known.scratch.isHeld || known.scratch === job.scratch)) return known.table;
    const table = await stage();
    if (!known?.scratch.isHeld) this.#staged.set(job.runtime, { key, scratch: job.scratch, table });
    return table;
  }
}

export interface StagingWriter {
  append(batch: Pick<Batch, "columns">): Promise<void>;
  endGroup(): Promise<void>;
}

/** Writes rows to a Parquet file in the part of scratch that outlives a fit. */
export async function writeStaged(
  context: TaskContext,
  fields: readonly Field[],
  write: (writer: StagingWriter) => Promise<void>,
): Promise<StoredFile> {
  const groupBytes = Math.min(MOST_GROUP_BYTES, context.arena.freeBytes / 3);
  const file = await writeRowsFile(context, { uri: context.newUri("tables"), fields, groupBytes }, (rows) =>
    write({ append: ({ columns }) => rows.append(columns), endGroup: () => rows.endGroup() }),
  );
  context.keep(file.ref);
  return file;
}
