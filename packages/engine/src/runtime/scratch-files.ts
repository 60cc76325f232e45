import { DamagedScratchError } from "@millrace/core";
import { ChangedError, type ObjectStore } from "@millrace/storage";

/** Whether it is among the files that tasks write in a job's scratch folder. */
export const isScratchFile = (folder: string, uri: string): boolean =>
  ["spill", "tables"].some((area) => uri.startsWith(`${folder}/${area}/`));

/** Reports a task's file that has changed since it was written as damage, which running that task again mends. */
export function watchingScratch(store: ObjectStore, folder: string): ObjectStore {
  return {
    ...store,
    async open(info) {
      if (!isScratchFile(folder, info.uri)) return store.open(info);
      const asDamage = (error: unknown) =>
        Promise.reject(error instanceof ChangedError ? new DamagedScratchError(info.uri) : error);
      const reader = await store.open(info).catch(asDamage);
      return {
        info,
        expect: reader.expect?.bind(reader),
        read: (target, offset) => reader.read(target, offset).catch(asDamage),
        close: () => reader.close().catch(asDamage),
      };
    },
  };
}
