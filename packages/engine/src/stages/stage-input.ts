import { allNodesBehind, type Program, type Slot, type SourceNode, StagePlan } from "@millrace/ops";
import type { Slice } from "../input/table.ts";
import { lookupBudget } from "../lookup/table-cache.ts";
import { type LaneBatches, LaneReader } from "../tasks/lane-reader.ts";
import type { TaskContext } from "../tasks/task.ts";

/** Some fields of one stage, by name. */
export interface StageRef {
  readonly workflow: string;
  readonly stage: string;
  readonly fields: readonly string[];
}

/** The outputs of a stage that the slots are computed from, however indirectly. */
export const fieldsBehind = (slots: readonly Slot[], stage: string): SourceNode[] =>
  allNodesBehind(slots).filter((node): node is SourceNode => {
    const origin = node.kind === "source" ? node.outputs[0].rows.origin : undefined;
    return origin?.kind === "stage" && origin.id === stage;
  });

/** What the statistics and tables that a workflow still lacks are computed from. */
export const pendingSlots = ({ requests, stores }: Program): Slot[] => [
  ...[...requests.values()].flatMap(({ pass, inputs }) => (pass > 0 ? inputs : [])),
  ...[...stores.values()].flatMap(({ columns }) => columns.map(({ slot }) => slot)),
];

export async function planOf({ workflow, stage, fields }: StageRef, context: TaskContext): Promise<StagePlan> {
  const { program } = await context.workflow(workflow);
  const all = fieldsBehind([...program.outputs.map(({ slot }) => slot), ...pendingSlots(program)], stage);
  const byName = new Map(all.map((node) => [node.name, node]));
  return new StagePlan(fields.map((name) => byName.get(name)!));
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
