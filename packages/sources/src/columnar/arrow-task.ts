import { type Job, type StoredFile, type TaskType, writeRowsFile } from "@millrace/engine";
import { readArrowBatches, readArrowFields } from "@millrace/formats";
import { type ObjectInfo, withReader } from "@millrace/storage";

export const stageArrowTask: TaskType<ObjectInfo, StoredFile> = {
  kind: "stage-arrow",
  run: (file, context) =>
    withReader(context.store, file, async (reader) => {
      const { arena } = context;
      const target = { uri: context.newUri(), fields: await readArrowFields(reader), groupBytes: arena.freeBytes / 4 };
      const staged = await writeRowsFile(context, target, async (rows) => {
        for await (const { columns } of readArrowBatches(arena, reader)) await rows.append(columns);
      });
      context.keep(staged.ref);
      return staged;
    }),
};

/** Arrow IPC files as Parquet in scratch: one for each, with the fields that `readArrowFields` gives for it. */
export function stageArrowFiles(job: Job, files: readonly ObjectInfo[]): Promise<StoredFile[]> {
  job.beginStage("read Arrow");
  return job.all(files.map(({ uri, size, version }) => job.run(stageArrowTask, { uri, size, version }, size)));
}
