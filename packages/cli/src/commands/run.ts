import { Dataset, Workflow } from "@millrace/api/classes";
import { begun, usageError } from "@millrace/core";
import { checkDestination, type ProfileDetail } from "@millrace/engine";
import { resolveUri, storage } from "@millrace/storage";
import type { Command } from "commander";
import { fitAndWrite } from "../actions/fit-and-write.ts";
import { withJobInput } from "../actions/job-input.ts";
import { checkSave, overlapOf } from "../actions/saving.ts";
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

/** Refuses now what would fail after hours of fitting. */
async function checkTargets(dataset: Dataset, flags: Flags): Promise<void> {
  const { out, save, overwrite, append } = flags;
  const saving = save === undefined ? undefined : begun(checkSave(save));
  if (!isStream(flags)) {
    const { files: inputs, snapshot } = Dataset.inputOf(dataset);
    await checkDestination(storage, resolveUri(out), { overwrite, append, inputs, table: snapshot?.uri });
    const overlap = save !== undefined && overlapOf(save, out);
    if (overlap) throw usageError(overlap);
  }
  await saving;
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
    await using workflow = await whileReading(signal, () => loadSpecOrSaved(flags, executionOptions(flags)));
    await withJobInput(inputs, flags, signal, async (dataset) => {
      checkOutputFlags(flags);
      const names = dataset.schema.map(({ name }) => name);
      const report = await fitAndWrite(workflow, dataset, {
        options: writeOptions(flags, names),
        fitOn: { part: flags.fitOn, option: "--fit-on", splitOptions: "--split-where or --split" },
        save: flags.save,
        out: isStream(flags) ? undefined : flags.out,
        signal,
        profile: flags.profile,
        async fit(training, profile) {
          await checkTargets(dataset, flags);
          Workflow.expectOutput(workflow, outputWay(flags));
          return withProgress(signal, (job) => workflow.fit(training, { ...job, profile }));
        },
        write: (transformed, more) => writeDataset(transformed, flags, signal, more),
      });
      printReport(report, "Fitted and wrote", flags);
    });
  });
}
