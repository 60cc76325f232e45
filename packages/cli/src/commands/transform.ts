import type { Command } from "commander";
import { withJobInput } from "../actions/job-input.ts";
import { addInputFlags, type InputFlags } from "../flags/input.ts";
import { addOutputFlags, type OutputFlags, writeDataset } from "../flags/output.ts";
import { addResourceFlags, executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { addWorkflowFlags, loadSaved, type WorkflowFlags } from "../flags/workflow.ts";
import { whileReading } from "../terminal/interruption.ts";
import { printReport } from "../terminal/printing.ts";

type Flags = InputFlags & WorkflowFlags & OutputFlags & ResourceFlags;

export function transform(program: Command, signal: AbortSignal): Command {
  const command = program.command("transform").description("apply a saved workflow to data");
  addOutputFlags(addWorkflowFlags(addInputFlags(command), "the folder of a saved workflow"))
    .option("--json", "print the report to stdout")
    .addHelpText(
      "after",
      "\nExample:\n  millrace transform unlabelled/ --workflow model/workflow --without label --out features",
    );
  return addResourceFlags(command).action(async (inputs: string[], flags: Flags) => {
    const workflow = await whileReading(signal, () => loadSaved(flags, executionOptions(flags)));
    await withJobInput(inputs, flags, signal, async (dataset) => {
      printReport(await writeDataset(workflow.transform(dataset), flags, signal), "Wrote", flags);
    });
  });
}
