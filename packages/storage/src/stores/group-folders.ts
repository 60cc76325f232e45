// A folder that its group may write to, with the setgid bit, is how Unix users share files. The system passes its group
// on to what is made in it, but not the group's rights, which each user's umask would take away.
import { chmodSync, mkdirSync, statSync } from "node:fs";
import { parentOf } from "../uri.ts";

const GROUP_FOLDER = 0o2070;

export const isGroupFolder = (path: string): boolean => (statSync(path).mode & GROUP_FOLDER) === GROUP_FOLDER;

/** Makes a folder and those above it, which in a group's folder are the group's too. False if it was there. */
export function makeFolder(path: string, mode?: number): boolean {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return false;
  const parent = parentOf(path);
  const hasParent = parent !== path && parent !== "";
  if (hasParent) makeFolder(parent);
  // Recursive only so that it is no error if another process has just made it.
  if (mkdirSync(path, { recursive: true, mode }) === undefined) return false;
  // Some network mounts give every folder one mode, and refuse to be asked for a change.
  if (hasParent && isGroupFolder(parent) && !isGroupFolder(path)) chmodSync(path, statSync(path).mode | GROUP_FOLDER);
  return true;
}
