import type { PlannedStage } from "@millrace/api";
import { formatCount, formatSize, groupBy } from "@millrace/core";
import type { Plan, PlannedStep } from "@millrace/engine";
import type { Command } from "commander";
import { addInputFlags, type InputFlags, openDataset } from "../flags/input.ts";
import { addLayoutFlags, type WriteFlags, writeOptions } from "../flags/output.ts";
import { addResourceFlags, executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { addWorkflowFlags, loadSpecOrSaved, type WorkflowFlags } from "../flags/workflow.ts";
import { describeSpec, indent } from "../terminal/describe.ts";
import { whileReading } from "../terminal/interruption.ts";
import { counted, printJson, printResult, printWarnings } from "../terminal/printing.ts";

interface Flags extends InputFlags, WorkflowFlags, WriteFlags, ResourceFlags {
  readonly json?: boolean;
}

/** A line for each operator and device, however many columns it has. */
function describeSteps(steps: readonly PlannedStep[]): string[] {
  const kinds = groupBy(steps, ({ label, device }) => `${label.split(" ")[0]} on the ${device.toUpperCase()}`);
  return [...kinds].map(([kind, alike]) => {
    const of = [...new Set(alike.map(({ label }) => label.replace(/^\S+( of )?/, "").trim()))];
    return `${kind}: ${of.length > 4 ? `${of[0]}, ${of[1]} and ${formatCount(of.length - 2)} more` : of.join(", ")}`;
  });
}

function describeTasks({ tasks }: PlannedStage): string {
  if (!tasks) return "tasks as the data requires";
  const most = (key: "rows" | "columns") => tasks.reduce((largest, task) => Math.max(largest, task[key]), 0);
  return `${counted(tasks.length, "task")} of up to ${counted(most("rows"), "row")} and ${counted(most("columns"), "column")}`;
}

function describeStage(stage: PlannedStage, position: number): string {
  const exchange = stage.exchange ? `, into an exchange by ${stage.exchange}` : "";
  const head = `${position + 1}. ${stage.name}: ${describeTasks(stage)}${exchange}`;
  return [head, ...describeSteps(stage.steps).map((line) => `   ${line}`)].join("\n");
}

function describeSkipped({ skipped, parts = [] }: Plan): string {
  const line = (by: string, { files, rowGroups }: Plan["skipped"] = { files: 0, rowGroups: 0 }) =>
    `\n  skipped by ${by}: ${counted(files, "file")}, ${counted(rowGroups, "row group")}`;
  const ofParts = parts.map((part) => line(`the transform of ${part.name}`, part.skipped));
  return (skipped ? line("the condition", skipped) : "") + ofParts.join("");
}

function describePlan(plan: Plan): string {
  const { files, bytes, rows } = plan.input;
  const stages = plan.stages.filter(({ tasks }) => tasks?.length !== 0);
  const lines = stages.map(describeStage);
  if (stages.some(({ kind }) => kind === "scan" || kind === "store"))
    lines.push("What the fit finds may add stages. Plan the saved workflow to see its transform exactly.");
  return [
    `Input\n  ${counted(files, "file")}, ${formatSize(bytes)}${rows === undefined ? "" : `, ${counted(rows, "row")}`}${describeSkipped(plan)}`,
    `Graph\n${describeSpec(plan.spec)}`,
    `Stages\n${indent(lines.join("\n"))}`,
    `Resources\n  threads: ${plan.threads}
  peak memory: about ${formatSize(plan.expectedPeakMemoryBytes)}, and at most ${formatSize(plan.memoryLimitBytes)}
  scratch space: about ${formatSize(plan.expectedScratchBytes)}`,
  ].join("\n\n");
}

export function plan(program: Command, signal: AbortSignal): Command {
  const command = program
    .command("plan")
    .description("show a job's graph, stages, tasks, memory and scratch space, and run nothing");
  addLayoutFlags(addWorkflowFlags(addInputFlags(command), "a spec, or a saved workflow to plan only its transform"))
    .option("--json", "print JSON")
    .addHelpText("after", "\nExample:\n  millrace plan clicks/ --workflow criteo.yaml --memory 512MiB");
  return addResourceFlags(command).action(async (inputs: string[], flags: Flags) => {
    const workflow = await whileReading(signal, () => loadSpecOrSaved(flags, executionOptions(flags)));
    const planned = await whileReading(signal, async () => {
      const dataset = await openDataset(inputs, flags);
      const names = dataset.schema.map(({ name }) => name);
      return workflow.explainWrite(dataset, writeOptions(flags, names));
    });
    printWarnings(planned.warnings);
    if (flags.json) printJson(planned);
    else printResult(describePlan(planned));
  });
}
