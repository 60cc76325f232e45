import type { UpdateReport } from "@millrace/api";
import { formatCount, usageError } from "@millrace/core";
import { type ProfileDetail, UPDATE_PARTS, type UpdatePart } from "@millrace/engine";
import { resolveUri, storage } from "@millrace/storage";
import { type Command, Option } from "commander";
import { withJobInput } from "../actions/job-input.ts";
import { checkSave, saveFit } from "../actions/saving.ts";
import { addInputFlags, type InputFlags } from "../flags/input.ts";
import { addResourceFlags, executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { addWorkflowFlags, loadSaved, loadSpecOrSaved, profileFlag, type WorkflowFlags } from "../flags/workflow.ts";
import { whileReading } from "../terminal/interruption.ts";
import { formatTable, printMessage, printReport } from "../terminal/printing.ts";
import { withProgress } from "../terminal/progress.ts";

interface Flags extends InputFlags, WorkflowFlags, ResourceFlags {
  readonly save: string;
  readonly update?: boolean;
  readonly updateOnly?: UpdatePart;
  readonly profile?: ProfileDetail;
  readonly json?: boolean;
}

const EXAMPLES = `
Examples:
  millrace fit train/ --workflow criteo.yaml --save model/workflow --memory 2GiB
  millrace fit day_24/ --workflow model/workflow --update --save model/workflow`;

function printGrowth({ cardinalities }: UpdateReport): void {
  const grown = Object.entries(cardinalities)
    .filter(([, { before, after }]) => after !== before)
    .map(([name, { before, after }]) => [name, formatCount(before), formatCount(after)]);
  if (grown.length > 0) printMessage(formatTable([["column", "old cardinality", "new cardinality"], ...grown]));
}

export function fit(program: Command, signal: AbortSignal): Command {
  const command = program.command("fit").description("learn a workflow's statistics from data, and save them");
  addWorkflowFlags(addInputFlags(command), "the spec, in YAML or JSON; with --update, a saved workflow")
    .requiredOption("--save <dir>", "the folder to save the fitted workflow in")
    .option("--update", "add the input to a saved workflow's statistics, keeping every id")
    .addOption(new Option("--update-only <part>", "as --update, for one part").choices(UPDATE_PARTS))
    .addOption(profileFlag().conflicts(["update", "updateOnly"]))
    .option("--json", "print the report to stdout")
    .addHelpText("after", EXAMPLES);
  return addResourceFlags(command).action(async (inputs: string[], flags: Flags) => {
    const isUpdate = flags.update || flags.updateOnly !== undefined;
    if (isUpdate && (await storage.stat(resolveUri(flags.workflow))))
      throw usageError(`--update needs the folder of a saved workflow, but ${flags.workflow} is a file. Fit it first.`);
    await using workflow = await whileReading(signal, () =>
      (isUpdate ? loadSaved : loadSpecOrSaved)(flags, executionOptions(flags)),
    );
    await checkSave(flags.save);
    await withJobInput(inputs, flags, signal, async (dataset) => {
      const report = await withProgress(signal, (job) =>
        isUpdate
          ? workflow.update(dataset, { ...job, only: flags.updateOnly })
          : workflow.fit(dataset, { ...job, profile: flags.profile }),
      );
      await saveFit(workflow, flags.save, signal);
      if (isUpdate) printGrowth(report as UpdateReport);
      printReport(report, isUpdate ? "Updated with" : "Fitted on", flags);
    });
  });
}
