import type { Field } from "@millrace/core";
import { CODEC, type Compression, loadCodec, ParquetFileWriter, RowsWriter } from "@millrace/formats";
import { writeObject } from "@millrace/storage";
import type { TaskContext } from "../runtime/task.ts";
import type { StoredFile } from "./stored-table.ts";

interface RowsFile {
  readonly uri: string;
  readonly fields: readonly Field[];
  /** The most of the arena that a row group takes before it is written. */
  readonly groupBytes: number;
  readonly compression?: Compression;
}

/** Writes whole rows as one Parquet file, which exists only if `write` succeeds. */
export async function writeRowsFile(
  { store, arena }: Pick<TaskContext, "store" | "arena">,
  { uri, fields, groupBytes, compression = "snappy" }: RowsFile,
  write: (rows: RowsWriter) => Promise<void>,
): Promise<StoredFile> {
  const codec = await loadCodec(CODEC[compression]);
  let groupRows: readonly number[] = [];
  const ref = await writeObject(store, uri, async (sink) => {
    const file = new ParquetFileWriter(sink, fields);
    using rows = new RowsWriter(arena, file, codec, groupBytes);
    await write(rows);
    await rows.endGroup();
    await file.finish();
    groupRows = file.groupRows;
  });
  return { ref, groupRows };
}
