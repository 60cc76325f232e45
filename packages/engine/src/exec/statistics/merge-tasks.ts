import { allocateFixed, type FixedVector, FLOAT64, type FlatVector, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { gather, kernelsOf, take } from "@millrace/kernels";
import { groupBounds, type KeyedRequest, orderOf } from "@millrace/ops";
import { type Partition, readPartition } from "../../exchange/exchange.ts";
import { blockBytesFor, mergeRuns } from "../../exchange/merge.ts";
import { sortedBatches } from "../../exchange/row-buffer.ts";
import { type Batches, type Run, readRuns, writeRun } from "../../exchange/runs.ts";
import { Sorter } from "../../exchange/sorter.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { appendVocabulary } from "./append-vocabulary.ts";
import { countLayout, countTypes, KeyCounts } from "./key-counts.ts";
import { type FinishedKeys, finishOrdered, rankLayout, type Totals } from "./keyed-result.ts";

interface StatisticRef {
  readonly workflow: string;
  readonly request: string;
}

async function resolve(context: TaskContext, input: StatisticRef) {
  const workflow = await context.workflow(input.workflow);
  const request = workflow.program.requests.get(input.request) as KeyedRequest;
  const isRanked = request.statistic.result.kind === "ranked";
  const isExtended = isRanked && workflow.definition.fitted[request.id] !== undefined;
  return { workflow, request, isExtended, ranksAfresh: isRanked && !isExtended };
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

async function* ranked(context: TaskContext, request: KeyedRequest, byKey: Batches): AsyncGenerator<Batch> {
  await using sorter = new Sorter(context, "ranking", rankLayout(request), context.memory.grant("sort"));
  for await (const { columns } of byKey) await sorter.append(columns);
  yield* sorter.sorted();
}

/** Merges one key range of a statistic's partial counts. A new vocabulary's are then ranked within the range. */
export const mergeCountsTask: TaskType<StatisticRef & { readonly partition: Partition; readonly ranges: number }, Run> =
  {
    kind: "merge-counts",
    holders: ["merge", "sort"],
    async run(input, context) {
      const { request, ranksAfresh } = await resolve(context, input);
      const byKey = mergeCounts(context, request, input.partition);
      const blockBytes = blockBytesFor(context.memory.offer("merge"), input.ranges);
      const run = await writeRun(context, ranksAfresh ? ranked(context, request, byKey) : byKey, blockBytes);
      context.keep(run.object);
      return run;
    },
  };

/** Its totals include those of the statistic's starting state. */
export interface FinishInput extends StatisticRef, Totals {
  /** All the partial counts, or what `mergeCountsTask` made of each range of them. */
  readonly counts: { readonly partition: Partition } | { readonly ranges: readonly Run[] };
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
    if (ranksAfresh && "ranges" in counts) {
      const byRank = mergeRuns(context, counts.ranges, rankLayout(request), context.memory.reserve("merge"));
      return finishOrdered(context, request, input, byRank);
    }
    const byKey =
      "ranges" in counts
        ? readRuns(context, counts.ranges, countTypes(request.statistic))
        : mergeCounts(context, request, counts.partition);
    if (isExtended) return appendVocabulary(context, workflow, request, input, byKey);
    return finishOrdered(context, request, input, ranksAfresh ? ranked(context, request, byKey) : byKey);
  },
};
