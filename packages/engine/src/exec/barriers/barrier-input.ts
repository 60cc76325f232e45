import { allNodesBehind, BarrierPlan, outputSlots, type Program, type Slot, type SourceNode } from "@millrace/ops";
import { RowPacking } from "../../exchange/row-packing.ts";

/** Some fields of one barrier, by name. */
export interface BarrierRef {
  readonly barrier: string;
  readonly fields: readonly string[];
}

/** The outputs of a barrier that the slots are computed from, however indirectly. */
export const fieldsBehind = (slots: readonly Slot[], barrier: string): SourceNode[] =>
  allNodesBehind(slots).filter((node): node is SourceNode => {
    const origin = node.kind === "source" ? node.outputs[0].rows.origin : undefined;
    return origin?.kind === "barrier" && origin.id === barrier;
  });

/** The rows that go into a barrier. A range never ends within a group. */
export const barrierPacking = ({ inputs, keys, barrier }: BarrierPlan): RowPacking =>
  new RowPacking({ types: inputs.map(({ type }) => type), keys, rangeKeys: barrier.groupKeys || keys.length }, "range");

/** What the workflow's remaining tables of side rows are computed from. */
const storedSlots = ({ stores }: Program): Slot[] =>
  [...stores.values()].flatMap(({ columns }) => columns.map(({ slot }) => slot));

/** All that any stage of the workflow computes: its outputs, and what its statistics and tables are made from. */
export const usedSlots = (program: Program): Slot[] => [
  ...outputSlots(program),
  ...[...program.requests.values()].flatMap(({ inputs }) => inputs),
  ...storedSlots(program),
];

export function barrierPlanOf(program: Program, { barrier, fields }: BarrierRef): BarrierPlan {
  const all = fieldsBehind(usedSlots(program), barrier);
  const byName = new Map(all.map((node) => [node.name, node]));
  return new BarrierPlan(fields.map((name) => byName.get(name)!));
}
