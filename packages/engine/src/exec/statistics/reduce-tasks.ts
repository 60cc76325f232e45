import type { FlatVector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import type { KeyedRequest } from "@millrace/ops";
import { mergeRounds } from "../../exchange/merge.ts";
import { sortedBatches } from "../../exchange/row-buffer.ts";
import { type Run, writeRun } from "../../exchange/runs.ts";
import type { TaskContext, TaskType } from "../../runtime/task.ts";
import type { KeyedPartial } from "./key-counter.ts";
import { countLayout, KeyCounts } from "./key-counts.ts";
import { type FinishedKeys, finishMerged } from "./keyed-result.ts";

interface ReduceInput {
  readonly workflow: string;
  readonly request: string;
  /** No more than one merge can take. */
  readonly runs: readonly Run[];
}

async function requestOf(input: ReduceInput, context: TaskContext): Promise<KeyedRequest> {
  context.tables.clear();
  return (await context.workflow(input.workflow)).program.requests.get(input.request) as KeyedRequest;
}

/** Each key once, in order, with its partial counts added up. */
async function* mergeCounts(
  context: TaskContext,
  { statistic }: KeyedRequest,
  runs: readonly Run[],
): AsyncGenerator<Batch> {
  const layout = countLayout(statistic);
  using scope = context.arena.open("merging counts");
  for await (const { rows, columns } of mergeRounds(context, runs, layout)) {
    using counts = new KeyCounts(context.arena, scope.owner, statistic);
    counts.makeRoom(columns[0] as FlatVector, rows, 0);
    counts.merge(scope, columns);
    yield* sortedBatches(scope, counts.seal(), layout.keys);
    scope.reset();
    context.advance(rows);
  }
}

/** Merges runs of partial counts into one. */
export const combineTask: TaskType<ReduceInput, Run> = {
  kind: "combine",
  async run(input, context) {
    const run = await writeRun(context, mergeCounts(context, await requestOf(input, context), input.runs));
    context.keep(run.object);
    return run;
  },
};

/** Merges the last runs of a keyed statistic into its result. */
export const finishTask: TaskType<ReduceInput & KeyedPartial, FinishedKeys> = {
  kind: "finish",
  async run(input, context) {
    const request = await requestOf(input, context);
    return finishMerged(context, request, input, mergeCounts(context, request, input.runs));
  },
};
