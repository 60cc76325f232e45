import { existsSync, realpathSync } from "node:fs";
import { posix, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { usageError } from "@millrace/core";

export const schemeOf = (uri: string): string | undefined => /^([a-z][a-z0-9+.-]+):\/\//i.exec(uri)?.[1].toLowerCase();

/** Such a file stands alone: nothing beside it can be listed, and nothing can be written there. */
export const isWebUri = (uri: string): boolean => /^https?:\/\//i.test(uri);

/** The query of a signed address may hold `/` and `=`, but names no folder. */
export const withoutQuery = (uri: string): string => (isWebUri(uri) ? uri.replace(/\?.*/s, "") : uri);

/** The form that stores take: absolute, with forward slashes and none at the end. Relative to `base` if given. */
export function resolveUri(location: string, base = ""): string {
  if (typeof location !== "string" || location === "")
    throw usageError("A path or URI must be a string that is not empty.");
  const scheme = schemeOf(location);
  if (scheme && /^[^:]+:\/\/[^/]*(:[^@]*)?@/.test(location))
    throw usageError(`${scheme}:// locations must not hold credentials. Give them in the environment.`);
  if (withoutQuery(location) !== location) return location.replace(/^\w+/, (name) => name.toLowerCase());
  if (scheme && scheme !== "file") return scheme + location.slice(scheme.length).replace(/\/+$/, "");
  const [, bucket, path] = /^([^/]+:\/\/[^/]*)(.*)$/s.exec(base) ?? [];
  if (!scheme && bucket && !location.startsWith("/")) return resolveUri(bucket + posix.join("/", path, location));
  if (scheme && !/^file:\/\/(localhost)?\//i.test(location))
    throw usageError(`${location} names a host. Write a file URL as file:///path.`);
  return resolve(base, scheme ? fileURLToPath(location) : location).replaceAll(sep, "/");
}

export const joinUri = (folder: string, ...names: string[]): string => [folder.replace(/\/$/, ""), ...names].join("/");
export const parentOf = (uri: string): string => uri.slice(0, uri.lastIndexOf("/")) || "/";
export const nameOf = (uri: string): string => uri.slice(uri.lastIndexOf("/") + 1);

/** The path of `uri` below `folder`, or undefined if it is not there. */
export function pathWithin(folder: string, uri: string): string | undefined {
  const prefix = joinUri(folder, "");
  return uri.startsWith(prefix) ? uri.slice(prefix.length) : undefined;
}

const isRoot = (path: string): boolean => path === "/" || !path.includes("/");

/** The same for every path to one file or folder, through whatever links. Its end need not exist yet. */
export function realUri(uri: string): string {
  if (schemeOf(uri)) return uri;
  try {
    return realpathSync.native(uri).replaceAll(sep, "/");
  } catch {
    return isRoot(uri) ? uri : joinUri(realUri(parentOf(uri)), nameOf(uri));
  }
}

/** A local path itself if it exists, and otherwise the nearest folder above it that does. */
export const nearestExisting = (path: string): string =>
  isRoot(path) || existsSync(path) ? path : nearestExisting(parentOf(path));
