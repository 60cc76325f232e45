import { statSync } from "node:fs";
import { SMALL_JOB_BYTES, startSpareWorker } from "@millrace/engine/workers";

const JOB_COMMANDS = ["run", "fit", "transform", "convert"];

/** A guess, made before the flags are parsed. It changes only when a worker starts. */
function isSmallFile(input: string): boolean {
  try {
    const stats = statSync(input);
    return stats.isFile() && stats.size < SMALL_JOB_BYTES;
  } catch {
    return false;
  }
}

/** Runs a command line, and resolves to its exit status. */
export async function main(args: readonly string[]): Promise<number> {
  // Loading takes a thread as long as loading and planning take here, so the two go side by side.
  if (JOB_COMMANDS.includes(args[0]) && !isSmallFile(args[1])) startSpareWorker();
  return (await import("./program.ts")).runProgram(args);
}
