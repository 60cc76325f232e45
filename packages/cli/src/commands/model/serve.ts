import { parseSize, usageError } from "@millrace/core";
import { resolveUri } from "@millrace/storage";
import { type Command, InvalidArgumentError, Option } from "commander";
import { collect, resourceOption, wholeNumber } from "../../flags/resources.ts";
import { addWorkflowFlags, loadSaved, type WorkflowFlags } from "../../flags/workflow.ts";
import { isLoopback } from "./loopback.ts";

interface Flags extends WorkflowFlags {
  readonly host: string;
  readonly port: number;
  readonly token?: string;
  readonly bodyLimit: string;
  readonly reloadInterval: number;
  readonly memory?: string;
  readonly plugin?: string[];
}

/** The characters that a bearer token may have. */
const TOKEN = /^[\w.~+/-]+=*$/;
const DAY_SECONDS = 86_400;

const EXAMPLES = `
Examples:
  millrace serve --workflow model/workflow --without label
  curl http://127.0.0.1:8080/transform --json '{"user": "ada", "price": 12.5}'`;

function seconds(text: string): number {
  if (!/^\d*\.?\d+$/.test(text) || Number(text) > DAY_SECONDS)
    throw new InvalidArgumentError(`It must be a number of seconds, up to ${DAY_SECONDS}.`);
  return Number(text);
}

export function serve(program: Command, signal: AbortSignal): Command {
  const command = program.command("serve").description("transform rows over HTTP, as JSON or Arrow");
  return addWorkflowFlags(command, "the folder of a saved workflow")
    .option("--host <address>", "where to listen; anything but loopback needs a token", "127.0.0.1")
    .option("--port <number>", "the port, or 0 for any free one", wholeNumber, 8080)
    .addOption(new Option("--token <secret>", "the bearer token that requests must carry").env("MILLRACE_TOKEN"))
    .option("--body-limit <size>", "the largest request", "4MiB")
    .option("--reload-interval <seconds>", "how often to look for a newer save; 0 for never", seconds, 5)
    .option("--plugin <file>", "a module that exports operators; may be repeated", collect)
    .addOption(resourceOption("--memory <size>", "the most memory to use, such as 2GiB (default: half the machine's)"))
    .addHelpText("after", EXAMPLES)
    .action(async (flags: Flags) => {
      const { host, port, token, memory, plugin } = flags;
      if (token !== undefined && !TOKEN.test(token))
        throw usageError("The token must not be empty, and may have only letters, digits and . _ ~ + / - =");
      if (token === undefined && !isLoopback(host))
        throw usageError(
          `Listening on ${host} would let others in. Set MILLRACE_TOKEN or --token, or leave out --host.`,
        );
      const settings = {
        host,
        port,
        token,
        folder: resolveUri(flags.workflow),
        load: () => loadSaved(flags, { memory, plugins: plugin }),
        bodyBytes: parseSize(flags.bodyLimit, "--body-limit"),
        reloadSeconds: flags.reloadInterval,
      };
      await (await import("./server/run-server.ts")).runServer(settings, signal);
    });
}
