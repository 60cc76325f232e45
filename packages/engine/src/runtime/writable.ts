import { accessSync, constants, statSync } from "node:fs";
import { MillraceError } from "@millrace/core";
import { nearestExisting, schemeOf } from "@millrace/storage";

function obstacleAt(path: string): string | undefined {
  if (!statSync(path).isDirectory()) return `${path} is a file, not a folder`;
  try {
    accessSync(path, constants.W_OK | constants.X_OK);
    return undefined;
  } catch (error) {
    const isReadOnly = (error as NodeJS.ErrnoException).code === "EROFS";
    return isReadOnly ? "the file system is read-only" : `permission is denied for ${path}`;
  }
}

/** Refuses a local folder that cannot be made or written, before any work is done for it. It changes nothing. */
export function checkWritable(folder: string): void {
  if (schemeOf(folder)) return;
  const obstacle = obstacleAt(nearestExisting(folder));
  if (obstacle) throw new MillraceError("storage", `Cannot write ${folder}: ${obstacle}. Choose another location.`);
}
