import { clamp, KiB, MiB, sumOf } from "@millrace/core";
import { PartialGroups } from "@millrace/ops";
import { partitionRows, partitionsOf } from "../../exchange/exchange.ts";
import { fanIn } from "../../exchange/merge.ts";
import { runRows } from "../../exchange/runs.ts";
import { type BarrierRef, barrierPacking, barrierPlanOf } from "../../exec/barriers/barrier-input.ts";
import {
  type AggregateOutput,
  aggregateTask,
  mergeTask,
  repeatTask,
  sortTask,
} from "../../exec/barriers/barrier-tasks.ts";
import { partialLayout } from "../../exec/barriers/hash-aggregation.ts";
import type { Capacity } from "../../runtime/task.ts";
import { plannedMemory } from "../../runtime/task-memory.ts";
import { partName } from "../../table/parquet-sink.ts";
import { rowsOf, type Slice, type StoredFile, type StoredTable, tableRows, tasksOf } from "../../table/stored-table.ts";
import type { OutputFiles } from "./stage.ts";
import { plannedTask, type StageContext, type StageCutter, type StageResult } from "./stage-work.ts";

const LEAST_TASK_ROWS = 128 * KiB;
/** Bounds the work that a crash loses. */
const MOST_TASK_ROWS = 32 * MiB;
const MOST_RANGES = 256;

export const splitRows = (table: StoredTable, { parallelism, tuning }: Capacity): Slice[][] =>
  tasksOf(table, tuning.taskRows ?? clamp(Math.ceil(tableRows(table) / parallelism), LEAST_TASK_ROWS, MOST_TASK_ROWS));

/** Every range opens every run, so there are only enough to keep all threads busy. */
export const barrierRanges = (rows: number, sortTasks: number, { parallelism, tuning }: Capacity): number =>
  Math.min(
    Math.ceil(rows / (tuning.taskRows ?? LEAST_TASK_ROWS)),
    Math.max(2 * parallelism, Math.min(MOST_RANGES, sortTasks)),
  );

const outputOf = (output: OutputFiles | undefined, part: number, count: number) =>
  output && { uri: `${output.folder}/${partName(part, count)}`, compression: output.compression };

function writtenTable(files: readonly StoredFile[], fields: readonly string[]): StageResult {
  const fieldBytes = sumOf(files, ({ ref }) => ref.size) / Math.max(1, tableRows({ files })) / fields.length;
  return { files, table: { files, rowBytes: new Map(fields.map((name) => [name, fieldBytes])) } };
}

/** The input and size of each task that reads a barrier's rows. */
async function readersOf({ barrier, fields }: BarrierRef, { workflow, capacity, inputs, share }: StageContext) {
  const table = inputs[0].table!;
  const plan = barrierPlanOf(workflow.program, { barrier, fields });
  const split = splitRows(table, capacity);
  const mergeBytes = plannedMemory(capacity, mergeTask.holders).offer("merge");
  // Half of what a merge can take, since its rounds then still fit the processor's cache.
  const mostRuns = Math.max(1, Math.floor(fanIn(mergeBytes / 2, capacity.tuning) / split.length));
  const uri = await share({ table, slots: plan.inputs });
  const shared = { workflow: uri, barrier, fields, mostRuns, mergeBytes: mergeBytes / split.length };
  const readers = split.map((slices) => ({
    input: { ...shared, slices },
    size: { rows: rowsOf(slices), columns: plan.inputs.length },
  }));
  return { plan, readers, rows: tableRows(table) };
}

export const aggregateStage: StageCutter<"aggregate"> = async (stage, context) => {
  const { readers, rows } = await readersOf(stage, context);
  const aggregated: AggregateOutput[] = [];
  const tasks = (context.capacity.tuning.byHash === false ? [] : readers).map(({ input, size }) =>
    plannedTask(aggregateTask, input, size, (output) => void aggregated.push(output)),
  );
  return { tasks, rows, result: () => ({ aggregated }) };
};

/** One exchange cannot hold both groups and rows. So if any task has sorted, those that hashed have to as well. */
export const sortStage: StageCutter<"sort"> = async (stage, context) => {
  const { plan, readers, rows } = await readersOf(stage, context);
  const aggregated = context.inputs[1]?.aggregated ?? [];
  const isPartial = aggregated.length > 0 && aggregated.every((output) => output.isPartial);
  const written = readers.map((_, at) => (aggregated[at]?.isPartial === isPartial ? aggregated[at].runs : undefined));
  const tasks = readers.flatMap(({ input, size }, at) =>
    written[at] ? [] : plannedTask(sortTask, input, size, (runs) => void written.splice(at, 1, runs)),
  );
  function result(): StageResult {
    const runs = written.flatMap((some) => some!);
    const { types, keys, rangeKeys } = isPartial ? partialLayout(PartialGroups.of(plan)!) : barrierPacking(plan).layout;
    const ranges = barrierRanges(runRows(runs), readers.length, context.capacity);
    const exchange = { by: "range", runs } as const;
    return {
      exchanges: new Map([[stage.barrier, { exchange, layout: { types, keys, rangeKeys }, ranges, isPartial }]]),
    };
  }
  return { tasks, rows, result };
};

export const mergeStage: StageCutter<"merge"> = async ({ barrier, fields, output }, { inputs: [sampled], share }) => {
  const { exchange, isPartial } = sampled.exchanges!.get(barrier)!;
  const workflow = await share();
  const files: StoredFile[] = [];
  const tasks = partitionsOf(exchange).map((partition, at, { length }) => {
    const input = { workflow, barrier, fields, partition, isPartial, output: outputOf(output, at, length) };
    const size = { rows: partitionRows(partition), columns: fields.length };
    return plannedTask(mergeTask, input, size, (file) => void files.push(file));
  });
  return { tasks, rows: runRows(exchange.runs), result: () => writtenTable(files, fields) };
};

export const repeatStage: StageCutter<"repeat"> = async ({ barrier, fields, output }, context) => {
  const table = context.inputs[0].table!;
  const { inputs: slots } = barrierPlanOf(context.workflow.program, { barrier, fields });
  const workflow = await context.share({ table, slots });
  const files: StoredFile[] = [];
  const tasks = splitRows(table, context.capacity).map((slices, at, { length }) => {
    const input = { workflow, barrier, fields, slices, output: outputOf(output, at, length) };
    return plannedTask(
      repeatTask,
      input,
      { rows: rowsOf(slices), columns: fields.length },
      (file) => void files.push(file),
    );
  });
  return { tasks, rows: tableRows(table), result: () => writtenTable(files, fields) };
};
