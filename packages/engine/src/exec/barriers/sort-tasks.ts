import { MiB } from "@millrace/core";
import type { BarrierPlan } from "@millrace/ops";
import type { RunLayout } from "../../exchange/merge.ts";
import { RowBuffer } from "../../exchange/row-buffer.ts";
import type { Run } from "../../exchange/runs.ts";
import { chooseBounds, type MarkedRun, writeMarkedRun } from "../../exchange/sparse-index.ts";
import type { TaskType } from "../../runtime/task.ts";
import { rowsOf, type Slice } from "../../table/stored-table.ts";
import { planOf, readSlots, type StageRef } from "./barrier-input.ts";

/** Smaller runs are sorted faster, in the processor's cache, but each adds to the cost of merging. */
const QUICK_RUN_BYTES = 24 * MiB;

/** The rows of a barrier, with the keys that ranges are cut by. A range never ends within a group. */
export const rangeLayout = ({ inputs, keys, barrier }: BarrierPlan): RunLayout => ({
  types: inputs.map(({ type }) => type),
  keys: keys.slice(0, barrier.groupKeys || keys.length),
});

export interface SortInput extends StageRef {
  readonly slices: readonly Slice[];
  /** The number of runs that can be merged without a further level. */
  readonly mostRuns: number;
}

/** Computes a barrier's inputs over some rows, and writes them as sorted runs. */
export const sortTask: TaskType<SortInput, MarkedRun[]> = {
  kind: "sort",
  async run(input, context) {
    const plan = await planOf(input, context);
    const { arena, tuning } = context;
    const runs: MarkedRun[] = [];
    const leastRows = rowsOf(input.slices) / input.mostRuns;
    using buffer = new RowBuffer(arena, plan.barrier.label);
    const spill = async () => {
      const { rows } = buffer;
      if (rows > 0)
        runs.push(await writeMarkedRun(context, buffer.drainSorted(plan.keys), rows, rangeLayout(plan).keys));
    };
    for await (const { scope, columns } of readSlots(context, input.workflow, plan.inputs, input.slices)) {
      buffer.append(plan.admit(scope, columns));
      const budget = tuning.tableBytes ?? 0.7 * (arena.freeBytes + buffer.bytes);
      if (buffer.peakBytes >= budget || (buffer.peakBytes >= QUICK_RUN_BYTES && buffer.rows >= leastRows))
        await spill();
    }
    await spill();
    for (const { run } of runs) context.keep(run.object);
    return runs;
  },
};

/** Chooses the keys at which a barrier's rows are cut into ranges. */
export const splitTask: TaskType<StageRef & { readonly runs: readonly MarkedRun[]; readonly parts: number }, Run> = {
  kind: "split",
  async run(input, context) {
    context.tables.clear();
    const bounds = await chooseBounds(context, input.runs, rangeLayout(await planOf(input, context)), input.parts);
    context.keep(bounds.object);
    return bounds;
  },
};
