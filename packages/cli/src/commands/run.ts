import { Dataset, Workflow } from "@millrace/api";
import { usageError } from "@millrace/core";
import { checkDestination, checkSaveFolder, mayBeResumed, mergeReports } from "@millrace/engine";
import { pathWithin, resolveUri, storage } from "@millrace/storage";
import type { Command } from "commander";
import { addInputFlags, type InputFlags, openDataset } from "../flags/input.ts";
import { addOutputFlags, checkOutputFlags, isStream, type OutputFlags, writeDataset } from "../flags/output.ts";
import { addResourceFlags, executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { addWorkflowFlags, loadSpecOrSaved, type WorkflowFlags } from "../flags/workflow.ts";
import { whileReading } from "../interruption.ts";
import { withProgress } from "../progress.ts";
import { printReport } from "../terminal.ts";

interface Flags extends InputFlags, WorkflowFlags, OutputFlags, ResourceFlags {
  readonly save?: string;
}

/** Readers of the output would take a workflow's tables for rows, unless its folder has a name that they pass over. */
function checkApart(out: string, save: string): void {
  const inside = pathWithin(resolveUri(out), `${resolveUri(save)}/`);
  if (inside !== undefined && !/(^|\/)[_.]/.test(inside))
    throw usageError(
      `--save ${save} is within --out ${out}, where its tables would be read as data. Save it elsewhere.`,
    );
}

export function run(program: Command, signal: AbortSignal): Command {
  const command = program.command("run").description("fit a workflow on data, then transform the same data");
  addOutputFlags(addWorkflowFlags(addInputFlags(command), "the spec, in YAML or JSON"))
    .option("--save <dir>", "also save the fitted workflow in this folder")
    .option("--json", "print the report to stdout")
    .addHelpText(
      "after",
      '\nExample:\n  millrace run "logs/day_*.parquet" --workflow criteo.yaml --out features --save model/workflow',
    );
  return addResourceFlags(command).action(async (inputs: string[], flags: Flags) => {
    const { save } = flags;
    await using workflow = await whileReading(signal, () => loadSpecOrSaved(flags, executionOptions(flags)));
    const dataset = await whileReading(signal, () => openDataset(inputs, flags));
    // Refused now, not after hours of fitting.
    checkOutputFlags(flags);
    if (!isStream(flags))
      await checkDestination(storage, resolveUri(flags.out), {
        overwrite: flags.overwrite,
        inputs: Dataset.inputOf(dataset).files,
      });
    if (save !== undefined && !isStream(flags)) checkApart(flags.out, save);
    if (save !== undefined) await checkSaveFolder(storage, resolveUri(save));
    const fitted = await withProgress(signal, (job) => workflow.fit(dataset, job));
    // Saved only once the output is whole, so that a failure leaves an earlier workflow and its output together.
    const beforePublish = save === undefined ? undefined : () => workflow.save(save);
    const written = await writeDataset(workflow.transform(dataset), flags, signal, { beforePublish }).catch(
      async (error) => {
        // The same command, run again, then finds the fit's tasks done.
        if (mayBeResumed(error)) await Workflow.leaveForRerun(workflow);
        throw error;
      },
    );
    printReport(mergeReports(fitted, written), "Fitted and wrote", flags.json);
  });
}
