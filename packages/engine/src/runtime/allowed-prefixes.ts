// What `--allow` lets a worker or a coordinator read and write.

import { MillraceError } from "@millrace/core";
import { joinUri, nameOf, parentOf, pathWithin, realUri, redirects, schemeOf, storage } from "@millrace/storage";
import { guarded } from "./guarded-store.ts";

/** The folder entry that a rename or a removal would change, which may itself be a link. */
const entryPath = (path: string): string => joinUri(realUri(parentOf(path)), nameOf(path));

const placesOf = (uri: string): string[] => (schemeOf(uri) ? [uri] : [entryPath(uri), realUri(uri)]);

/** Whether a URI is one of these folders or under one. `data` does not cover `data-private`, nor a link out of it. */
export function allowedBy(prefixes: readonly string[]): (uri: string) => boolean {
  const roots = prefixes.flatMap(placesOf);
  const isUnderRoot = (place: string) => roots.some((root) => place === root || pathWithin(root, place) !== undefined);
  // Some object stores and proxies resolve dots in a key as a file system does.
  return (uri) => !/(^|[/\\])\.\.([/\\]|$)/.test(uri) && placesOf(uri).every(isUnderRoot);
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
