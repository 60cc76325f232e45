// Reordering takes two passes. The first deals rows into buckets, each a stretch of the output order; the second
// sorts one bucket at a time. The number of buckets suits the memory, and has no effect on the result.
import {
  clamp,
  type DataType,
  FLOAT64,
  type FlatVector,
  fixedVector,
  INT32,
  isFloat,
  KiB,
  type Scope,
  type Vector,
} from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { canonicalKeys, flatten, gather, maskNaN, nonZeroRows, take } from "@millrace/kernels";
import { RowBuffer } from "../../exchange/row-buffer.ts";
import { type Run, SpillWriter } from "../../exchange/runs.ts";
import type { Job } from "../../runtime/job.ts";
import type { TaskContext, TaskType } from "../../runtime/task.ts";
import { rowsOf } from "../../table/stored-table.ts";
import { type Arrangement, hashRows, positionsOf, splitsOf, stretchOf } from "./arrangement.ts";
import { holdWithBuckets, sortRuns, spillBuckets } from "./reordering.ts";
import { guessRowBytes, type RowSource, readRows, SliceCursor, type SourceRows } from "./row-source.ts";

/** In a bucket, a row's position and split come before its own columns. */
export const BUCKET_COLUMN = { position: 0, split: 1, first: 2 } as const;

/** Smaller pieces cost more to keep track of than a bucket that has to spill while it is sorted. */
const LEAST_PIECE_BYTES = 64 * KiB;
const MOST_PIECE_BYTES = 2048 * KiB;
const MOST_BUCKETS = 2048;

/** The positions that are wanted: all of them, or a shard's. */
export interface Window {
  readonly start: number;
  readonly rows: number;
}

/** Bucket `lane * stretches + stretch`. A lane is a split or, with partitions, the folders that hash to it. */
interface BucketGrid {
  readonly lanes: number;
  /** Either a multiple of the files, or fewer than them, so that no bucket has parts of two tasks' files. */
  readonly stretches: number;
}

interface DealInput extends SourceRows, BucketGrid {
  readonly arrangement: Arrangement;
  readonly window: Window;
}

/** Values that name one folder must hash and sort as one. */
function asPartitionKey(scope: Scope, column: Vector): Vector {
  return isFloat(column.type) ? canonicalKeys(scope, maskNaN(scope, flatten(scope, column) as FlatVector)) : column;
}

function deal(scope: Scope, input: DealInput, ordinal: number, given: readonly Vector[]) {
  const { arrangement, window, lanes, stretches } = input;
  const { partitionBy, files } = arrangement;
  const rows = given[0].length;
  const outputs = given.map((column, at) => (partitionBy.includes(at) ? asPartitionKey(scope, column) : column));
  const positions = positionsOf(scope, arrangement, ordinal, rows);
  const splits = splitsOf(scope, arrangement, ordinal, given);
  const laneKeys =
    partitionBy.length > 0
      ? hashRows(
          scope,
          partitionBy.map((at) => outputs[at]),
        )
      : splits;
  const buckets = scope.allocate(Int32Array, rows);
  const wanted = scope.allocate(Uint8Array, rows);
  for (let row = 0; row < rows; row++) {
    const position = positions[row] - window.start;
    const stretch =
      stretches >= files
        ? stretchOf(position, stretches, window.rows)
        : stretchOf(stretchOf(position, files, window.rows), stretches, files);
    buckets[row] = (laneKeys[row] % lanes) * stretches + stretch;
    wanted[row] = +(position >= 0 && position < window.rows);
  }
  const columns = [fixedVector(FLOAT64, positions), fixedVector(INT32, splits), ...outputs];
  if (window.rows === arrangement.totalRows) return { buckets, columns };
  const kept = nonZeroRows(scope, wanted);
  return { buckets: gather(scope, buckets, kept), columns: columns.map((column) => take(scope, column, kept)) };
}

export const dealTask: TaskType<DealInput, Run[]> = {
  kind: "deal",
  async run(input, context) {
    await using writer = await SpillWriter.open(context);
    using buffer = new RowBuffer(context.arena, "dealing rows");
    let budget = context.tuning.tableBytes;
    for await (const { ordinal, columns: outputs, scope } of readRows(context, input)) {
      // Measured late, when the tables and the first pages have taken their share of the memory.
      budget ??= Math.min(context.arena.freeBytes / 2, MOST_PIECE_BYTES * input.lanes * input.stretches);
      const { buckets, columns } = deal(scope, input, ordinal, outputs);
      if (buckets.length > 0) holdWithBuckets(buffer, buckets, columns);
      if (buffer.peakBytes >= budget) await spillBuckets(context, buffer, writer);
    }
    await spillBuckets(context, buffer, writer);
    const runs = await writer.finish(input.lanes * input.stretches);
    context.keep(runs[0].object);
    return runs;
  },
};

function planGrid(
  job: Job,
  bytes: number,
  { partitionBy, split, files }: Arrangement,
  bucketBytes: number,
): BucketGrid {
  const { arenaBytes, parallelism, tuning } = job.capacity;
  const most = Math.floor(clamp(arenaBytes / 8 / LEAST_PIECE_BYTES, 1, MOST_BUCKETS));
  const fitting = bytes / (tuning.tableBytes ?? Math.min(arenaBytes / 5, bucketBytes));
  const wanted = Math.ceil(clamp(partitionBy.length > 0 ? Math.max(fitting, 4 * parallelism) : fitting, 1, most));
  if (partitionBy.length > 0) return { lanes: Math.ceil(wanted / files), stretches: Math.min(files, wanted) };
  const lanes = split?.parts.length ?? 1;
  return { lanes, stretches: files > most ? most : files * Math.ceil(wanted / files) };
}

/** A bucket is its pieces from every task that dealt. */
export type Bucket = readonly Run[];

/** Deals a numbered source's rows. Returns the buckets in order, in sets that hold whole files. */
export async function dealRows(
  job: Job,
  source: RowSource,
  arrangement: Arrangement,
  window: Window = { start: 0, rows: arrangement.totalRows },
  bucketBytes = Number.POSITIVE_INFINITY,
): Promise<Bucket[][]> {
  const { parallelism, arenaBytes, tuning } = job.capacity;
  const rowBytes = guessRowBytes(source);
  const grid = planGrid(job, rowBytes * window.rows, arrangement, bucketBytes);
  const workflow = await job.share(source.workflow);
  const taskRows =
    tuning.taskRows ?? Math.ceil(Math.max(arrangement.totalRows / parallelism / 4, arenaBytes / 8 / rowBytes));
  job.beginStage(arrangement.shuffle === undefined ? "partition" : "shuffle", source.table);
  const cursor = new SliceCursor(source.table);
  const tasks: Promise<Run[]>[] = [];
  for (let slices = cursor.take(taskRows, true); slices.length > 0; slices = cursor.take(taskRows, true))
    tasks.push(job.run(dealTask, { workflow, slices, arrangement, window, ...grid }, rowsOf(slices)));
  const dealt = await job.all(tasks);
  const perSet = Math.ceil(grid.stretches / arrangement.files);
  return Array.from({ length: (grid.lanes * grid.stretches) / perSet }, (_, set) =>
    Array.from({ length: perSet }, (_, at) =>
      dealt.map((runs) => runs[set * perSet + at]).filter(({ rows }) => rows > 0),
    ),
  );
}

/** A bucket's rows in order of folder and position, with the columns of `BUCKET_COLUMN` first. */
export async function* sortBucket(
  context: TaskContext,
  bucket: Bucket,
  outputs: readonly DataType[],
  partitionBy: readonly number[],
): AsyncGenerator<Batch> {
  const types = [FLOAT64, INT32, ...outputs];
  const folder =
    partitionBy.length > 0 ? [BUCKET_COLUMN.split, ...partitionBy.map((at) => BUCKET_COLUMN.first + at)] : [];
  const keys = [...folder, BUCKET_COLUMN.position].map((column) => ({ column }));
  for await (const batch of sortRuns(context, bucket, { types, keys })) {
    yield batch;
    context.advance(batch.rows);
  }
}
