import { clamp, KiB, packEvenly, sumOf } from "@millrace/core";
import { type Partition, partitionRows, partitionsOf } from "../../exchange/exchange.ts";
import type { Run } from "../../exchange/runs.ts";
import type { SortedRun } from "../../exchange/sparse-index.ts";
import type { WindowResults } from "../../exec/pipeline/window-results.ts";
import { windowPlanOf } from "../../exec/windows/window-input.ts";
import { windowFramesTask, windowInputTask, windowOrderTask } from "../../exec/windows/window-tasks.ts";
import type { Capacity } from "../../runtime/task.ts";
import { rowsOf, type StoredTable, tableRows } from "../../table/stored-table.ts";
import { splitRows } from "./barriers.ts";
import { plannedTask, type StageCutter, type StageResult } from "./stage-work.ts";

/** About this many rows are sorted within the processor's cache. */
const CACHED_ROWS = 128 * KiB;
/** Every writer has a run for each, so more would make the blocks small. Larger ones are sorted through scratch. */
const MOST_PARTITIONS = 256;

const partitionRowsFor = (table: StoredTable, { tuning }: Capacity): number =>
  Math.max(tuning.taskRows ?? CACHED_ROWS, tableRows(table) / MOST_PARTITIONS);

const bucketRowsFor = (table: StoredTable, capacity: Capacity): number =>
  2 ** Math.ceil(Math.log2(partitionRowsFor(table, capacity)));

/** Consecutive partitions for each task. There are enough tasks that one large partition keeps no thread waiting. */
function shareOut(partitions: readonly Partition[], { parallelism, tuning }: Capacity) {
  const rows = sumOf(partitions, partitionRows);
  const taskRows = tuning.taskRows ?? Math.max(CACHED_ROWS, rows / (3 * parallelism));
  const shares = packEvenly(partitions, partitionRows, taskRows);
  return { rows, shares: shares.map((some) => ({ some, rows: sumOf(some, partitionRows) })) };
}

const asPartitions = (runs: readonly Run[][]): StageResult => ({ partitions: partitionsOf({ by: "number", runs }) });

export const windowInputStage: StageCutter<"window-input"> = async ({ windows }, context) => {
  const { workflow, capacity, inputs, share } = context;
  const table = inputs[0].table!;
  const plan = windowPlanOf(workflow.program, { windows });
  const wanted = Math.ceil(tableRows(table) / partitionRowsFor(table, capacity));
  const partitions = plan.order > 0 ? clamp(wanted, 1, MOST_PARTITIONS) : 1;
  const shared = { workflow: await share({ table, slots: plan.inputs }), windows, partitions };
  const written: Run[][] = [];
  const tasks = splitRows(table, capacity).map((slices) => {
    const size = { rows: rowsOf(slices), columns: plan.inputs.length };
    return plannedTask(windowInputTask, { ...shared, slices }, size, (runs) => void written.push(runs));
  });
  return { tasks, rows: tableRows(table), result: () => asPartitions(written) };
};

export const windowFramesStage: StageCutter<"window-frames"> = async ({ windows }, context) => {
  const { workflow, capacity, inputs, share } = context;
  const table = inputs[1].table!;
  const bucketRows = bucketRowsFor(table, capacity);
  const buckets = Math.max(1, Math.ceil(tableRows(table) / bucketRows));
  const shared = { workflow: await share(), windows, bucketRows, buckets };
  const columns = windowPlanOf(workflow.program, { windows }).types.length;
  const { rows, shares } = shareOut(inputs[0].partitions!, capacity);
  const written: Run[][] = [];
  // The largest start first. Results carry their places, so the order of the writers does not matter.
  const tasks = shares
    .sort((a, b) => b.rows - a.rows)
    .map(({ some, rows }) =>
      plannedTask(
        windowFramesTask,
        { ...shared, partitions: some },
        { rows, columns },
        (runs) => void written.push(runs),
      ),
    );
  return { tasks, rows, result: () => asPartitions(written) };
};

export const windowOrderStage: StageCutter<"window-order"> = async ({ windows }, context) => {
  const { workflow, capacity, inputs, share } = context;
  const { table, windows: earlier } = inputs[1];
  const { types, fields } = windowPlanOf(workflow.program, { windows });
  const shared = { workflow: await share(), windows };
  const { rows, shares } = shareOut(inputs[0].partitions!, capacity);
  const runs: (SortedRun | null)[] = [];
  const tasks = shares.map(({ some, rows }) => {
    const size = { rows, columns: types.length };
    return plannedTask(windowOrderTask, { ...shared, partitions: some }, size, (sorted) => void runs.push(...sorted));
  });
  const firsts = windows.map((_, at) => fields.findIndex(({ frame }) => frame === at));
  const results: WindowResults = { windows, bucketRows: bucketRowsFor(table!, capacity), runs, types, firsts };
  const added = Object.fromEntries(windows.map((id) => [id, results]));
  return { tasks, rows, result: () => ({ table, windows: { ...earlier, ...added } }) };
};
