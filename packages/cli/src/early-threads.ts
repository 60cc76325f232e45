// Guesses, before the flags are parsed, how many threads a job will want. It changes only when they start.
import { readdirSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { allowedMemory, BYTES_PER_THREAD } from "@millrace/engine/machine";
import { SMALL_JOB_BYTES } from "@millrace/engine/workers";

/** With one of these the job may want fewer threads than there are cores, and more could pass its memory limit. */
const LIMITING_SETTINGS = /^(--|MILLRACE_)(memory|threads|redis)/i;
/** For each thread, of all the memory that the process is allowed. */
const AMPLE_BYTES = 2 ** 29;
const MOST_MEASURED_FILES = 64;

/** The least that the input has. Undefined for one that is not on a disk, or is a pattern. */
function localBytes(input: string): number | undefined {
  try {
    const stats = statSync(input);
    if (stats.isFile()) return stats.size;
    const names = readdirSync(input).slice(0, MOST_MEASURED_FILES);
    // Its subfolders may have more.
    return names.reduce((bytes, name) => bytes + statSync(`${input}/${name}`).size, SMALL_JOB_BYTES);
  } catch {
    return undefined;
  }
}

/** One core is left for the thread that loads and plans. */
export function earlyThreads(args: readonly string[]): number {
  const bytes = localBytes(args[1]) ?? SMALL_JOB_BYTES;
  if (bytes < SMALL_JOB_BYTES) return 0;
  if ([...args, ...Object.keys(process.env)].some((word) => LIMITING_SETTINGS.test(word))) return 1;
  return Math.max(
    1,
    Math.floor(Math.min(availableParallelism() - 1, bytes / BYTES_PER_THREAD, allowedMemory() / AMPLE_BYTES)),
  );
}
