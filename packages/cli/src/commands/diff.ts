import { Workflow } from "@millrace/api";
import { plainJson } from "@millrace/ops";
import type { Command } from "commander";
import { memoryOption, pluginOption } from "../flags/resources.ts";
import { whileReading } from "../terminal/interruption.ts";
import { printJson, printResult } from "../terminal/printing.ts";

interface Flags {
  readonly memory?: string;
  readonly plugin?: string[];
  readonly json?: boolean;
}

async function printDiff(folders: readonly string[], { memory, plugin: plugins, json }: Flags): Promise<void> {
  const load = async (folder: string) => Workflow.internalsOf(await Workflow.load(folder, { memory, plugins }));
  const [before, after] = [await load(folders[0]), await load(folders[1])];
  const { diffWorkflows } = await import("@millrace/tools/diff");
  const found = await diffWorkflows(before.runtime, before.fitted, after.fitted);
  if (!found.keepsIds) process.exitCode = 1;
  if (json) return printJson(JSON.parse(plainJson(found)));
  const { describeDiff } = await import("../terminal/describe-diff.ts");
  printResult(describeDiff(found, [before.fitted.definition.spec, after.fitted.definition.spec]));
}

export function diff(program: Command, signal: AbortSignal): Command {
  return program
    .command("diff")
    .description("compare two saved workflows; the exit status is 1 if an id moved or went")
    .argument("<before>", "the saved workflow that a model was trained with")
    .argument("<after>", "the one that is to take its place")
    .addOption(memoryOption())
    .addOption(pluginOption())
    .option("--json", "print JSON")
    .addHelpText("after", "\nExample:\n  millrace diff model/workflow refitted/workflow")
    .action((before: string, after: string, flags: Flags) =>
      whileReading(signal, () => printDiff([before, after], flags)),
    );
}
