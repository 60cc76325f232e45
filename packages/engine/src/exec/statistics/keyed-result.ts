import type { FixedVector, FlatVector, Scope, Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { countsAsIntegers, rankOrder, slice, totalOf } from "@millrace/kernels";
import { type KeyedRequest, type KeyedState, savedFields } from "@millrace/ops";
import type { RunLayout } from "../../exchange/merge.ts";
import { inOrder, type OrderBy, sortedBatches } from "../../exchange/row-buffer.ts";
import type { Batches } from "../../exchange/runs.ts";
import type { TableLocations } from "../../runtime/loaded-workflow.ts";
import type { TaskContext } from "../context.ts";
import { countTypes } from "./key-counts.ts";
import { savedColumns } from "./saved-counts.ts";
import { countFields, partRowsOf, writeTable } from "./table-writer.ts";

const BY_KEY: OrderBy = { column: 0 };
const BY_COUNT: OrderBy = { column: 1, descending: true };

export interface FinishedKeys {
  readonly state: KeyedState;
  /** Where the state's table is, if it has one. */
  readonly locations?: TableLocations;
}

export type Totals = Pick<KeyedState, "valueCount" | "missingCount">;

export const isByCount = ({ statistic: { result } }: KeyedRequest): boolean =>
  result.kind === "ranked" && !result.byKey;

export const countsOf = (columns: readonly Vector[]) => (columns[1] as FixedVector<Float64Array>).values;

/** How many of the first `most` counts reach `least`, and their total. They are in descending order. */
function leadingCounts(scope: Scope, counts: Float64Array, most: number, least: number) {
  let rows = Math.min(counts.length, most);
  while (rows > 0 && counts[rows - 1] < least) rows--;
  return { rows, total: totalOf(scope, counts.subarray(0, rows)) };
}

/** Folds the counts, or writes them as a table. `batches` are in their final order. */
export async function finishOrdered(
  context: TaskContext,
  { name, statistic }: KeyedRequest,
  totals: Totals,
  batches: Batches,
): Promise<FinishedKeys> {
  const { result, keyType } = statistic;
  const { valueCount, missingCount } = totals;
  using scope = context.arena.open("finishing counts");
  if (result.kind === "fold") {
    const fold = result.start(valueCount);
    for await (const { columns } of batches) {
      fold.add(scope, columns[0] as FlatVector, countsOf(columns));
      scope.reset();
    }
    return { state: { valueCount, missingCount, leftOutCount: 0, folded: fold.finish() } };
  }
  const { limit, minCount } = result.kind === "ranked" ? result : { limit: Number.POSITIVE_INFINITY, minCount: 0 };
  let leftOutCount = valueCount;
  async function* kept(batchScope: Scope): AsyncGenerator<Batch> {
    let room = limit;
    for await (const batch of batches) {
      const { rows, total } = leadingCounts(batchScope, countsOf(batch.columns), room, minCount);
      leftOutCount -= total;
      const columns = batch.columns.map((column) => slice(batchScope, column, 0, rows));
      yield {
        rows,
        columns: savedColumns(batchScope, statistic, columns).with(1, countsAsIntegers(batchScope, columns[1])),
      };
      batchScope.reset();
      room -= rows;
      if (rows < batch.rows) return;
    }
  }
  const fields = [...countFields(keyType), ...savedFields(statistic)];
  const { table, locations } = await writeTable(
    context,
    name,
    fields,
    kept(scope),
    partRowsOf(context.tuning, statistic),
  );
  return { locations, state: { valueCount, missingCount, leftOutCount, table } };
}

/** Finishes a statistic whose counts are all in memory. */
export async function finishInMemory(
  context: TaskContext,
  request: KeyedRequest,
  totals: Totals,
  columns: readonly Vector[],
): Promise<FinishedKeys> {
  using scope = context.arena.open("ranking");
  const batches = isByCount(request)
    ? inOrder(scope, columns, rankOrder(scope, columns[0] as FlatVector, countsOf(columns)))
    : sortedBatches(scope, columns, [BY_KEY]);
  return await finishOrdered(context, request, totals, batches);
}

/** Counts by rank. A stable sort by it leaves ties in key order, if they came in that order. */
export const rankLayout = ({ statistic }: KeyedRequest): RunLayout => ({
  types: countTypes(statistic),
  keys: [BY_COUNT],
});
