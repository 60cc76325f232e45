import { allocateFixed, type FixedVector, FLOAT64, type FlatVector, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { gather, kernelsOf, take } from "@millrace/kernels";
import { groupBounds, type KeyedRequest, orderOf } from "@millrace/ops";
import { type Partition, partitionRows, readPartition } from "../../exchange/exchange.ts";
import { blockBytesFor, mergeRuns } from "../../exchange/merge.ts";
import { sortedBatches } from "../../exchange/row-buffer.ts";
import { type Batches, type Run, readRuns, runRows } from "../../exchange/runs.ts";
import { Sorter } from "../../exchange/sorter.ts";
import { type RunRows, type SortedRun, sliceRun, writeSortedRuns } from "../../exchange/sparse-index.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { appendVocabulary } from "./append-vocabulary.ts";
import { countLayout, KeyCounts } from "./key-counts.ts";
import { type FinishedKeys, finishOrdered, isByCount, rankLayout, type Totals } from "./keyed-result.ts";

interface StatisticRef {
  readonly workflow: string;
  readonly request: string;
}

async function resolve(context: TaskContext, input: StatisticRef) {
  const workflow = await context.workflow(input.workflow);
  const request = workflow.program.requests.get(input.request) as KeyedRequest;
  const isRanked = request.statistic.result.kind === "ranked";
  const isExtended = isRanked && workflow.definition.fitted[request.id] !== undefined;
  return { workflow, request, isExtended, ranksAfresh: isByCount(request) && !isExtended };
}

/** Keys and their counts, with each key once and in order. They have to be sorted anyway, so nothing is hashed. */
function addedUp(scope: Scope, [given, counts]: readonly Vector[]): Batch {
  const order = orderOf(scope, [{ values: given as FlatVector }]);
  const keys = take(scope, given as FlatVector, order);
  const bounds = groupBounds(scope, [keys]);
  const rows = bounds.length - 1;
  const totals = allocateFixed(scope, FLOAT64, rows);
  const sorted = gather(scope, (counts as FixedVector).values, order);
  kernelsOf(scope).sumCountsByGroup(sorted.byteOffset, bounds.byteOffset, rows, totals.values.byteOffset);
  return { rows, columns: [rows < keys.length ? take(scope, keys, bounds.subarray(0, rows)) : keys, totals] };
}

/** Each key of the partition once, in order, with its partial counts added up. */
async function* mergeCounts(context: TaskContext, { statistic }: KeyedRequest, partition: Partition) {
  const layout = countLayout(statistic);
  function* combine(scope: Scope, columns: readonly Vector[]): Generator<Batch> {
    if (statistic.measures.length === 0) yield addedUp(scope, columns);
    else {
      using counts = new KeyCounts(context.arena, "merging counts", statistic);
      counts.makeRoom(columns[0] as FlatVector, columns[0].length, 0);
      counts.merge(scope, columns);
      yield* sortedBatches(scope, counts.seal(), layout.keys);
    }
    context.advance(columns[0].length);
  }
  yield* readPartition(context, partition, { ...layout, combine }, context.memory.grant("merge"));
}

async function* ranked(context: TaskContext, request: KeyedRequest, byKey: Batches, mostRows: number) {
  await using sorter = new Sorter(context, "ranking", rankLayout(request), context.memory.grant("sort"), mostRows);
  for await (const { columns } of byKey) await sorter.append(columns);
  yield* sorter.sorted();
}

/** One key range of a statistic's counts, with each key once. */
export interface MergedRange {
  readonly run: SortedRun;
  /** If it is ranked: how many keys have each count, by descending count. */
  readonly histogram: readonly (readonly [count: number, keys: number])[];
}

function addToHistogram(scope: Scope, histogram: [number, number][], counts: Vector): void {
  const bounds = groupBounds(scope, [counts as FlatVector]);
  for (let at = 0; at + 1 < bounds.length; at++) {
    const count = (counts as FixedVector<Float64Array>).values[bounds[at]];
    if (histogram.at(-1)?.[0] !== count) histogram.push([count, 0]);
    histogram.at(-1)![1] += bounds[at + 1] - bounds[at];
  }
  scope.reset();
}

interface MergeCountsInput extends StatisticRef {
  readonly partition: Partition;
  /** How many ranges the statistic has. */
  readonly ranges: number;
}

/** Merges one key range of a statistic's partial counts, if it has any. A new vocabulary's are ranked within the range. */
export const mergeCountsTask: TaskType<MergeCountsInput, MergedRange | null> = {
  kind: "merge-counts",
  holders: ["merge", "sort"],
  async run(input, context) {
    const { request, ranksAfresh } = await resolve(context, input);
    using scope = context.arena.open("ranking");
    const byKey = mergeCounts(context, request, input.partition);
    const rows = partitionRows(input.partition);
    const merged = ranksAfresh ? ranked(context, request, byKey, rows) : byKey;
    const histogram: [number, number][] = [];
    let next = await merged.next();
    if (next.done) return null;
    async function* batches(): AsyncGenerator<Batch> {
      for (; !next.done; next = await merged.next()) {
        if (ranksAfresh) addToHistogram(scope, histogram, next.value.columns[1]);
        yield next.value;
      }
    }
    const layout = ranksAfresh ? rankLayout(request) : countLayout(request.statistic);
    const blockBytes = blockBytesFor(context.memory.offer("merge"), input.ranges);
    const [run] = await writeSortedRuns(context, [{ layout, rows, batches: batches(), blockBytes }]);
    context.keep(run.object);
    return { run, histogram };
  },
};

/** Its totals include those of the statistic's starting state. */
export interface FinishInput extends StatisticRef, Totals {
  /** All the partial counts, or rows of the merged ranges that make up some whole parts of the table. */
  readonly counts: { readonly partition: Partition } | { readonly ranges: readonly RunRows[] };
  /** For a vocabulary that is extended: whether the counts include the earlier ones. */
  readonly hasAllCounts: boolean;
}

/** Makes a keyed statistic's result. */
export const finishTask: TaskType<FinishInput, FinishedKeys> = {
  kind: "finish",
  holders: ["merge", "sort"],
  async run(input, context) {
    const { counts } = input;
    const { workflow, request, isExtended, ranksAfresh } = await resolve(context, input);
    const layout = ranksAfresh ? rankLayout(request) : countLayout(request.statistic);
    const runs: Run[] = [];
    for (const rows of "ranges" in counts ? counts.ranges : []) runs.push(await sliceRun(context, rows, layout));
    if (ranksAfresh && "ranges" in counts)
      return finishOrdered(context, request, input, mergeRuns(context, runs, layout, context.memory.reserve("merge")));
    const byKey =
      "ranges" in counts ? readRuns(context, runs, layout.types) : mergeCounts(context, request, counts.partition);
    if (isExtended) return appendVocabulary(context, workflow, request, input, byKey);
    const mostRows = runRows("ranges" in counts ? runs : counts.partition.runs);
    return finishOrdered(context, request, input, ranksAfresh ? ranked(context, request, byKey, mostRows) : byKey);
  },
};
