import { usageError } from "@millrace/core";
import type { ObjectInfo, ObjectStore } from "./object-store.ts";
import { listAll } from "./objects.ts";
import { parentOf, pathWithin, resolveUri, withoutQuery } from "./uri.ts";

/** A data file, and the folder that the search for it started in. */
export interface FoundObject extends ObjectInfo {
  readonly root: string;
}

/** Markers, checksums and work in progress start with `_` or `.`; a partition folder may too. */
const isHidden = (path: string): boolean => path.split("/").some((name) => /^(\.|_[^=]*$)/.test(name));

/** Pads runs of digits, so that `day_2` sorts before `day_10`. */
const naturalKey = (uri: string): string => uri.replace(/\d+/g, (digits) => digits.padStart(24, "0"));

/** What a path, folder or glob stands for. */
export interface Search {
  readonly kind: "file" | "folder" | "glob";
  /** The folder that the search started in. */
  readonly root: string;
  /** In natural order. */
  readonly files: readonly FoundObject[];
  /** The URIs of all that was listed on the way, hidden files included. */
  readonly listed: readonly string[];
}

async function under(store: ObjectStore, root: string, matches: (path: string) => boolean, prefix?: string) {
  const all = await listAll(store, root, prefix);
  const keyed = all
    .filter(({ uri }) => !isHidden(pathWithin(root, uri)!) && matches(pathWithin(root, uri)!))
    .map((info) => ({ key: `${naturalKey(info.uri)}\0${info.uri}`, found: { ...info, root } }));
  const files = keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ found }) => found);
  return { root, files, listed: all.map(({ uri }) => uri) };
}

export async function search(store: ObjectStore, location: string): Promise<Search> {
  const uri = resolveUri(location);
  const file = await store.stat(uri);
  const folder = parentOf(withoutQuery(uri));
  if (file) return { kind: "file", root: folder, files: [{ ...file, root: folder }], listed: [] };
  const inFolder = await under(store, uri, () => true);
  const firstWildcard = uri.search(/[*?[{]/);
  if (inFolder.files.length > 0 || firstWildcard < 0) return { kind: "folder", ...inFolder };
  const root = parentOf(uri.slice(0, firstWildcard));
  const pattern = pathWithin(root, uri)!;
  const { default: picomatch } = await import("picomatch");
  const literalStart = /^[\p{L}\p{N} _=.,-]*/u.exec(pattern)![0];
  const matches = picomatch([pattern, `${pattern}/**`], { noextglob: true, nonegate: true });
  return { kind: "glob", ...(await under(store, root, matches, literalStart)) };
}

export const nothingFound = (location: string) => usageError(`No file was found at ${location}. Check the path.`);

/** The files that paths, folders and globs stand for: in the order given, and within each in natural order. */
export async function findObjects(store: ObjectStore, locations: readonly string[]): Promise<FoundObject[]> {
  const found: (readonly FoundObject[])[] = [];
  for (const location of locations) {
    found.push((await search(store, location)).files);
    if (found.at(-1)?.length === 0) throw nothingFound(location);
  }
  return found.flat();
}
