import { sumOf } from "@millrace/core";
import type { KeyedRequest, KeyedState, Request, SummaryState } from "@millrace/ops";
import { fanIn } from "../exchange/merge.ts";
import type { Run } from "../exchange/runs.ts";
import { appendVocabularyTask } from "../exec/statistics/append-vocabulary.ts";
import { finishTask } from "../exec/statistics/reduce-tasks.ts";
import { reopenTableTask } from "../exec/statistics/saved-counts.ts";
import { type Partial, scanTask } from "../exec/statistics/scan-task.ts";
import { allCountsOf } from "../jobs/plan-update.ts";
import type { Job } from "../runtime/job.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import { rowsOf, type StoredTable } from "../table/stored-table.ts";
import { combineRuns } from "./fit.ts";
import { planPass } from "./plan-pass.ts";
import type { Merged } from "./with-statistics.ts";

/** Each request's partial results over the new rows. */
async function scan(job: Job, workflow: string, requests: readonly Request[], table: StoredTable) {
  const partials = new Map<Request, Partial[]>();
  await job.all(
    planPass(requests, table, job.capacity).map(async (plan) => {
      const shared = { workflow, requests: plan.requests.map(({ id }) => id), complete: false };
      const outputs = await job.all(
        plan.tasks.map((slices) => job.run(scanTask, { ...shared, slices }, rowsOf(slices) * plan.requests.length)),
      );
      for (const [at, request] of plan.requests.entries())
        partials.set(
          request,
          outputs.map((output) => output[at]),
        );
    }),
  );
  return partials;
}

/** Adds the rows of `table` to statistics that are fitted, none of which may depend on another. */
export async function mergeStatistics(
  job: Job,
  loaded: LoadedWorkflow,
  requests: readonly Request[],
  table: StoredTable,
): Promise<Merged[]> {
  const workflow = await job.share(loaded);
  const { fitted } = loaded.definition;
  const partials = await scan(job, workflow, requests, table);
  const counted = (request: Request) =>
    partials.get(request)!.flatMap((part) => ("counted" in part ? part.counted : []));
  const reopened = new Map<string, Promise<Run>>();
  const saved = ({ id }: Request): Promise<Run> => {
    const { rows } = (fitted[id] as KeyedState).table!;
    if (!reopened.has(id)) reopened.set(id, job.run(reopenTableTask, { workflow, request: id }, rows));
    return reopened.get(id)!;
  };

  async function mergeKeys(request: KeyedRequest): Promise<Merged> {
    const isVocabulary = request.statistic.result.kind === "ranked";
    // A vocabulary is not in key order, so its own entries join the merge later.
    const earlier = isVocabulary ? allCountsOf(request, requests) : request;
    const added = counted(request);
    const old = fitted[request.id] as KeyedState;
    const all = [...(earlier ? [await saved(earlier)] : []), ...added.flatMap((partial) => partial.runs)];
    const most = Math.max(2, fanIn(job.capacity.arenaBytes, job.capacity.tuning) - (isVocabulary ? 2 : 0));
    const runs = await combineRuns(job, workflow, request.id, all, most);
    const total = (key: "valueCount" | "missingCount") => sumOf([old, ...added], (partial) => partial[key]);
    const input = {
      workflow,
      request: request.id,
      runs,
      valueCount: total("valueCount"),
      missingCount: total("missingCount"),
    };
    const weight = sumOf(runs, ({ rows }) => rows);
    const finished = isVocabulary
      ? job.run(appendVocabularyTask, { ...input, hasAllCounts: earlier !== undefined }, weight)
      : job.run(finishTask, input, weight);
    return { id: request.id, ...(await finished) };
  }

  async function merge(request: Request): Promise<Merged> {
    if (request.kind === "keyed") return mergeKeys(request);
    const { id, statistic } = request;
    const states = [fitted[id] as SummaryState, ...partials.get(request)!].flatMap((part) =>
      "summary" in part ? [statistic.load(part.summary)] : [],
    );
    return { id, state: { summary: statistic.save(states.reduce((left, right) => statistic.merge(left, right))) } };
  }

  return job.all(requests.map(merge));
}
