// Guesses, before the flags are parsed, how many threads a job will want. It changes only when they start.
import { readdirSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { allowedMemory, BYTES_PER_THREAD } from "@millrace/engine/machine";
import { SMALL_JOB_BYTES } from "@millrace/engine/workers";

/** A quarter of a gibibyte is ample for a thread, so these cannot pass the limit even if the job leaves them idle. */
const THREADS_PER_GIBIBYTE = 4;
/** The size of an input in a cloud is not known yet. */
const REMOTE_THREADS = 4;
const MOST_MEASURED_FILES = 64;

/** About the input's size. Undefined for one that is not on a disk, or is a pattern. */
function localBytes(input: string): number | undefined {
  try {
    const stats = statSync(input);
    if (stats.isFile()) return stats.size;
    const names = readdirSync(input).slice(0, MOST_MEASURED_FILES);
    // Its subfolders may have more, so it never counts as small.
    return names.reduce((bytes, name) => bytes + statSync(`${input}/${name}`).size, SMALL_JOB_BYTES);
  } catch {
    return undefined;
  }
}

/** The last value of a flag, or else that of its variable. */
const settingOf = (args: readonly string[], name: string): string | undefined =>
  new RegExp(`.* --${name}[= ](\\S+)`, "s").exec(args.join(" "))?.[1] ?? process.env[`MILLRACE_${name.toUpperCase()}`];

/** A limit in any other unit is taken to be small. */
const gibibytesIn = (memory: string | undefined): number =>
  memory === undefined ? allowedMemory() / 2 ** 31 : Number(/^(\d+)g/i.exec(memory)?.[1] ?? 0);

/** The cloud that the input is in, if any. Its client loads on each thread while the planner waits for its first answers. */
export const earlySchemes = (args: readonly string[]): string[] => /^(s3|gs):\/\//.exec(args[1])?.slice(1) ?? [];

export function earlyThreads(args: readonly string[], cores = availableParallelism()): number {
  const isRemote = earlySchemes(args).length > 0;
  const bytes = isRemote ? REMOTE_THREADS * BYTES_PER_THREAD : (localBytes(args[1]) ?? SMALL_JOB_BYTES);
  if (bytes < SMALL_JOB_BYTES) return 0;
  if (settingOf(args, "redis") !== undefined) return 1;
  const most = Math.min(
    // No core is left for planning, since one late thread would hold up its whole stage.
    cores,
    bytes / BYTES_PER_THREAD,
    Number(settingOf(args, "threads") ?? cores),
    THREADS_PER_GIBIBYTE * gibibytesIn(settingOf(args, "memory")),
  );
  return most > 1 ? Math.floor(most) : 1;
}
