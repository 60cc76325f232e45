import { type StoredFile, type TaskCode, writeParquetFile } from "@millrace/engine";
import { readArrowBatches, readArrowFields } from "@millrace/formats";
import { type ObjectInfo, withReader } from "@millrace/storage";

export const stageArrow: TaskCode<ObjectInfo, StoredFile> = (file, context) =>
  withReader(context.store, file, async (reader) => {
    const target = { uri: context.newUri(), fields: await readArrowFields(reader) };
    return writeParquetFile(context, target, async (sink) => {
      for await (const { columns } of readArrowBatches(context.arena, reader)) await sink.append(columns);
    });
  });
