import { MiB, vectorBytes } from "@millrace/core";
import { batchSizes, type StoredFile, type TaskCode } from "@millrace/engine";
import { type ArrowShare, readArrowBatches, readArrowFields } from "@millrace/formats";
import { type ObjectInfo, withReader } from "@millrace/storage";
import { writeStaged } from "../common/staging.ts";

const MOST_STEP_BYTES = 32 * MiB;

export interface StagedShare {
  readonly staged: StoredFile;
  /** For each column, the bytes of its values. */
  readonly columnBytes: readonly (readonly [name: string, bytes: number])[];
}

/** Copies a share of a file's record batches to a Parquet file in scratch. */
export const stageArrow: TaskCode<{ readonly file: ObjectInfo; readonly share: ArrowShare }, StagedShare> = (
  { file, share },
  context,
) =>
  withReader(context.store, file, async (reader) => {
    const { arena } = context;
    const fields = await readArrowFields(reader);
    const stepBytes = Math.min(MOST_STEP_BYTES, batchSizes(arena.capacity).valueBytes);
    const sizes = fields.map(() => 0);
    const staged = await writeStaged(context, fields, async (sink) => {
      for await (const { columns } of readArrowBatches(arena, reader, share, stepBytes)) {
        for (const [at, column] of columns.entries()) sizes[at] += vectorBytes(column);
        await sink.append(columns);
      }
    });
    return { staged, columnBytes: fields.map(({ name }, at) => [name, sizes[at]] as const) };
  });
