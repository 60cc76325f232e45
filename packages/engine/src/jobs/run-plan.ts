// The two ways in which every job drives the scheduler.

import type { Program } from "@millrace/ops";
import { placeTransformedRows } from "../plan/fit-rows.ts";
import { type Pending, planFit, unfittedOf } from "../plan/plan-fit.ts";
import { planTransform, type Target } from "../plan/plan-transform.ts";
import { Scheduler } from "../plan/scheduler.ts";
import type { StageResult } from "../plan/stages/stage-work.ts";
import type { Job } from "../runtime/job.ts";
import { type FittedStatistic, type LoadedWorkflow, withStatistics } from "../runtime/loaded-workflow.ts";
import { folds } from "../runtime/reservations.ts";
import { fingerprint } from "../runtime/version.ts";
import { foldBytes } from "../table/job-size.ts";
import type { StoredTable } from "../table/stored-table.ts";
import type { TableSource } from "../table/table-source.ts";
import { drawsByPlace, skippingFiltered } from "./leading-filters.ts";

/**
 * Computes statistics until none is pending. It plans again after each pass, since what follows may depend on its
 * results: whether a join repeats rows, for one.
 */
export async function runFit<Workflow extends LoadedWorkflow>(
  scheduler: Scheduler,
  start: Workflow,
  pendingOf: (workflow: Workflow, latest: readonly FittedStatistic[]) => Pending = unfittedOf,
): Promise<Workflow> {
  let workflow = start;
  for (let latest: FittedStatistic[] = []; ; ) {
    const [pass] = planFit(pendingOf(workflow, latest), scheduler.finished);
    if (!pass) return workflow;
    latest = await scheduler.runPass(workflow, pass);
    if (latest.length > 0) workflow = withStatistics(workflow, latest);
    await scheduler.job.reserve(folds(foldBytes(workflow)));
  }
}

const isPlainCopy = ({ outputs }: Program): boolean =>
  outputs.every(({ slot }) => slot.node.kind === "source" && slot.rows.origin.kind === "input");

/** The stages that apply a workflow to a source, and their scheduler. The job's report says which rows are out of fold. */
export function scheduleTransform(job: Job, workflow: LoadedWorkflow, input: TableSource, target: Target) {
  const { definition, program } = workflow;
  // Only a plain copy's first rows are sure to come from the input's first rows.
  const wantedRows = "stream" in target && isPlainCopy(program) ? target.stream.wantedRows : undefined;
  const placeRows = async (table: StoredTable) => {
    const { fitRows, report } = await placeTransformedRows(job.store, definition, input, table);
    job.meter.record(report);
    return fitRows;
  };
  const scratchFolder = `${job.scratch.folder}/spill/${fingerprint([definition, "output" in target ? target.output : null])}`;
  const stages = planTransform(program, target, { capacity: job.capacity, scratchFolder }).flatMap(
    (pass) => pass.stages,
  );
  const isDrawn = drawsByPlace("stream" in target ? target.stream : (target.layout ?? {}));
  // `keepRows` counts the rows that skipping would leave out.
  const read = isDrawn || definition.keepRows ? input : skippingFiltered(workflow, input);
  return { scheduler: new Scheduler(job, { input: read, wantedRows, placeRows }), stages };
}

/** Transforms a source into files. Unless they are shuffled or partitioned, they are also a table. */
export async function runTransform(
  job: Job,
  workflow: LoadedWorkflow,
  input: TableSource,
  target: Extract<Target, { output: unknown }>,
): Promise<StageResult> {
  const { scheduler, stages } = scheduleTransform(job, workflow, input, target);
  return (await scheduler.run(workflow, stages)).at(-1)!;
}
