import { Dataset, Workflow } from "@millrace/api";
import { usageError } from "@millrace/core";
import { checkDestination, mergeReports, type ProfileDetail } from "@millrace/engine";
import { resolveUri, storage } from "@millrace/storage";
import type { Command } from "commander";
import { requireFittedRows, rowsToFit } from "../actions/fit-on.ts";
import { withJobInput } from "../actions/job-input.ts";
import { checkSave, overlapOf, splitWarnings, writeThenSave } from "../actions/saving.ts";
import { addInputFlags, type InputFlags } from "../flags/input.ts";
import {
  addOutputFlags,
  checkOutputFlags,
  isStream,
  type OutputFlags,
  outputWay,
  writeDataset,
  writeOptions,
} from "../flags/output.ts";
import { addResourceFlags, executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { addWorkflowFlags, loadSpecOrSaved, profileFlag, type WorkflowFlags } from "../flags/workflow.ts";
import { whileReading } from "../terminal/interruption.ts";
import { printReport } from "../terminal/printing.ts";
import { withProgress } from "../terminal/progress.ts";

interface Flags extends InputFlags, WorkflowFlags, OutputFlags, ResourceFlags {
  readonly save?: string;
  readonly profile?: ProfileDetail;
}

export function run(program: Command, signal: AbortSignal): Command {
  const command = program.command("run").description("fit a workflow on data, then transform the same data");
  addOutputFlags(addWorkflowFlags(addInputFlags(command), "the spec, in YAML or JSON"))
    .option("--fit-on <part>", "fit on this part of the split only, and transform all parts")
    .option("--save <dir>", "also save the fitted workflow in this folder")
    .addOption(profileFlag())
    .option("--json", "print the report to stdout")
    .addHelpText(
      "after",
      '\nExample:\n  millrace run "logs/day_*.parquet" --workflow criteo.yaml --out features --save model/workflow',
    );
  return addResourceFlags(command).action(async (inputs: string[], flags: Flags) => {
    const { save } = flags;
    await using workflow = await whileReading(signal, () => loadSpecOrSaved(flags, executionOptions(flags)));
    await withJobInput(inputs, flags, signal, async (dataset) => {
      // Refused now, not after hours of fitting.
      checkOutputFlags(flags);
      const fitOn = { part: flags.fitOn, option: "--fit-on", splitOptions: "--split-where or --split" };
      const names = dataset.schema.map(({ name }) => name);
      const training = rowsToFit(dataset, writeOptions(flags, names), fitOn);
      if (!isStream(flags))
        await checkDestination(storage, resolveUri(flags.out), {
          overwrite: flags.overwrite,
          append: flags.append,
          inputs: Dataset.inputOf(dataset).files,
          table: Dataset.inputOf(dataset).snapshot?.uri,
        });
      const overlap = save !== undefined && !isStream(flags) && overlapOf(save, flags.out);
      if (overlap) throw usageError(overlap);
      if (save !== undefined) await checkSave(save);
      Workflow.expectOutput(workflow, outputWay(flags));
      const fitted = await withProgress(signal, (job) => workflow.fit(training, { ...job, profile: flags.profile }));
      requireFittedRows(fitted.rows, fitOn);
      const written = await writeThenSave(workflow, save, signal, (more) =>
        writeDataset(workflow.transform(dataset), flags, signal, more),
      );
      const report = mergeReports(fitted, written);
      const leaks = splitWarnings(workflow, training === dataset && (flags.split ?? flags.splitWhere));
      printReport({ ...report, warnings: [...report.warnings, ...leaks] }, "Fitted and wrote", flags);
    });
  });
}
