import { DamagedScratchError } from "@millrace/core";
import { ChangedError, type ObjectStore } from "@millrace/storage";
import { explainingReads } from "./explained-reads.ts";

/** Whether it is among the files that tasks write in a job's scratch folder. */
export const isScratchFile = (folder: string, uri: string): boolean =>
  ["spill", "tables"].some((area) => uri.startsWith(`${folder}/${area}/`));

/** Reports a task's file that has changed since it was written as damage, which running that task again mends. */
export const watchingScratch = (store: ObjectStore, folder: string): ObjectStore =>
  explainingReads(
    store,
    (uri) => isScratchFile(folder, uri),
    (uri, error) => (error instanceof ChangedError ? new DamagedScratchError(uri) : error),
  );
