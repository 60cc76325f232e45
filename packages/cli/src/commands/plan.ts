import { formatCount, formatSize } from "@millrace/core";
import type { Plan, PlannedPass } from "@millrace/engine";
import type { Command } from "commander";
import { addInputFlags, type InputFlags, openDataset } from "../flags/input.ts";
import { addResourceFlags, executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { addWorkflowFlags, loadSpecOrSaved, type WorkflowFlags } from "../flags/workflow.ts";
import { describeSpec, indent } from "../terminal/describe.ts";
import { whileReading } from "../terminal/interruption.ts";
import { counted, printJson, printMessage, printResult } from "../terminal/printing.ts";

interface Flags extends InputFlags, WorkflowFlags, ResourceFlags {
  readonly json?: boolean;
}

/** A line for each operator and device, however many columns it has. */
function describePass({ name, tasks, steps }: PlannedPass, position: number): string {
  const kinds = new Map<string, Set<string>>();
  for (const { label, device } of steps) {
    const kind = `${label.split(" ")[0]} on the ${device.toUpperCase()}`;
    if (!kinds.has(kind)) kinds.set(kind, new Set());
    kinds.get(kind)!.add(label.replace(/^\S+( of )?/, ""));
  }
  const lines = [...kinds].map(
    ([kind, [...of]]) =>
      `   ${kind}: ${of.length > 4 ? `${of[0]}, ${of[1]} and ${formatCount(of.length - 2)} more` : of.join(", ")}`,
  );
  return [`${position + 1}. ${name}${tasks === undefined ? "" : `, ${counted(tasks, "task")}`}`, ...lines].join("\n");
}

function describePlan(plan: Plan): string {
  const { files, bytes, rows } = plan.input;
  return [
    `Input\n  ${counted(files, "file")}, ${formatSize(bytes)}${rows === undefined ? "" : `, ${counted(rows, "row")}`}`,
    `Graph\n${describeSpec(plan.spec)}`,
    `Passes\n${indent(plan.passes.map(describePass).join("\n"))}`,
    `Resources\n  threads: ${plan.threads}
  peak memory: about ${formatSize(plan.expectedPeakMemoryBytes)}, and at most ${formatSize(plan.memoryLimitBytes)}
  scratch space: about ${formatSize(plan.expectedScratchBytes)}`,
  ].join("\n\n");
}

export function plan(program: Command, signal: AbortSignal): Command {
  const command = program
    .command("plan")
    .description("show a job's graph, passes, tasks, memory and scratch space, and run nothing");
  addWorkflowFlags(addInputFlags(command), "a spec, or a saved workflow to plan only its transform")
    .option("--json", "print JSON")
    .addHelpText("after", "\nExample:\n  millrace plan clicks/ --workflow criteo.yaml --memory 512MiB");
  return addResourceFlags(command).action(async (inputs: string[], flags: Flags) => {
    const workflow = await whileReading(signal, () => loadSpecOrSaved(flags, executionOptions(flags)));
    const planned = await whileReading(signal, async () => workflow.explain(await openDataset(inputs, flags)));
    for (const warning of planned.warnings) printMessage(`warning: ${warning}`);
    if (flags.json) printJson(planned);
    else printResult(describePlan(planned));
  });
}
