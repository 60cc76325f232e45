import { startSpareWorker } from "@millrace/engine/workers";
import { earlySchemes, earlyThreads } from "./early-threads.ts";

const JOB_COMMANDS = ["run", "fit", "transform", "convert"];

/** Runs a command line, and resolves to its exit status. */
export async function main(args: readonly string[]): Promise<number> {
  // Loading takes a thread as long as loading and planning take here, so the two go side by side.
  if (JOB_COMMANDS.includes(args[0])) startSpareWorker(earlyThreads(args), "thread-entry", earlySchemes(args));
  return (await import("./program.ts")).runProgram(args);
}
