// A sorted run has a sparse index: the keys of a few of its rows, with their places. So a range of keys can be found
// in it, and the indexes of several runs are a sample of their keys.

import {
  type DataType,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  KiB,
  type Scope,
  sumOf,
  type Vector,
  vectorBytes,
  vectorOf,
} from "@millrace/core";
import { compareValues, hasRoomToSort, slice } from "@millrace/kernels";
import type { RunLayout } from "./merge.ts";
import { type OrderBy, RowBuffer, sortedBatches } from "./row-buffer.ts";
import {
  type Batches,
  blockBytesOfRun,
  type ReadContext,
  type Run,
  readRun,
  rowsPerBytes,
  type SpillContext,
  SpillWriter,
} from "./runs.ts";

const MOST_ENTRIES = 512;
/** An arena that cannot sort this many rows is too small for the task. */
const LEAST_PIECE_ROWS = 16 * KiB;

export interface SortedRun extends Run {
  /** A run in the same object. Its rows are keys, then a byte offset, a row number, and the rows up to the next entry. */
  readonly index: Omit<Run, "object">;
}

/** One value for each of the keys that ranges are cut by. */
export type Bound = readonly Vector[];

export const rangeKeysOf = ({ keys, rangeKeys }: RunLayout): readonly OrderBy[] => keys.slice(0, rangeKeys);
export const boundTypes = (layout: RunLayout): DataType[] =>
  rangeKeysOf(layout).map(({ column }) => layout.types[column]);
export const indexOf = ({ object, index }: SortedRun): Run => ({ ...index, object });
export const indexLayout = (layout: RunLayout): RunLayout => ({
  types: [...boundTypes(layout), FLOAT64, FLOAT64, FLOAT64],
  keys: rangeKeysOf(layout).map((key, column) => ({ ...key, column })),
});

/** The number of sorted rows that come before `bound`. */
export function rowsBefore(columns: readonly Vector[], keys: readonly OrderBy[], bound: Bound): number {
  let [low, high] = [0, columns[0].length];
  while (low < high) {
    const middle = (low + high) >> 1;
    let order = 0;
    for (const [at, { column, descending }] of keys.entries())
      order ||= compareValues(columns[column] as FlatVector, middle, bound[at] as FlatVector, 0, descending);
    if (order < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

export interface SortedRows {
  readonly layout: RunLayout;
  /** About how many there are. There must be at least one. */
  readonly rows: number;
  readonly batches: Batches;
  /** By default, it follows from the size of the run. */
  readonly blockBytes?: number;
}

/** Rows in memory as one sorted run, or as several if the arena has no room to sort them all at once. */
export function* sortedPieces(
  owner: Scope,
  layout: RunLayout,
  columns: readonly Vector[],
  blockBytes?: number,
): Generator<SortedRows> {
  using scope = owner.fork();
  const { length } = columns[0];
  let step = length;
  while (step > LEAST_PIECE_ROWS && !hasRoomToSort(scope.arena, step)) step = Math.ceil(step / 2);
  for (let start = 0; start < length; start += step) {
    const piece = columns.map((column) => slice(scope, column, start, Math.min(length, start + step)));
    yield { layout, rows: piece[0].length, batches: sortedBatches(scope, piece, layout.keys), blockBytes };
    scope.reset();
  }
}

/** Appends rows as run `number`, and their index as the next. */
async function appendIndexed(
  context: SpillContext,
  writer: SpillWriter,
  number: number,
  { layout, rows, batches, blockBytes: given }: SortedRows,
) {
  using keys = new RowBuffer(context.arena, "indexing a run");
  using scope = context.arena.open("indexing a run");
  const keyColumns = rangeKeysOf(layout).map(({ column }) => column);
  // Even a small run gets several entries.
  const mostRows = Math.ceil((context.tuning.taskRows ?? rows) / 8) + 8;
  const entries: { offset: number; row: number }[] = [];
  let written = 0;
  for await (const batch of batches) {
    const blockBytes = given ?? blockBytesOfRun((rows * sumOf(batch.columns, vectorBytes)) / batch.rows);
    const step = Math.min(rowsPerBytes(batch.columns, blockBytes), mostRows);
    for (let start = 0; start < batch.rows; start += step) {
      const block = batch.columns.map((column) => slice(scope, column, start, Math.min(batch.rows, start + step)));
      if (written >= (entries.length * rows) / MOST_ENTRIES) {
        keys.append(keyColumns.map((column) => slice(scope, block[column], 0, 1)));
        entries.push({ offset: writer.position, row: written });
      }
      await writer.append(number, block, blockBytes);
      written += block[0].length;
      scope.reset();
    }
  }
  const places = [
    entries.map(({ offset }) => offset),
    entries.map(({ row }) => row),
    entries.map(({ row }, at) => (entries[at + 1]?.row ?? written) - row),
  ];
  await writer.append(number + 1, [...keys.drain(scope), ...places.map((values) => vectorOf(scope, FLOAT64, values))]);
}

/** Writes each of `sorted` as a run, all in one object. */
export async function writeSortedRuns(context: SpillContext, sorted: Iterable<SortedRows>): Promise<SortedRun[]> {
  await using writer = await SpillWriter.open(context);
  let count = 0;
  for (const rows of sorted) await appendIndexed(context, writer, 2 * count++, rows);
  const runs = await writer.finish(2 * count);
  return Array.from({ length: count }, (_, at) => {
    const { object: _same, ...index } = runs[2 * at + 1];
    return { ...runs[2 * at], index };
  });
}

/** All of a small run. It must have rows. */
export async function loadRun(
  context: ReadContext,
  scope: Scope,
  run: Run,
  types: readonly DataType[],
): Promise<Vector[]> {
  using buffer = new RowBuffer(context.arena, scope.owner);
  for await (const { columns } of readRun(context, run, types)) buffer.append(columns);
  return buffer.drain(scope);
}

/** Gives the part of a run between the two entries of its index that `choose` picks, and the row that it starts at. */
async function betweenEntries(
  context: ReadContext,
  run: SortedRun,
  layout: RunLayout,
  choose: (index: readonly Vector[], rows: Float64Array) => readonly [first: number, end: number],
): Promise<{ part: Run; firstRow: number }> {
  using scope = context.arena.open("cutting a run");
  const columns = await loadRun(context, scope, indexOf(run), indexLayout(layout).types);
  const [offsets, rows] = columns.slice(-3).map((column) => (column as FixedVector<Float64Array>).values);
  const [first, end] = choose(columns, rows);
  const [{ offset, length }] = run.ranges;
  const ranges = [{ offset: offsets[first], length: (offsets[end] ?? offset + length) - offsets[first] }];
  return { part: { ...run, ranges, rows: (rows[end] ?? run.rows) - rows[first] }, firstRow: rows[first] };
}

/** The part of a run that has all its keys from `from` up to `to`, and a few more at either end. */
export async function cutRun(
  context: ReadContext,
  run: SortedRun,
  layout: RunLayout,
  from?: Bound,
  to?: Bound,
): Promise<Run> {
  if (!from && !to) return run;
  const { keys } = indexLayout(layout);
  const { part } = await betweenEntries(context, run, layout, (index) => [
    from ? Math.max(0, rowsBefore(index, keys, from) - 1) : 0,
    to ? rowsBefore(index, keys, to) : run.index.rows,
  ]);
  return part;
}

/** Some rows of a sorted run, by their numbers. */
export interface RunRows {
  readonly run: SortedRun;
  readonly start: number;
  readonly end: number;
}

export async function sliceRun(context: ReadContext, { run, start, end }: RunRows, layout: RunLayout): Promise<Run> {
  const { part, firstRow } = await betweenEntries(context, run, layout, (_, rows) => [
    rows.findLastIndex((row) => row <= start),
    rows.findLastIndex((row) => row < end) + 1,
  ]);
  return { ...part, skip: start - firstRow, rows: end - start };
}
