import { usageError } from "@millrace/core";
import { DEFAULT_LIMITS } from "@millrace/tools/report/limits";
import type { Command } from "commander";
import type { ReportFlags } from "../actions/make-report.ts";
import { addInputFlags } from "../flags/input.ts";
import { addResourceFlags } from "../flags/resources.ts";
import { numberUpTo } from "../flags/values.ts";
import { addWorkflowFlags } from "../flags/workflow.ts";

const EXAMPLES = `
Examples:
  millrace report --workflow model/workflow --out report.html
  millrace report --workflow model/workflow day_24/ --out report.html --fail-on-drift --json`;

export function report(program: Command, signal: AbortSignal): Command {
  const command = program.command("report").description("describe a saved workflow, and check new data for drift");
  addWorkflowFlags(addInputFlags(command), "the folder of a saved workflow")
    .option("--out <file>", "the HTML page to write")
    .option("--json", "print every check to stdout")
    .option("--fail-on-drift", "exit with status 1 if the input has drifted")
    .option("--baseline <input>", "the data to compare with (default: the profile that the fit saved)")
    .option("--no-baseline", "compare with the saved statistics alone")
    .option(
      "--max-unseen <share>",
      "the rise in a column's unseen share to allow",
      numberUpTo(1),
      DEFAULT_LIMITS.unseenShare,
    )
    .option(
      "--max-null-change <share>",
      "the change in a column's null share to allow",
      numberUpTo(1),
      DEFAULT_LIMITS.nullShare,
    )
    .option(
      "--max-mean-shift <deviations>",
      "the shift in a column's mean to allow",
      numberUpTo(1000),
      DEFAULT_LIMITS.meanShift,
    )
    .option(
      "--max-distance <distance>",
      "the distance between a column's distributions to allow",
      numberUpTo(1),
      DEFAULT_LIMITS.distance,
    )
    .addHelpText("after", EXAMPLES);
  command.registeredArguments[0].argOptional();
  return addResourceFlags(command).action(async (inputs: string[], flags: ReportFlags) => {
    if (!flags.out && !flags.json && !flags.failOnDrift)
      throw usageError("Say what to make: --out report.html, --json or --fail-on-drift.");
    if (flags.out !== undefined && !/\.html?$/i.test(flags.out))
      throw usageError(`--out names the page to write, so it must end in .html, unlike ${flags.out}.`);
    if (flags.failOnDrift && inputs.length === 0)
      throw usageError("--fail-on-drift needs new data to check. Name an input.");
    const { makeReport } = await import("../actions/make-report.ts");
    if ((await makeReport(inputs, flags, signal)) && flags.failOnDrift) process.exitCode = 1;
  });
}
