import { Dataset } from "@millrace/api";
import { formatCount } from "@millrace/core";
import { localRuntime, resolveSettings, saveWorkflow } from "@millrace/engine";
import { resolveUri } from "@millrace/storage";
import type { Command } from "commander";
import { checkSave } from "../actions/saving.ts";
import { memoryOption, resourceOption } from "../flags/resources.ts";
import { printJson, printMessage, printWarnings } from "../terminal/printing.ts";
import { withProgress } from "../terminal/progress.ts";

interface Flags {
  readonly save: string;
  readonly like?: string;
  readonly memory?: string;
  readonly scratch?: string;
  readonly json?: boolean;
}

export function importCommand(program: Command, signal: AbortSignal): Command {
  return program
    .command("import")
    .description("convert a workflow that NVTabular saved, keeping every id")
    .argument("<folder>", "the folder that holds graph.json")
    .requiredOption("--save <dir>", "the folder to save the workflow in")
    .option("--like <input>", "data to take the input types from, where NVTabular recorded integers as floats")
    .option("--json", "print the report to stdout")
    .addOption(memoryOption())
    .addOption(resourceOption("--scratch <dir>", "where tables are staged (default: the temporary folder)"))
    .addHelpText("after", "\nExample:\n  millrace import old_model/workflow --save model/workflow")
    .action(async (folder: string, { save, like, memory, scratch, json }: Flags) => {
      const { importWorkflow } = await import("@millrace/tools/nvtabular");
      const runtime = localRuntime(resolveSettings({ memory, scratch }));
      await checkSave(save);
      const types = like === undefined ? undefined : (await Dataset.open(like)).schema;
      const imported = await withProgress(signal, (job) => importWorkflow(runtime, resolveUri(folder), types, job));
      const { workflow, report } = imported;
      await saveWorkflow(runtime, workflow, resolveUri(save), { signal }).finally(() => imported.scratch.remove());
      printWarnings(report.warnings);
      const outputs = workflow.program.outputs.length;
      printMessage(`Imported ${formatCount(outputs)} outputs and ${formatCount(report.rows)} vocabulary entries.`);
      if (json) printJson(report);
    });
}
