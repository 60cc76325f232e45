import type { ObjectStore } from "@millrace/storage";

/** A store whose reads of the watched objects fail with the error that `explain` gives, or resolves to. */
export function explainingReads(
  store: ObjectStore,
  isWatched: (uri: string) => boolean,
  explain: (uri: string, error: unknown) => unknown,
): ObjectStore {
  return {
    ...store,
    async open(info) {
      if (!isWatched(info.uri)) return store.open(info);
      const fail = async (error: unknown) => Promise.reject(await explain(info.uri, error));
      const reader = await store.open(info).catch(fail);
      return {
        info,
        expect: reader.expect?.bind(reader),
        read: (target, offset) => reader.read(target, offset)?.catch(fail),
        close: () => reader.close().catch(fail),
      };
    },
  };
}
