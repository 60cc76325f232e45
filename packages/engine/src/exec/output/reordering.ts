// Output rows are wide, so the exchange's usual blocks would hold only a few hundred of them, and the cost of each
// column of each block would outweigh that of its values. These move the same rows in much larger pieces.
import { type FixedVector, type FlatVector, fixedVector, INT32, MiB, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { sortOrder, take } from "@millrace/kernels";
import type { RunLayout } from "../../exchange/merge.ts";
import { RowBuffer } from "../../exchange/row-buffer.ts";
import { type Run, readRun, rowsPerBytes, type SpillContext, type SpillWriter } from "../../exchange/runs.ts";
import { Sorter } from "../../exchange/sorter.ts";

const BLOCK_BYTES = MiB;
const MOST_STEP_BYTES = 8 * MiB;

function* inSteps(owner: Scope, columns: readonly Vector[], order: Int32Array, step: number): Generator<Batch> {
  using scope = owner.fork();
  for (let start = 0; start < order.length; start += step) {
    const rows = order.subarray(start, start + step);
    yield { rows: rows.length, columns: columns.map((column) => take(scope, column, rows)) };
    scope.reset();
  }
}

/** Adds rows to a buffer that `spillBuckets` empties. */
export function holdWithBuckets(buffer: RowBuffer, buckets: Int32Array, columns: readonly Vector[]): void {
  buffer.append([fixedVector(INT32, buckets), ...columns]);
}

/** Appends each bucket's rows to the run of its number. */
export async function spillBuckets(context: SpillContext, buffer: RowBuffer, writer: SpillWriter): Promise<void> {
  if (buffer.rows === 0) return;
  using scope = context.arena.open("dealing rows");
  const [first, ...columns] = buffer.drain(scope);
  const { values: buckets } = first as FixedVector<Int32Array>;
  const order = sortOrder(scope, [{ values: first as FlatVector }]);
  const step = rowsPerBytes(columns, BLOCK_BYTES);
  for (let start = 0, end = 0; start < order.length; start = end) {
    const bucket = buckets[order[start]];
    while (end < order.length && buckets[order[end]] === bucket) end++;
    for (const piece of inSteps(scope, columns, order.subarray(start, end), step))
      await writer.append(bucket, piece.columns, BLOCK_BYTES);
  }
}

/** The runs' rows in the order of the keys: sorted in one go if they fit, and otherwise through scratch. */
export async function* sortRuns(context: SpillContext, runs: readonly Run[], layout: RunLayout): AsyncGenerator<Batch> {
  const { arena, tuning } = context;
  const budget = tuning.tableBytes ?? 0.6 * arena.freeBytes;
  const bytes = runs.flatMap(({ ranges }) => ranges).reduce((sum, { length }) => sum + length, 0);
  // Joining the pieces takes as much again.
  if (2.25 * bytes > budget) {
    await using sorter = new Sorter(context, "ordering rows", layout, budget);
    for (const run of runs)
      for await (const { columns } of readRun(context, run, layout.types)) await sorter.append(columns);
    return yield* sorter.sorted();
  }
  using buffer = new RowBuffer(arena, "ordering rows");
  for (const run of runs) for await (const { columns } of readRun(context, run, layout.types)) buffer.append(columns);
  if (buffer.rows === 0) return;
  using scope = arena.open("ordering rows");
  const columns = buffer.drain(scope);
  const order = sortOrder(
    scope,
    layout.keys.map(({ column }) => ({ values: columns[column] as FlatVector })),
  );
  yield* inSteps(scope, columns, order, rowsPerBytes(columns, Math.min(MOST_STEP_BYTES, arena.freeBytes / 16)));
}
