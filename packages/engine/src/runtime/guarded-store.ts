import { realpathSync } from "node:fs";
import { sep } from "node:path";
import { DamagedScratchError, MillraceError } from "@millrace/core";
import {
  ChangedError,
  joinUri,
  nameOf,
  type ObjectStore,
  parentOf,
  pathWithin,
  redirects,
  schemeOf,
  storage,
} from "@millrace/storage";

/** Where a path leads once links are followed. Its end need not exist yet. */
function realPath(path: string): string {
  try {
    return realpathSync.native(path).replaceAll(sep, "/");
  } catch {
    return parentOf(path) === path || !path.includes("/") ? path : entryPath(path);
  }
}

/** The folder entry that a rename or a removal would change, which may itself be a link. */
const entryPath = (path: string): string => joinUri(realPath(parentOf(path)), nameOf(path));

const placesOf = (uri: string): string[] => (schemeOf(uri) ? [uri] : [entryPath(uri), realPath(uri)]);

/** Whether a URI is one of these folders or under one. `data` does not cover `data-private`, nor a link out of it. */
export function allowedBy(prefixes: readonly string[]): (uri: string) => boolean {
  const roots = prefixes.flatMap(placesOf);
  const isUnderRoot = (place: string) => roots.some((root) => place === root || pathWithin(root, place) !== undefined);
  // Some object stores and proxies resolve dots in a key as a file system does.
  return (uri) => !/(^|[/\\])\.\.([/\\]|$)/.test(uri) && placesOf(uri).every(isUnderRoot);
}

/** A store that shows `check` every URI before using it, and an object's again before making it visible. */
function guarded(store: ObjectStore, check: (uri: string) => void): ObjectStore {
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
    removeFolder: async (folder) => store.removeFolder(checked(folder)),
  };
}

/** Keeps this thread's storage under these prefixes for good. The shared store is changed, so no caller goes round it. */
export function confineStorage(prefixes: readonly string[]): void {
  const isAllowed = allowedBy(prefixes);
  const check = (uri: string) => {
    if (isAllowed(uri)) return;
    throw new MillraceError(
      "usage",
      `${uri} is outside the --allow prefixes (${prefixes.join(", ")}), or links out of them. Move it, or allow its folder.`,
    );
  };
  Object.assign(storage, guarded({ ...storage }, check));
  redirects.check = check;
}

/** Stops an attempt whose claim has lapsed, as after a freeze, from writing over the work of the one that replaced it. */
export function fenced(store: ObjectStore, claimedUntil: Float64Array): ObjectStore {
  return guarded(store, () => {
    if (Date.now() > claimedUntil[0]) throw new MillraceError("aborted", "The worker's claim on the task has lapsed.");
  });
}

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
