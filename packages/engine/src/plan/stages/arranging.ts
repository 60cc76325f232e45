import { clamp, KiB, MiB, packInOrder, sumOf } from "@millrace/core";
import { type Column, outputSlots, type Program, slotRowBytes, tableUses, typeBytes } from "@millrace/ops";
import { schemeOf } from "@millrace/storage";
import { partitionRows, partitionsOf, usefulBufferBytes } from "../../exchange/exchange.ts";
import type { Run } from "../../exchange/runs.ts";
import { type Arrangement, rangeRows, rangeStart } from "../../exec/output/arrangement.ts";
import { type BucketGrid, partitionTask, type Span } from "../../exec/output/buckets.ts";
import { type PlacedFile, partPath, writeBucketsTask } from "../../exec/output/file-tasks.ts";
import { writeRangeTask } from "../../exec/output/range-task.ts";
import { residentBytes } from "../../exec/table-cache.ts";
import type { Capacity } from "../../runtime/task.ts";
import { plannedMemory } from "../../runtime/task-memory.ts";
import { rowsOf, SliceCursor, type StoredTable, tableRows } from "../../table/stored-table.ts";
import { planArrangement } from "./layout.ts";
import type { Shard } from "./stage.ts";
import { type PlannedTask, plannedTask, type StageCutter, type StageResult } from "./stage-work.ts";

/** Smaller pieces of a bucket cost more to keep track of than a bucket that has to spill while it is sorted. */
const LEAST_PIECE_BYTES = 256 * KiB;
const MOST_BUCKETS = 2048;
/** Sorting takes twice a bucket's size, and buckets are only about equal. */
const SORTING_FACTOR = 3.25;
/** With less memory than this for each open file, its row groups would be small. */
const LEAST_GROUP = { bytes: 4 * MiB, columnBytes: MiB };
const MOST_OPEN_SPLITS = 16;
const MOST_JOINED_ROWS = MiB;

/** A guess at the bytes of an output row in memory. It sizes tasks, and nothing fails if it is wrong. */
export function guessRowBytes({ outputs }: Program, table: StoredTable): number {
  const columnBytes = ({ name, type, properties, slot }: Column) =>
    Math.max(
      typeBytes(type, Math.min(properties.value_count?.max ?? 8, 64)),
      slotRowBytes(slot),
      table.rowBytes.get(name) ?? 0,
    );
  return sumOf(outputs, columnBytes);
}

export function shardSpan(rows: number, { index, count }: Shard = { index: 0, count: 1 }): Span {
  const start = rangeStart(index, count, rows);
  return { start, rows: rangeStart(index + 1, count, rows) - start };
}

/** As many buckets as it takes for each to be sorted in memory, and to have no more than `mostBucketBytes`. */
export function bucketGrid(
  bytes: number,
  { partitionBy, split, files }: Arrangement,
  capacity: Capacity,
  mostBucketBytes = Number.POSITIVE_INFINITY,
): BucketGrid {
  const bufferBytes = plannedMemory({ ...capacity, tuning: {} }, partitionTask.holders).offer("sort");
  const most = Math.floor(clamp(bufferBytes / LEAST_PIECE_BYTES, 1, MOST_BUCKETS));
  const sortBytes = plannedMemory(capacity, writeBucketsTask.holders).offer("sort");
  const fitting = bytes / (capacity.tuning.tableBytes ?? Math.min(sortBytes / SORTING_FACTOR, mostBucketBytes));
  const least = partitionBy.length > 0 ? 4 * capacity.parallelism : 1;
  const wanted = Math.ceil(Math.min(Math.max(fitting, least), most));
  if (partitionBy.length > 0) return { sets: Math.ceil(wanted / files), ranges: Math.min(files, wanted) };
  return { sets: split?.parts.length ?? 1, ranges: files > most ? most : files * Math.ceil(wanted / files) };
}

/** The table must give one output row for each of its own, so that a task knows each row's position. */
export const partitionStage: StageCutter<"partition"> = async ({ layout, stream }, context) => {
  const {
    capacity,
    workflow: { program },
  } = context;
  const table = context.inputs[0].table!;
  const arrangement = planArrangement(program.outputSchema, layout, tableRows(table));
  const span = shardSpan(arrangement.totalRows, stream?.shard);
  const rowBytes = guessRowBytes(program, table);
  const grid = bucketGrid(rowBytes * span.rows, arrangement, capacity, stream?.taskBytes);
  const workflow = await context.share({ table, slots: outputSlots(program) });
  const bufferBytes = Math.min(
    plannedMemory(capacity, partitionTask.holders).offer("sort"),
    usefulBufferBytes(grid.sets * grid.ranges, program.outputs.length),
  );
  // A task has at least enough rows to fill its buffer once.
  const leastRows = bufferBytes / SORTING_FACTOR / rowBytes;
  const taskRows =
    capacity.tuning.taskRows ?? Math.ceil(Math.max(arrangement.totalRows / capacity.parallelism / 4, leastRows));
  const cursor = new SliceCursor(table);
  const runs: Run[][] = [];
  const tasks: PlannedTask[] = [];
  for (let slices = cursor.take(taskRows, true); slices.length > 0; slices = cursor.take(taskRows, true)) {
    const size = { rows: rowsOf(slices), columns: program.outputs.length };
    tasks.push(
      plannedTask(
        partitionTask,
        { workflow, slices, arrangement, span, ...grid },
        size,
        (some) => void runs.push(some),
      ),
    );
  }
  function result(): StageResult {
    const perSet = Math.ceil(grid.ranges / arrangement.files);
    return { buckets: { arrangement, sets: packInOrder(partitionsOf({ by: "number", runs }), () => 1, perSet) } };
  }
  return { tasks, rows: arrangement.totalRows, result };
};

export const writeBucketsStage: StageCutter<"write-buckets"> = async ({ output }, { workflow, inputs, share }) => {
  const { arrangement, sets } = inputs[0].buckets!;
  const shared = { ...output, workflow: await share(), arrangement };
  const files: PlacedFile[] = [];
  const tasks = sets.flatMap((buckets) => {
    const size = { rows: sumOf(buckets, partitionRows), columns: workflow.program.outputs.length };
    return size.rows > 0
      ? plannedTask(writeBucketsTask, { ...shared, buckets }, size, (some) => void files.push(...some))
      : [];
  });
  return { tasks, rows: arrangement.totalRows, result: () => ({ files }) };
};

/** How many splits one task writes from one reading of its rows. Each upload would hold a part outside the arena. */
function splitsAtOnce(program: Program, folder: string, capacity: Capacity): number {
  if (schemeOf(folder)) return 1;
  const memory = plannedMemory(capacity, writeRangeTask.holders);
  memory.reserve("tables", residentBytes(tableUses(program)));
  const groupBytes = Math.max(LEAST_GROUP.bytes, LEAST_GROUP.columnBytes * program.outputs.length);
  return clamp(Math.floor(memory.offer("rowGroup") / groupBytes), 1, MOST_OPEN_SPLITS);
}

/** Rows that keep their order need no exchange: each file is a range of the table. */
export const writeRangesStage: StageCutter<"write-ranges"> = async ({ output, layout }, context) => {
  const { capacity } = context;
  const { program } = context.workflow;
  const table = context.inputs[0].table!;
  const shuffled = context.inputs.at(1)?.files;
  const arrangement = planArrangement(program.outputSchema, layout, tableRows(table));
  const { files: count, totalRows } = arrangement;
  const shared = { ...output, arrangement, workflow: await context.share({ table, slots: outputSlots(program) }) };
  const files = [...(shuffled ?? [])];
  const present = new Set(files.map(({ ref }) => ref.uri));
  const isWanted = (range: number) => (split: number) =>
    !present.has(`${output.folder}/${partPath(arrangement, split, range)}`);
  const allSplits = [...(arrangement.split?.parts.keys() ?? [0])];
  const rowsIn = (range: number) => rangeRows(range, arrangement);
  // A task that starts inside a row group reads its dictionaries again, so small files share one.
  const taskRows = capacity.tuning.taskRows ?? Math.min(totalRows / capacity.parallelism / 4, MOST_JOINED_ROWS);
  const packs = packInOrder([...Array(count).keys()], (range) => rowsIn(range) || 1, shuffled ? 0 : taskRows);
  const forBalance = Math.ceil(allSplits.length / Math.ceil(capacity.parallelism / packs.length));
  const together = Math.min(forBalance, splitsAtOnce(program, output.folder, capacity));
  const cursor = new SliceCursor(table);
  const tasks = packs.flatMap((ranges) => {
    const slices = shuffled ? [] : cursor.take(sumOf(ranges, rowsIn));
    const size = { rows: rowsOf(slices), columns: program.outputs.length };
    return packInOrder(allSplits.filter(isWanted(ranges[0])), () => 1, together).map((splits) =>
      plannedTask(writeRangeTask, { ...shared, slices, ranges, splits }, size, (some) => void files.push(...some)),
    );
  });
  return { tasks, rows: totalRows, result: () => ({ files, table: { files, rowBytes: table.rowBytes } }) };
};
