import { sumOf } from "@millrace/core";
import type { FittedState, KeyedRequest, Request } from "@millrace/ops";
import type { ObjectInfo } from "@millrace/storage";
import { fanIn } from "../exchange/merge.ts";
import type { Run } from "../exchange/runs.ts";
import { rowsOf, type StoredTable, stretchesOf } from "../input/table.ts";
import type { Job } from "../job/job.ts";
import { type LoadedWorkflow, loadWorkflow, type StoredWorkflow } from "../tasks/workflow-cache.ts";
import type { KeyedPartial } from "./key-counter.ts";
import { planPass, type ScanPlan } from "./plan-pass.ts";
import { combineTask, finishTask } from "./reduce-tasks.ts";
import { type Partial, scanTask } from "./scan-task.ts";

interface Result {
  readonly id: string;
  readonly state: FittedState;
  readonly object?: ObjectInfo;
}

const runRows = (runs: readonly Run[]) => sumOf(runs, ({ rows }) => rows);

/** Merges in a tree of tasks, so that none has more runs open than its memory allows. */
async function reduceKeys(
  job: Job,
  workflow: string,
  { id: request }: KeyedRequest,
  partials: readonly KeyedPartial[],
): Promise<Result> {
  const most = fanIn(job.capacity.arenaBytes, job.capacity.tuning);
  let runs = partials.flatMap((partial) => partial.runs);
  while (runs.length > most) {
    const sets = stretchesOf(runs, () => 1, Math.ceil(runs.length / Math.ceil(runs.length / most)));
    runs = await job.all(
      sets.map(async (set) =>
        set.length > 1 ? job.run(combineTask, { workflow, request, runs: set }, runRows(set)) : set[0],
      ),
    );
  }
  const totals = {
    valueCount: sumOf(partials, (partial) => partial.valueCount),
    missingCount: sumOf(partials, (partial) => partial.missingCount),
  };
  return { id: request, ...(await job.run(finishTask, { workflow, request, runs, ...totals }, runRows(runs))) };
}

async function reduce(job: Job, workflow: string, request: Request, partials: readonly Partial[]): Promise<Result> {
  const { id } = request;
  if ("finished" in partials[0]) return { id, ...partials[0].finished };
  if (request.kind === "keyed")
    return reduceKeys(
      job,
      workflow,
      request,
      partials.flatMap((partial) => ("counted" in partial ? partial.counted : [])),
    );
  const { statistic } = request;
  const states = partials.flatMap((partial) => ("summary" in partial ? [statistic.load(partial.summary)] : []));
  return { id, state: { summary: statistic.save(states.reduce((left, right) => statistic.merge(left, right))) } };
}

async function runScans(job: Job, workflow: string, { requests, tasks }: ScanPlan): Promise<Result[]> {
  const shared = { workflow, requests: requests.map(({ id }) => id), complete: tasks.length === 1 };
  const outputs = await job.all(
    tasks.map((slices) => job.run(scanTask, { ...shared, slices }, rowsOf(slices) * requests.length)),
  );
  return job.all(
    requests.map((request, at) =>
      reduce(
        job,
        workflow,
        request,
        outputs.map((partials) => partials[at]),
      ),
    ),
  );
}

/** The requests that the given one of the remaining passes computes. */
export const requestsOfPass = ({ program }: LoadedWorkflow, pass: number): Request[] =>
  [...program.requests.values()].filter((request) => request.pass === pass);

/** Computes every statistic that the workflow still lacks, in as few passes over the table as its graph allows. */
export async function fitStatistics(job: Job, start: LoadedWorkflow, table: StoredTable): Promise<LoadedWorkflow> {
  let workflow = start;
  for (let pass = 1; ; pass++) {
    const requests = requestsOfPass(workflow, 1);
    if (requests.length === 0) return workflow;
    job.beginStage(pass === 1 ? "fit" : `fit, pass ${pass}`, table);
    const uri = await job.share(workflow);
    const plans = planPass(requests, table, job.capacity);
    const byId = new Map(
      (await job.all(plans.map((plan) => runScans(job, uri, plan)))).flat().map((result) => [result.id, result]),
    );
    const results = requests.map(({ id }) => byId.get(id)!);
    const tables = results.flatMap(({ state, object }) =>
      object && "table" in state ? [[state.table!.file, object] as const] : [],
    );
    const next: StoredWorkflow = {
      definition: {
        ...workflow.definition,
        fitted: { ...workflow.definition.fitted, ...Object.fromEntries(results.map(({ id, state }) => [id, state])) },
      },
      tables: { ...workflow.tables, ...Object.fromEntries(tables) },
    };
    workflow = await loadWorkflow(next, workflow.registry);
  }
}
