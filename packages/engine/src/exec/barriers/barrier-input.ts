import { allNodesBehind, BarrierPlan, type Program, type Slot, type SourceNode } from "@millrace/ops";
import type { TaskContext } from "../../runtime/task.ts";
import type { Slice } from "../../table/stored-table.ts";
import { type LaneBatches, LaneReader } from "../pipeline/lane-reader.ts";
import { lookupBudget } from "../table-cache.ts";

/** Some fields of one barrier, by name. */
export interface StageRef {
  readonly workflow: string;
  readonly barrier: string;
  readonly fields: readonly string[];
}

/** The outputs of a barrier that the slots are computed from, however indirectly. */
export const fieldsBehind = (slots: readonly Slot[], barrier: string): SourceNode[] =>
  allNodesBehind(slots).filter((node): node is SourceNode => {
    const origin = node.kind === "source" ? node.outputs[0].rows.origin : undefined;
    return origin?.kind === "barrier" && origin.id === barrier;
  });

/** What the statistics and tables that a workflow still lacks are computed from. */
export const pendingSlots = ({ requests, stores }: Program): Slot[] => [
  ...[...requests.values()].flatMap(({ pass, inputs }) => (pass > 0 ? inputs : [])),
  ...[...stores.values()].flatMap(({ columns }) => columns.map(({ slot }) => slot)),
];

export async function planOf({ workflow, barrier, fields }: StageRef, context: TaskContext): Promise<BarrierPlan> {
  const { program } = await context.workflow(workflow);
  const all = fieldsBehind([...program.outputs.map(({ slot }) => slot), ...pendingSlots(program)], barrier);
  const byName = new Map(all.map((node) => [node.name, node]));
  return new BarrierPlan(fields.map((name) => byName.get(name)!));
}

/** Computes slots over slices, leaving most of the arena for what is done with them. */
export async function* readSlots(
  context: TaskContext,
  uri: string,
  slots: readonly Slot[],
  slices: readonly Slice[],
): LaneBatches {
  const tableBytes = Math.min(lookupBudget(context.arena.capacity, context.tuning), 0.4 * context.arena.capacity);
  await using reader = await LaneReader.open(context, await context.workflow(uri), slots, slices, tableBytes);
  for await (const batch of reader.read(slots, slices)) {
    yield batch;
    context.advance(batch.inputRows);
  }
}
