import { fixedVector, INT32, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { take } from "@millrace/kernels";
import type { WindowPlan } from "@millrace/ops";
import type { TaskResources } from "../../runtime/task.ts";
import { GroupCutter } from "../barriers/group-cutter.ts";
import type { ResultSink } from "./large-partition.ts";
import { numbersCopies } from "./window-input.ts";

/** For a window that `marksFirsts`: gives only the first row of each partition, whose result is which copy it is. */
export async function listFirstRows(
  { arena }: TaskResources,
  plan: WindowPlan,
  sorted: AsyncIterable<Batch>,
  sink: ResultSink,
): Promise<void> {
  using scope = arena.open(plan.label);
  using cutter = new GroupCutter(arena, plan.label, [0]);
  function list(columns: readonly Vector[], rows: Int32Array): Promise<void> {
    const firsts = columns.map((column, at) => (at < plan.ordinals ? column : take(scope, column, rows)));
    const copies = numbersCopies(plan) ? firsts.at(-1)! : fixedVector(INT32, scope.zeros(Int32Array, rows.length));
    return sink(firsts, { start: 0, end: rows.length, results: [copies] });
  }
  for await (const { columns } of sorted) {
    const { whole, opened } = cutter.cut(scope, columns, plan.bounds(scope, columns));
    if (whole) await list(whole.columns, whole.bounds.subarray(0, -1));
    if (opened) await list(opened, scope.zeros(Int32Array, 1));
    scope.reset();
  }
}
