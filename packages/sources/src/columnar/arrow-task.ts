import { type Job, type StoredFile, type TaskType, writeParquetFile } from "@millrace/engine";
import { readArrowBatches, readArrowFields } from "@millrace/formats";
import { type ObjectInfo, withReader } from "@millrace/storage";

export const stageArrowTask: TaskType<ObjectInfo, StoredFile> = {
  kind: "stage-arrow",
  holders: ["rowGroup"],
  run: (file, context) =>
    withReader(context.store, file, async (reader) => {
      const target = { uri: context.newUri(), fields: await readArrowFields(reader) };
      return writeParquetFile(context, target, async (sink) => {
        for await (const { columns } of readArrowBatches(context.arena, reader)) await sink.append(columns);
      });
    }),
};

/** Arrow IPC files as Parquet in scratch: one for each, with the fields that `readArrowFields` gives for it. */
export function stageArrowFiles(job: Job, files: readonly ObjectInfo[]): Promise<StoredFile[]> {
  job.meter.showProgress("read Arrow");
  return job.all(files.map(({ uri, size, version }) => job.run(stageArrowTask, { uri, size, version }, size)));
}
