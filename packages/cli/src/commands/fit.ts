import { checkSaveFolder } from "@millrace/engine";
import { resolveUri, storage } from "@millrace/storage";
import type { Command } from "commander";
import { addInputFlags, type InputFlags, openDataset } from "../flags/input.ts";
import { addResourceFlags, executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { addWorkflowFlags, loadSpecOrSaved, type WorkflowFlags } from "../flags/workflow.ts";
import { withProgress } from "../progress.ts";
import { printReport } from "../terminal.ts";

interface Flags extends InputFlags, WorkflowFlags, ResourceFlags {
  readonly save: string;
  readonly json?: boolean;
}

export function fit(program: Command, signal: AbortSignal): Command {
  const command = program.command("fit").description("learn a workflow's statistics from data, and save them");
  addWorkflowFlags(addInputFlags(command), "the spec, in YAML or JSON")
    .requiredOption("--save <dir>", "the folder to save the fitted workflow in")
    .option("--json", "print the report to stdout")
    .addHelpText(
      "after",
      "\nExample:\n  millrace fit train/ --workflow criteo.yaml --save model/workflow --memory 2GiB",
    );
  return addResourceFlags(command).action(async (inputs: string[], flags: Flags) => {
    await using workflow = await loadSpecOrSaved(flags, executionOptions(flags));
    await checkSaveFolder(storage, resolveUri(flags.save));
    const dataset = await openDataset(inputs, flags);
    const report = await withProgress(signal, (job) => workflow.fit(dataset, job));
    await workflow.save(flags.save);
    printReport(report, "Fitted on", flags.json);
  });
}
