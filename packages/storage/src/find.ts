import { usageError } from "@millrace/core";
import type { ObjectInfo, ObjectStore } from "./object-store.ts";
import { listAll } from "./objects.ts";
import { parentOf, pathWithin, resolveUri } from "./uri.ts";

/** A data file, and the folder that the search for it started in. */
export interface FoundObject extends ObjectInfo {
  readonly root: string;
}

/** Markers, checksums and work in progress start with `_` or `.`; a partition folder may too. */
const isHidden = (path: string): boolean => path.split("/").some((name) => /^(\.|_[^=]*$)/.test(name));

/** Pads runs of digits, so that `day_2` sorts before `day_10`. */
const naturalKey = (uri: string): string => uri.replace(/\d+/g, (digits) => digits.padStart(24, "0"));

async function under(
  store: ObjectStore,
  root: string,
  matches: (path: string) => boolean,
  prefix?: string,
): Promise<FoundObject[]> {
  const keyed = (await listAll(store, root, prefix))
    .filter(({ uri }) => !isHidden(pathWithin(root, uri)!) && matches(pathWithin(root, uri)!))
    .map((info) => ({ key: `${naturalKey(info.uri)}\0${info.uri}`, found: { ...info, root } }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ found }) => found);
}

async function find(store: ObjectStore, uri: string): Promise<FoundObject[]> {
  const file = await store.stat(uri);
  if (file) return [{ ...file, root: parentOf(uri) }];
  const inFolder = await under(store, uri, () => true);
  const firstWildcard = uri.search(/[*?[{]/);
  if (inFolder.length > 0 || firstWildcard < 0) return inFolder;
  const root = parentOf(uri.slice(0, firstWildcard));
  const pattern = pathWithin(root, uri)!;
  const { default: picomatch } = await import("picomatch");
  const literalStart = /^[\p{L}\p{N} _=.,-]*/u.exec(pattern)![0];
  return under(store, root, picomatch([pattern, `${pattern}/**`], { noextglob: true, nonegate: true }), literalStart);
}

/** The files that paths, folders and globs stand for: in the order given, and within each in natural order. */
export async function findObjects(store: ObjectStore, locations: readonly string[]): Promise<FoundObject[]> {
  const found: FoundObject[][] = [];
  for (const location of locations) {
    found.push(await find(store, resolveUri(location)));
    if (found.at(-1)?.length === 0) throw usageError(`No file was found at ${location}. Check the path.`);
  }
  return found.flat();
}
