import { MillraceError } from "@millrace/core";
import type { ObjectStore } from "@millrace/storage";

/** A store that shows `check` every URI before using it, and an object's again before making it visible. */
export function guarded(store: ObjectStore, check: (uri: string) => void): ObjectStore {
  const checked = (uri: string) => {
    check(uri);
    return uri;
  };
  return {
    stat: async (uri) => store.stat(checked(uri)),
    async *list(folder, prefix) {
      for await (const info of store.list(checked(folder), prefix)) yield { ...info, uri: checked(info.uri) };
    },
    open: async (info) => store.open({ ...info, uri: checked(info.uri) }),
    async create(uri) {
      const writer = await store.create(checked(uri));
      return {
        write: (parts) => writer.write(parts),
        abort: () => writer.abort(),
        async commit() {
          check(uri);
          return writer.commit();
        },
      };
    },
    createIfAbsent: async (uri, bytes) => store.createIfAbsent(checked(uri), bytes),
    move: async (from, to) => store.move(checked(from), checked(to)),
    remove: async (uri) => store.remove(checked(uri)),
    removeFolder: async (folder, last) => store.removeFolder(checked(folder), last),
  };
}

/** Stops an attempt whose claim has lapsed, as after a freeze, from writing over the work of the one that replaced it. */
export function fenced(store: ObjectStore, claimedUntil: Float64Array): ObjectStore {
  return guarded(store, () => {
    if (Date.now() > claimedUntil[0]) throw new MillraceError("aborted", "The worker's claim on the task has lapsed.");
  });
}
