// Sorted runs that can be cut by key. A few of a run's rows are marked: their keys are stored beside it with their
// places, so that a key range can be found in it, and so that the marks of all runs are a sample of the keys.
import {
  type DataType,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  type Scope,
  type Vector,
  vectorOf,
} from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { compareValues, concat, slice } from "@millrace/kernels";
import type { RunLayout } from "./merge.ts";
import { type OrderBy, RowBuffer } from "./row-buffer.ts";
import {
  type Batches,
  BLOCK_BYTES,
  type Run,
  readRun,
  rowsPerBytes,
  type SpillContext,
  SpillWriter,
  writeRun,
} from "./runs.ts";
import { Sorter } from "./sorter.ts";

const MOST_MARKS = 512;

export interface MarkedRun {
  readonly run: Run;
  /** Rows of a marked row's keys, then its byte offset, its row number, and the rows up to the next mark. */
  readonly marks: Run;
}

/** One value for each of the keys that ranges are cut by. */
export type Bound = readonly Vector[];

export const keyTypes = ({ types, keys }: RunLayout): DataType[] => keys.map(({ column }) => types[column]);
const markTypes = (layout: RunLayout): DataType[] => [...keyTypes(layout), FLOAT64, FLOAT64, FLOAT64];
const markKeys = ({ keys }: RunLayout): OrderBy[] => keys.map((key, column) => ({ ...key, column }));
const numbersOf = (vector: Vector): Float64Array => (vector as FixedVector<Float64Array>).values;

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

/** Writes `rows` sorted rows, marking them by `keys`: the first few of those that they are sorted by. */
export async function writeMarkedRun(
  context: SpillContext,
  batches: Batches,
  rows: number,
  keys: readonly OrderBy[],
): Promise<MarkedRun> {
  await using writer = await SpillWriter.open(context);
  using marks = new RowBuffer(context.arena, "marking a run");
  using scope = context.arena.open("marking a run");
  const places: { offset: number; row: number }[] = [];
  let written = 0;
  for await (const batch of batches) {
    const step = Math.min(
      rowsPerBytes(batch.columns, BLOCK_BYTES),
      Math.ceil((context.tuning.taskRows ?? rows) / 8) + 8,
    );
    for (let start = 0; start < batch.rows; start += step) {
      const block = batch.columns.map((column) => slice(scope, column, start, Math.min(batch.rows, start + step)));
      if (written >= (places.length * rows) / MOST_MARKS) {
        marks.append(keys.map(({ column }) => slice(scope, block[column], 0, 1)));
        places.push({ offset: writer.position, row: written });
      }
      await writer.append(0, block);
      written += block[0].length;
      scope.reset();
    }
  }
  const numbers = [
    places.map(({ offset }) => offset),
    places.map(({ row }) => row),
    places.map(({ row }, at) => (places[at + 1]?.row ?? rows) - row),
  ];
  await writer.append(1, [...marks.drain(scope), ...numbers.map((values) => vectorOf(scope, FLOAT64, values))]);
  const [run, marked] = await writer.finish(2);
  return { run, marks: marked };
}

/** All of a small run. It must have rows. */
export async function loadRun(
  context: SpillContext,
  scope: Scope,
  run: Run,
  types: readonly DataType[],
): Promise<Vector[]> {
  using buffer = new RowBuffer(context.arena, scope.owner);
  for await (const { columns } of readRun(context, run, types)) buffer.append(columns);
  return buffer.drain(scope);
}

/** A run of the distinct keys that cut the rows into at most `parts` ranges of about one size, none of them empty. */
export async function chooseBounds(
  context: SpillContext,
  runs: readonly MarkedRun[],
  layout: RunLayout,
  parts: number,
): Promise<Run> {
  const [types, keys] = [markTypes(layout), markKeys(layout)];
  await using sorter = new Sorter(context, "sampling keys", { types, keys }, context.arena.capacity / 2);
  let total = 0;
  for (const { run, marks } of runs) {
    total += run.rows;
    for await (const { columns } of readRun(context, marks, types)) await sorter.append(columns);
  }
  async function* bounds(): AsyncGenerator<Batch> {
    using scope = context.arena.open("sampling keys");
    let last: Bound | undefined;
    let [passed, due] = [0, total / parts];
    for await (const { columns } of sorter.sorted()) {
      for (const [row, weight] of numbersOf(columns.at(-1)!).entries()) {
        const key = () => keys.map(({ column }) => slice(scope, columns[column], row, row + 1));
        last ??= key().map((part) => concat(scope, [part]));
        if (passed >= due && rowsBefore(last, keys, key()) === 1) {
          last = key().map((part) => concat(scope, [part]));
          due = ((Math.floor((passed * parts) / total) + 1) * total) / parts;
          yield { rows: 1, columns: last };
        }
        passed += weight;
      }
    }
  }
  return await writeRun(context, bounds());
}

/** The part of a run that has all its keys from `from` up to `to`, and a few more at either end. */
export async function cutRun(
  context: SpillContext,
  { run, marks }: MarkedRun,
  layout: RunLayout,
  from?: Bound,
  to?: Bound,
): Promise<Run> {
  if (!from && !to) return run;
  using scope = context.arena.open("cutting a run");
  const columns = await loadRun(context, scope, marks, markTypes(layout));
  const [offsets, rows] = columns.slice(-3).map(numbersOf);
  const first = from ? Math.max(0, rowsBefore(columns, markKeys(layout), from) - 1) : 0;
  const end = to ? rowsBefore(columns, markKeys(layout), to) : marks.rows;
  const length = (offsets[end] ?? run.ranges[0].length) - offsets[first];
  return {
    object: run.object,
    ranges: [{ offset: offsets[first], length }],
    rows: (rows[end] ?? run.rows) - rows[first],
  };
}
