import { clamp, type FixedVector, type FlatVector, KiB, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { totalsByKey } from "@millrace/kernels";
import { groupBounds, type KeyedRequest } from "@millrace/ops";
import { type Partition, partitionRows, readPartition } from "../../exchange/exchange.ts";
import { blockBytesFor, fanIn, mergeRuns } from "../../exchange/merge.ts";
import { sortedBatches } from "../../exchange/row-buffer.ts";
import { type Batches, type Run, readRuns, runRows } from "../../exchange/runs.ts";
import { Sorter } from "../../exchange/sorter.ts";
import { type RunRows, type SortedRun, sliceRun, writeSortedRuns } from "../../exchange/sparse-index.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { appendVocabulary } from "./append-vocabulary.ts";
import { countLayout, KeyCounts } from "./key-counts.ts";
import { countsOf, type FinishedKeys, finishOrdered, isByCount, rankLayout, type Totals } from "./keyed-result.ts";
import { countsAround, type ListedValues, ranksOf } from "./listed-values.ts";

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

/** Each key of the partition once, in order, with its partial counts added up. */
async function* mergeCounts(context: TaskContext, { statistic }: KeyedRequest, partition: Partition) {
  const layout = countLayout(statistic);
  function* combine(scope: Scope, columns: readonly Vector[]): Generator<Batch> {
    if (statistic.measures.length === 0) {
      // The keys have to be sorted anyway, so nothing is hashed.
      const totals = totalsByKey(scope, columns[0] as FlatVector, countsOf(columns));
      yield { rows: totals[0].length, columns: totals };
    } else {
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

/** Ranking this many keys stays in memory that the thread has already touched, and mostly in the processor's cache. */
const QUICK_RANKED_ROWS = 512 * KiB;

/** Cuts batches into groups of at least this many rows. Each group must be read to its end before the next. */
async function* inGroupsOf(batches: AsyncGenerator<Batch, void>, leastRows: number): AsyncGenerator<Batches> {
  let next = await batches.next();
  async function* group(): AsyncGenerator<Batch> {
    for (let rows = 0; !next.done && rows < leastRows; next = await batches.next()) {
      rows += next.value.rows;
      yield next.value;
    }
  }
  while (!next.done) yield group();
}

async function* noting(scope: Scope, histogram: [number, number][], batches: AsyncIterable<Batch>) {
  for await (const batch of batches) {
    addToHistogram(scope, histogram, batch.columns[1]);
    yield batch;
  }
}

/**
 * Merges one key range of a statistic's partial counts. A new vocabulary's are then ranked, in as many smaller ranges
 * as can later be merged at once.
 */
export const mergeCountsTask: TaskType<MergeCountsInput, MergedRange[]> = {
  kind: "merge-counts",
  holders: ["merge", "sort"],
  async run(input, context) {
    const { request, ranksAfresh } = await resolve(context, input);
    using scope = context.arena.open("ranking");
    const mergeBytes = context.memory.offer("merge");
    const allRows = Math.ceil(partitionRows(input.partition));
    const mostRuns = ranksAfresh ? Math.floor(fanIn(mergeBytes / 2, context.tuning) / input.ranges) : 1;
    const runs = clamp(Math.floor(allRows / (context.tuning.taskRows ?? QUICK_RANKED_ROWS)), 1, Math.max(1, mostRuns));
    const rows = Math.ceil(allRows / runs);
    const layout = ranksAfresh ? rankLayout(request) : countLayout(request.statistic);
    const blockBytes = blockBytesFor(mergeBytes, input.ranges * runs);
    const byKey = mergeCounts(context, request, input.partition);
    const merged: MergedRange[] = [];
    for await (const group of inGroupsOf(byKey, runs > 1 ? rows : Number.POSITIVE_INFINITY)) {
      const histogram: [number, number][] = [];
      const batches = ranksAfresh ? noting(scope, histogram, ranked(context, request, group, rows)) : group;
      const [run] = await writeSortedRuns(context, [{ layout, rows, batches, blockBytes }]);
      context.keep(run.object);
      merged.push({ run, histogram });
    }
    return merged;
  },
};

/** Its totals include those of the statistic's starting state. */
export interface FinishInput extends StatisticRef, Totals {
  /** All the partial counts, or rows of the merged ranges that make up some whole parts of the table. */
  readonly counts: { readonly partition: Partition } | { readonly ranges: readonly RunRows[] };
  /** Values that come besides the partition's. */
  readonly lists: readonly ListedValues[];
  /** For a vocabulary that is extended: whether the counts include the earlier ones. */
  readonly hasAllCounts: boolean;
}

/** Makes a keyed statistic's result. */
export const finishTask: TaskType<FinishInput, FinishedKeys> = {
  kind: "finish",
  holders: ["merge", "sort"],
  async run(input, context) {
    const { counts, lists } = input;
    const { workflow, request, isExtended, ranksAfresh } = await resolve(context, input);
    if (lists.length > 0) {
      if ("ranges" in counts) throw new Error("Listed values cannot be merged in ranges.");
      const ranks = ranksOf(request.statistic, input.valueCount)!;
      const around = countsAround(context, request, ranks, lists, counts.partition.runs);
      return finishOrdered(context, request, input, around);
    }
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
