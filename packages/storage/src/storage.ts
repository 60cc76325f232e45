import { usageError } from "@millrace/core";
import { localStore } from "./local-store.ts";
import type { ObjectStore } from "./object-store.ts";
import { schemeOf } from "./uri.ts";

async function storeFor(uri: string): Promise<ObjectStore> {
  const scheme = schemeOf(uri);
  if (scheme === undefined) return localStore;
  throw usageError(`${uri}: ${scheme}:// is not supported. Use a local path.`);
}

/** Every store in one, chosen by each URI's scheme. */
export const storage: ObjectStore = {
  stat: async (uri) => (await storeFor(uri)).stat(uri),
  async *list(folder) {
    yield* (await storeFor(folder)).list(folder);
  },
  open: async (info) => (await storeFor(info.uri)).open(info),
  create: async (uri) => (await storeFor(uri)).create(uri),
  createIfAbsent: async (uri, bytes) => (await storeFor(uri)).createIfAbsent(uri, bytes),
  move: async (from, to) => (await storeFor(from)).move(from, to),
  remove: async (uri) => (await storeFor(uri)).remove(uri),
  removeFolder: async (folder) => (await storeFor(folder)).removeFolder(folder),
};
