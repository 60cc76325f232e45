// The steps between a barrier and the output can run on the barrier's rows as they come, with no table between.

import type { Vector } from "@millrace/core";
import {
  type BarrierPlan,
  nodesBehind,
  noTable,
  outputSlots,
  Pipeline,
  type Slot,
  type SourceNode,
  type StepNode,
} from "@millrace/ops";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import type { TaskContext } from "../context.ts";
import { BatchComputer } from "../pipeline/batch-computer.ts";
import { stepsOnDevice } from "../pipeline/steps-on-device.ts";

/** A merge holds no tables, and does not know where its rows will lie in the whole. */
const isFusable = (step: StepNode): boolean =>
  !step.lookup && !step.findsRows && !step.frame && !step.window && !step.readsPlace;

/** The barrier's fields that the slots are made from, if its own tasks can compute the slots. */
export function fusedFields(slots: readonly Slot[]): SourceNode[] | undefined {
  const nodes = nodesBehind(slots);
  const fields = nodes.filter((node) => node.kind === "source");
  const isFused = nodes.every((node) => (node.kind === "source" ? node.made : isFusable(node)));
  return isFused && fields.length > 0 ? fields : undefined;
}

/** The workflow's outputs, from batches of the plan's fields. */
export async function* fusedOutputs(
  context: TaskContext,
  { program, definition }: LoadedWorkflow,
  plan: BarrierPlan,
  batches: AsyncIterable<readonly Vector[]>,
): AsyncGenerator<readonly Vector[]> {
  const outputs = outputSlots(program);
  const steps = nodesBehind(outputs).filter((node) => node.kind === "step");
  const pipeline = new Pipeline(outputs, { finderFor: noTable, keepNaN: definition.keepNaN });
  const placeOf = new Map(plan.fields.map(({ name }, at) => [name, at]));
  const intercept = (await stepsOnDevice(context, { sources: [], steps, outputs }))?.intercept;
  using computer = new BatchComputer(context.arena, { pipeline, steps, outputs, intercept, replays: [] });
  for await (const fields of batches) {
    const columns = pipeline.sources.map(({ name }) => fields[placeOf.get(name)!]);
    const rows = columns[0].length;
    for (let start = 0; start < rows; ) {
      const batch = await computer.tryToCompute({ rows, columns, ordinal: Number.NaN }, start);
      if (!batch) continue;
      start += batch.inputRows;
      yield batch.columns;
    }
  }
}
