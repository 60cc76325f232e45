import { sumOf } from "@millrace/core";
import type { KeyedRequest, Request } from "@millrace/ops";
import { fanIn } from "../exchange/merge.ts";
import type { Run } from "../exchange/runs.ts";
import type { KeyedPartial } from "../exec/statistics/key-counter.ts";
import { combineTask, finishTask } from "../exec/statistics/reduce-tasks.ts";
import { type Partial, scanTask } from "../exec/statistics/scan-task.ts";
import { type StoreInput, storeTask } from "../exec/statistics/store-task.ts";
import type { SideInputs } from "../jobs/side-tables.ts";
import type { Job } from "../runtime/job.ts";
import { type LoadedWorkflow, redefine } from "../runtime/loaded-workflow.ts";
import { rowsOf, slicesOf, stretchesOf } from "../table/stored-table.ts";
import { recordInputs, type TracedTable } from "./fit-rows.ts";
import { planPass, type ScanPlan } from "./plan-pass.ts";
import { Stages } from "./stages.ts";
import { type Merged, withStatistics } from "./with-statistics.ts";

const runRows = (runs: readonly Run[]) => sumOf(runs, ({ rows }) => rows);

/** Merges runs of partial counts down to `most`, in a tree of tasks, so that none has more open than its memory allows. */
export async function combineRuns(
  job: Job,
  workflow: string,
  request: string,
  given: readonly Run[],
  most: number,
): Promise<readonly Run[]> {
  const width = fanIn(job.capacity.arenaBytes, job.capacity.tuning, given);
  let runs = given;
  while (runs.length > Math.min(most, width)) {
    const sets = stretchesOf(runs, () => 1, Math.ceil(runs.length / Math.ceil(runs.length / width)));
    runs = await job.all(
      sets.map(async (set) =>
        set.length > 1 ? job.run(combineTask, { workflow, request, runs: set }, runRows(set)) : set[0],
      ),
    );
  }
  return runs;
}

async function reduceKeys(
  job: Job,
  workflow: string,
  { id: request }: KeyedRequest,
  partials: readonly KeyedPartial[],
): Promise<Merged> {
  const most = fanIn(job.capacity.arenaBytes, job.capacity.tuning);
  const runs = await combineRuns(
    job,
    workflow,
    request,
    partials.flatMap((partial) => partial.runs),
    most,
  );
  const totals = {
    valueCount: sumOf(partials, (partial) => partial.valueCount),
    missingCount: sumOf(partials, (partial) => partial.missingCount),
  };
  return { id: request, ...(await job.run(finishTask, { workflow, request, runs, ...totals }, runRows(runs))) };
}

async function reduce(job: Job, workflow: string, request: Request, partials: readonly Partial[]): Promise<Merged> {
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

async function runScans(job: Job, workflow: string, { requests, tasks }: ScanPlan): Promise<Merged[]> {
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
const requestsOfPass = ({ program }: LoadedWorkflow, pass: number): Request[] =>
  [...program.requests.values()].filter((request) => request.pass === pass);

/** Makes each operator's next table of side rows or given entries. */
async function runStores(job: Job, stages: Stages, workflow: LoadedWorkflow): Promise<Merged[]> {
  const stores = [...workflow.program.stores.values()].filter(
    ({ path, vocabulary }, at, all) => vocabulary || all[at - 1]?.path !== path,
  );
  const inputs: StoreInput[] = [];
  for (const { id, columns } of stores) {
    const scan =
      columns.length > 0
        ? await stages.scanFor(
            workflow,
            columns.map(({ slot }) => slot),
          )
        : undefined;
    inputs.push({
      store: id,
      workflow: await job.share(scan?.workflow ?? workflow),
      slices: scan ? slicesOf(scan.table) : [],
    });
  }
  job.beginStage("side tables");
  return job.all(
    inputs.map(async (input) => ({ id: input.store, ...(await job.run(storeTask, input, rowsOf(input.slices))) })),
  );
}

/** One pass. Requests that read different stages each have a scan of their own. */
async function runPass(job: Job, stages: Stages, workflow: LoadedWorkflow, name: string): Promise<Merged[]> {
  const all = requestsOfPass(workflow, 1);
  const byId = new Map<string, Merged>();
  for (const origin of new Set(all.map(({ inputs }) => inputs[0].rows.origin))) {
    const requests = all.filter(({ inputs }) => inputs[0].rows.origin === origin);
    const scan = await stages.scanFor(
      workflow,
      requests.flatMap(({ inputs }) => inputs),
    );
    job.beginStage(name, scan.table);
    const uri = await job.share(scan.workflow);
    const results = await job.all(planPass(requests, scan.table, job.capacity).map((plan) => runScans(job, uri, plan)));
    for (const result of results.flat()) byId.set(result.id, result);
  }
  return all.map(({ id }) => byId.get(id)!);
}

/** Computes every statistic that the workflow still lacks, in as few passes over the table as its graph allows. */
export async function fitStatistics(
  job: Job,
  start: LoadedWorkflow,
  table: TracedTable,
  sides?: SideInputs,
): Promise<LoadedWorkflow> {
  const stages = new Stages(job, table, { sides });
  let workflow = start;
  for (let pass = 1; ; pass++) {
    while (workflow.program.stores.size > 0)
      workflow = withStatistics(workflow, await runStores(job, stages, workflow));
    if (requestsOfPass(workflow, 1).length === 0) break;
    workflow = withStatistics(workflow, await runPass(job, stages, workflow, pass === 1 ? "fit" : `fit, pass ${pass}`));
  }
  if (!workflow.program.usesPositions) return workflow;
  return redefine(workflow, { fitted: { ...recordInputs(table), ...workflow.definition.fitted } });
}
