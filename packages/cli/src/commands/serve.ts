import { parseSize } from "@millrace/core";
import { resolveUri } from "@millrace/storage";
import { type Command, Option } from "commander";
import { memoryOption, pluginOption } from "../flags/resources.ts";
import { numberUpTo, wholeNumber } from "../flags/values.ts";
import { addWorkflowFlags, loadSaved, type WorkflowFlags } from "../flags/workflow.ts";
import { printMessage } from "../terminal/printing.ts";

interface Flags extends WorkflowFlags {
  readonly host: string;
  readonly port: number;
  readonly token?: string;
  readonly bodyLimit: string;
  readonly reloadInterval: number;
  readonly memory?: string;
  readonly plugin?: string[];
}

const DAY_SECONDS = 86_400;

const EXAMPLES = `
Examples:
  millrace serve --workflow model/workflow --without label
  curl http://127.0.0.1:8080/transform --json '{"user": "ada", "price": 12.5}'`;

export function serve(program: Command, signal: AbortSignal): Command {
  const command = program.command("serve").description("transform rows over HTTP, as JSON or Arrow");
  return addWorkflowFlags(command, "the folder of a saved workflow")
    .option("--host <address>", "where to listen; anything but loopback needs a token", "127.0.0.1")
    .option("--port <number>", "the port, or 0 for any free one", wholeNumber, 8080)
    .addOption(new Option("--token <secret>", "the bearer token that requests must carry").env("MILLRACE_TOKEN"))
    .option("--body-limit <size>", "the largest request", "4MiB")
    .option(
      "--reload-interval <seconds>",
      "how often to look for a newer save; 0 for never",
      numberUpTo(DAY_SECONDS),
      5,
    )
    .addOption(pluginOption())
    .addOption(memoryOption())
    .addHelpText("after", EXAMPLES)
    .action(async (flags: Flags) => {
      const { host, port, token, memory, plugin } = flags;
      const settings = {
        host,
        port,
        token,
        folder: resolveUri(flags.workflow),
        load: () => loadSaved(flags, { memory, plugins: plugin }),
        bodyBytes: parseSize(flags.bodyLimit, "--body-limit"),
        reloadSeconds: flags.reloadInterval,
        log: printMessage,
      };
      await (await import("@millrace/server")).runServer(settings, signal);
    });
}
