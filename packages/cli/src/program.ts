import { CAPABILITIES } from "@millrace/api/capabilities";
import { MillraceError, messageOf } from "@millrace/core";
import { ENGINE_VERSION, lendThread } from "@millrace/engine";
import { Command, CommanderError } from "commander";
import * as jobCommands from "./commands/jobs.ts";
import { Interruption } from "./terminal/interruption.ts";
import { printMessage } from "./terminal/printing.ts";

const EXAMPLES = `
Examples:
  millrace generate --rows 1000000 --out clicks
  millrace run clicks --workflow criteo.yaml --out features --save model/workflow
  millrace transform new_clicks/*.parquet --workflow model/workflow --out new_features

Exit status: 0 for success, 1 for a failed job, 2 for a wrong call, spec or schema.
Run "millrace COMMAND --help" for a command's flags.`;

/** A reader that has seen enough, such as `head`, is no fault. Jobs that stream rows notice it by themselves. */
function onStdoutError(error: NodeJS.ErrnoException): void {
  if (error.code === "EPIPE") return;
  process.exitCode = 1;
  printMessage(`millrace: Cannot write to stdout: ${error.message}`);
}

/** The value of a mistyped flag may be a secret. */
const withoutUnknownValue = (message: string): string => message.replace(/(unknown option '[^=]*)=.*'/s, "$1'");

export async function runProgram(args: readonly string[]): Promise<number> {
  const program = new Command("millrace")
    .description("Preprocess tables far larger than memory for machine learning.")
    .version(ENGINE_VERSION)
    .addHelpText("after", EXAMPLES)
    .configureOutput({ outputError: (message, write) => write(withoutUnknownValue(message)) })
    .exitOverride();
  process.stdout.on("error", onStdoutError);
  // A job goes on when nobody reads its progress any more.
  process.stderr.on("error", () => {});
  using interruption = new Interruption();
  // Loading every command and building its flags would be a tenth of a small job's time.
  const named = Object.entries(jobCommands).find(([name]) => name === args[0])?.[1];
  if (named) lendThread(CAPABILITIES);
  for (const addCommand of named ? [named] : Object.values(await import("./commands/index.ts")))
    addCommand(program, interruption.signal).option(
      "--verbose",
      "show a job's stages, and the stack trace of an error",
    );
  try {
    await program.parseAsync(args, { from: "user" });
    return Number(process.exitCode ?? 0);
  } catch (error) {
    // Commander has already printed its own message.
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    printMessage(`millrace: ${messageOf(error)}`);
    if (args.includes("--verbose")) console.error(error);
    return interruption.exitStatus ?? (error instanceof MillraceError && error.code === "usage" ? 2 : 1);
  }
}
