import { usageError } from "@millrace/core";
import { Destination } from "@millrace/engine";
import { resolveUri, storage } from "@millrace/storage";
import type { Command } from "commander";
import { counted, printMessage } from "../terminal/printing.ts";

export function recover(program: Command, signal: AbortSignal): Command {
  return program
    .command("recover")
    .description("finish publishing an output folder whose job was killed")
    .argument("<folder>", "the output folder")
    .addHelpText("after", "\nExample:\n  millrace recover features")
    .action(async (location: string) => {
      const folder = resolveUri(location);
      const rows = await Destination.recover(storage, folder, signal);
      if (rows !== undefined) return printMessage(`Published ${counted(rows, "row")} in ${location}.`);
      if (await storage.stat(`${folder}/_SUCCESS`)) return printMessage(`${location} is already whole.`);
      throw usageError(`No job had begun to publish in ${location}, so there is nothing to finish. Run the job again.`);
    });
}
