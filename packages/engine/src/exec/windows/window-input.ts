// A window's rows go through two exchanges: by the hash of their partition, to be sorted and aggregated, and then by
// their place in the table, to be put back in order. Later stages read the results beside the table.
import { INT32 } from "@millrace/core";
import { allNodesBehind, type Program, type StepNode, WindowPlan } from "@millrace/ops";
import type { RunLayout } from "../../exchange/merge.ts";
import { usedSlots } from "../barriers/barrier-input.ts";

/** Windows that share one sort, by id. */
export interface WindowRef {
  readonly windows: readonly string[];
}

export function windowPlanOf(program: Program, { windows }: WindowRef): WindowPlan {
  const steps = allNodesBehind(usedSlots(program)).filter((node): node is StepNode => node.kind === "step");
  return new WindowPlan(windows.map((id) => steps.find(({ window }) => window?.id === id)!));
}

/** A step may repeat rows, whose ordinals then tie. A last column numbers the copies. */
export const numbersCopies = ({ inputs }: WindowPlan): boolean => inputs[0].rows.isChosen === true;

export const inputLayout = (plan: WindowPlan): RunLayout => ({
  types: [...plan.inputs.map(({ type }) => type), ...(numbersCopies(plan) ? [INT32] : [])],
  // Ties keep the order of the rows.
  keys: Array.from({ length: plan.ordinals }, (_, column) => ({ column })),
});
