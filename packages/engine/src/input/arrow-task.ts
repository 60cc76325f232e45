import { readArrowBatches, readArrowFields } from "@millrace/formats";
import { type ObjectInfo, withReader } from "@millrace/storage";
import type { Job } from "../job/job.ts";
import { FileSeries } from "../output/file-tasks.ts";
import type { TaskType } from "../tasks/task.ts";
import type { StoredFile } from "./table.ts";

export const stageArrowTask: TaskType<ObjectInfo, StoredFile> = {
  kind: "stage-arrow",
  run: (file, context) =>
    withReader(context.store, file, async (reader) => {
      await using series = await FileSeries.open(context, await readArrowFields(reader), "snappy");
      await series.begin(context.newUri());
      for await (const { columns } of readArrowBatches(context.arena, reader)) await series.append(columns);
      return (await series.finish())[0];
    }),
};

/** Arrow IPC files as Parquet in scratch: one for each, with the fields that `readArrowFields` gives for it. */
export function stageArrowFiles(job: Job, files: readonly ObjectInfo[]): Promise<StoredFile[]> {
  job.beginStage("read Arrow");
  return job.all(files.map(({ uri, size, version }) => job.run(stageArrowTask, { uri, size, version }, size)));
}
