// A vocabulary is extended in three streaming steps, so its size does not matter: its entries are sorted by key,
// merged with the new counts, and sorted into their final places.

import { allocateFixed, type FixedVector, FLOAT64, type FlatVector, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { concat, countsAsIntegers, KeyTable, slice, sortOrder, take } from "@millrace/kernels";
import type { KeyedRequest, KeyedResult, KeyedState } from "@millrace/ops";
import { mergeRounds } from "../../exchange/merge.ts";
import { type Batches, type Run, readRun, removeRuns, SpillWriter } from "../../exchange/runs.ts";
import { Sorter } from "../../exchange/sorter.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import type { TaskContext } from "../context.ts";
import { countLayout } from "./key-counts.ts";
import type { FinishedKeys, Totals } from "./keyed-result.ts";
import { savedCounts } from "./saved-counts.ts";
import { countFields, writeTable } from "./table-writer.ts";

/** A new value's place is this less its count: after every known value, and the most frequent first. */
const NEW_PLACES = 2 ** 53;
const KEY = { column: 0 };
const PLACE = { column: 2 };

type Ranking = Extract<KeyedResult, { kind: "ranked" }>;

const numbersOf = (vector: Vector) => (vector as FixedVector<Float64Array>).values;

/** The known entries in key order, as a run of counts and a run of places, which are negative to tell them apart. */
async function knownRuns(context: TaskContext, workflow: LoadedWorkflow, request: KeyedRequest): Promise<Run[]> {
  const types = [request.statistic.keyType, FLOAT64, FLOAT64];
  await using sorter = new Sorter(
    context,
    "sorting a vocabulary",
    { types, keys: [KEY] },
    context.memory.grant("sort"),
  );
  using scope = context.arena.open("sorting a vocabulary");
  let place = 0;
  for await (const { rows, columns } of savedCounts(context, workflow, request)) {
    const places = allocateFixed<Float64Array>(scope, FLOAT64, rows);
    for (let row = 0; row < rows; row++) places.values[row] = --place;
    await sorter.append([...columns, places]);
    scope.reset();
  }
  await using writer = await SpillWriter.open(context);
  for await (const { columns } of sorter.sorted()) {
    await writer.append(0, [columns[0], columns[1]]);
    await writer.append(1, [columns[0], columns[2]]);
  }
  return await writer.finish(2);
}

/** One round of the merge as key, count and place, without the new values that are too rare. */
function placeKeys(scope: Scope, [keys, amounts]: readonly Vector[], { minCount, byKey }: Ranking): Vector[] {
  using table = new KeyTable(scope.arena, scope.owner, keys.type);
  const numbers = table.intern(scope, keys as FlatVector);
  const [counts, places] = [0, 1].map(() => allocateFixed<Float64Array>(scope, FLOAT64, table.size));
  counts.values.fill(0);
  places.values.fill(0);
  const added = numbersOf(amounts);
  for (let row = 0; row < numbers.length; row++) {
    if (added[row] < 0) places.values[numbers[row]] = -added[row];
    else counts.values[numbers[row]] += added[row];
  }
  const order = sortOrder(scope, [{ values: table.keys() }]);
  let kept = 0;
  for (const key of order) {
    if (places.values[key] === 0 && counts.values[key] < minCount) continue;
    places.values[key] ||= NEW_PLACES - (byKey ? 0 : counts.values[key]);
    order[kept++] = key;
  }
  return [table.keys(), counts, places].map((column) => concat(scope, [take(scope, column, order.subarray(0, kept))]));
}

async function* firstRows(
  scope: Scope,
  batches: Batches,
  most: number,
  tally: (count: number) => void,
): AsyncGenerator<Batch> {
  let room = most;
  for await (const batch of batches) {
    const rows = Math.min(batch.rows, room);
    const [keys, counts] = batch.columns.map((column) => slice(scope, column, 0, rows));
    for (const count of numbersOf(counts)) tally(count);
    yield { rows, columns: [keys, countsAsIntegers(scope, counts)] };
    scope.reset();
    room -= rows;
    if (room === 0) return;
  }
}

/** Adds counts to a vocabulary. Known values keep their places, and new ones follow by the usual ranking. */
export async function appendVocabulary(
  context: TaskContext,
  workflow: LoadedWorkflow,
  request: KeyedRequest,
  input: Totals & { readonly hasAllCounts: boolean },
  byKey: AsyncGenerator<Batch, void, undefined>,
): Promise<FinishedKeys> {
  const { keyType, result } = request.statistic;
  if (result.kind !== "ranked") throw new Error(`${request.label} is not a vocabulary.`);
  const old = workflow.definition.fitted[request.id] as KeyedState;
  const [knownCounts, knownPlaces] = await knownRuns(context, workflow, request);
  const counts = countLayout(request.statistic);
  const known = input.hasAllCounts ? [knownPlaces] : [knownPlaces, knownCounts];
  const streams = [...known.map((run) => readRun(context, run, counts.types)), byKey];

  using scope = context.arena.open("extending a vocabulary");
  const layout = { types: [keyType, FLOAT64, FLOAT64], keys: [PLACE] };
  await using sorter = new Sorter(context, scope.owner, layout, context.memory.grant("sort"));
  for await (const { columns } of mergeRounds(context.arena, streams, counts, true)) {
    const placed = placeKeys(scope, columns, result);
    if (placed[0].length > 0) await sorter.append(placed);
    scope.reset();
  }
  await removeRuns(context, [knownPlaces]);

  const { valueCount, missingCount } = input;
  let leftOutCount = valueCount;
  const fields = countFields(keyType);
  const kept = firstRows(scope, sorter.sorted(), Math.max(result.limit, old.table!.rows), (count) => {
    leftOutCount -= count;
  });
  const { table, locations } = await writeTable(context, request.name, fields, kept);
  return { locations, state: { valueCount, missingCount, leftOutCount, table } };
}
