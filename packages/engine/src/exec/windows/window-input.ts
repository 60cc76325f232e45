// A window's rows go through two exchanges: by the hash of their partition, to be sorted and aggregated, and then by
// their place in the table, to be put back in order. Later stages read the results beside the table.
import { type DataType, INT32, INT64 } from "@millrace/core";
import { allNodesBehind, type Program, type StepNode, type Window, WindowPlan } from "@millrace/ops";
import type { RunLayout } from "../../exchange/merge.ts";
import type { SortedRun } from "../../exchange/sparse-index.ts";
import { usedSlots } from "../barriers/barrier-input.ts";

/** Windows that share one sort, by id. */
export interface WindowRef {
  readonly windows: readonly string[];
}

/** The results of those windows. Run `i` has those of the `bucketRows` rows of the table from `i * bucketRows` on. */
export interface WindowResults extends WindowRef {
  readonly bucketRows: number;
  readonly runs: readonly (SortedRun | null)[];
  /** The types of all the results, and for each window the position of its first among them. */
  readonly types: readonly DataType[];
  readonly firsts: readonly number[];
}

/** Among a shared workflow's tables: a window's `WindowResults`. */
export const resultsName = ({ id }: Window): string => `(window ${id})`;

export function windowPlanOf(program: Program, { windows }: WindowRef): WindowPlan {
  const steps = allNodesBehind(usedSlots(program)).filter((node): node is StepNode => node.kind === "step");
  return new WindowPlan(windows.map((id) => steps.find(({ window }) => window?.id === id)!));
}

/** A step may repeat rows, whose ordinals then tie. A last column numbers the copies. */
export const numbersCopies = ({ inputs }: WindowPlan): boolean => inputs[0].rows.isChosen === true;

export const inputLayout = (plan: WindowPlan): RunLayout => ({
  types: [...plan.inputs.map(({ type }) => type), ...(numbersCopies(plan) ? [INT32] : [])],
  keys: Array.from({ length: plan.order + 1 }, (_, column) => ({ column })),
});

/** The ordinal, the results, and then any number of the copy. */
export const resultLayout = (types: readonly DataType[], hasCopies = false): RunLayout => ({
  types: [INT64, ...types, ...(hasCopies ? [INT32] : [])],
  keys: [{ column: 0 }, ...(hasCopies ? [{ column: 1 + types.length }] : [])],
});
