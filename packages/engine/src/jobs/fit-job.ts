import { throwIfAborted } from "@millrace/core";
import { readJson, writeJson } from "@millrace/storage";
import type { InputProfile, ProfileDetail } from "../exec/profile/column-profile.ts";
import { recordInputs } from "../plan/fit-rows.ts";
import { unfittedOf } from "../plan/plan-fit.ts";
import { Scheduler, type SideSources } from "../plan/scheduler.ts";
import { type ProfileRequest, profileRequest } from "../plan/stages/profile-request.ts";
import { profileThatFits } from "../plan/stages/profiling.ts";
import { Job, type JobOptions, type Runtime } from "../runtime/job.ts";
import { type LoadedWorkflow, loadWorkflow, redefine, type StoredWorkflow } from "../runtime/loaded-workflow.ts";
import { type Report, reusedReport } from "../runtime/report.ts";
import type { Scratch } from "../runtime/scratch.ts";
import { fingerprint } from "../runtime/version.ts";
import { sizeOf } from "../table/job-size.ts";
import type { OutputWay } from "../table/largest-rows.ts";
import { withSample } from "../table/row-samples.ts";
import { tableRows } from "../table/stored-table.ts";
import { knownRows, type TableSource } from "../table/table-source.ts";
import { skippedNothing, skippingFiltered } from "./leading-filters.ts";
import { fitInputsOf } from "./new-files.ts";
import { runFit } from "./run-plan.ts";
import { extendLineage } from "./saved/lineage.ts";
import type { FittedWorkflow } from "./saved/saved-workflow.ts";
import { startWorkflow, type Unfitted } from "./start-workflow.ts";
import { importVocabularies, suppliedVocabularies } from "./supplied-vocabularies.ts";

export interface FitOptions extends JobOptions {
  /** How much to note of the input's columns, for reports to compare later data with. By default, `"standard"`. */
  readonly profile?: ProfileDetail;
}

export interface FitResult {
  readonly workflow: FittedWorkflow;
  readonly report: Report;
  /** Holds the workflow's tables. Remove it when they are no longer needed. */
  readonly scratch: Scratch;
}

interface FinishedFit extends StoredWorkflow {
  readonly rows: number;
  readonly profile?: InputProfile;
  readonly tasks: number;
  /** Changes with the vocabularies that are given as files. */
  readonly startedFrom: string;
}

/** A finished fit is recorded, so that a rerun of a command that was killed after it starts from there. */
async function fitOnce(
  job: Job,
  start: LoadedWorkflow,
  input: TableSource,
  sides: SideSources,
  wanted: ProfileRequest | undefined,
): Promise<{ workflow: LoadedWorkflow; rows: number; profile?: InputProfile }> {
  const { store, scratch } = job;
  const files = suppliedVocabularies(start.program);
  const supplied = Object.keys(files).length > 0 ? await importVocabularies(job, start, files) : start;
  const startedFrom = fingerprint(supplied.definition);
  const uri = `${scratch.folder}/shared/fit.json`;
  const earlier = scratch.isResumed ? await readJson<FinishedFit>(store, uri).catch(() => undefined) : undefined;
  const objects = await Promise.all(
    Object.values(earlier?.tables ?? {}).map(async (table) => (await store.stat(table.uri))?.version === table.version),
  );
  if (earlier?.startedFrom === startedFrom && objects.every(Boolean)) {
    job.meter.record(reusedReport(earlier.tasks - job.meter.report(0, []).tasks.total));
    return {
      workflow: loadWorkflow({ definition: earlier.definition, tables: earlier.tables }, start.registry),
      rows: earlier.rows,
      profile: earlier.profile,
    };
  }
  const skipping = skippingFiltered(supplied, input);
  const scheduler = new Scheduler(job, { input: skipping, sides });
  const counted = await runFit(scheduler, supplied, (current) => ({
    ...unfittedOf(current),
    profile: skippedNothing(input, skipping, scheduler.inputTable) ? wanted : undefined,
  }));
  const { inputTable: table, profile } = scheduler;
  const workflow = counted.program.usesPositions
    ? redefine(counted, {
        fitted: { ...recordInputs(input, await withSample(store, input, table)), ...counted.definition.fitted },
      })
    : counted;
  const rows = knownRows(input) ?? tableRows(table);
  const finished: FinishedFit = {
    definition: workflow.definition,
    tables: workflow.tables,
    rows,
    profile,
    startedFrom,
    tasks: job.meter.report(0, []).tasks.total,
  };
  await writeJson(store, uri, finished);
  await store.removeFolder(`${scratch.folder}/spill`);
  return { workflow, rows, profile };
}

/** `outputWay` is that of a transform which follows, so that a refusal can name a limit for both. */
export async function fitWorkflow(
  runtime: Runtime,
  unfitted: Unfitted,
  given: TableSource,
  { profile: detail = "standard", ...options }: FitOptions,
  outputWay?: OutputWay,
): Promise<FitResult> {
  const { start, input, sides, warnings } = await startWorkflow(runtime, unfitted, given);
  const identity = [
    "fit",
    start.definition,
    input.identity,
    detail,
    ...[...sides.values()].map((side) => side.identity),
  ];
  const request = profileRequest(start.program, detail);
  const size = sizeOf(input, start, [runtime.settings.scratch, ...sides.keys()], outputWay);
  const wanted = profileThatFits(start.program, request, runtime.settings.memoryBytes, size.reservations);
  return Job.run(
    runtime,
    identity,
    { ...size, reservations: wanted.reservations, isFit: true, isFollowed: outputWay !== undefined },
    options,
    async (job) => {
      const { workflow, rows, profile } = await job.repairing(() => fitOnce(job, start, input, sides, wanted.request));
      throwIfAborted(job.signal);
      const report = job.meter.report(rows, [
        ...input.warnings,
        ...warnings,
        ...wanted.warnings,
        ...workflow.program.warnings,
      ]);
      return {
        workflow: { ...extendLineage(workflow), fit: { rows, inputs: fitInputsOf(input), profile } },
        report,
        scratch: job.holdScratch(),
      };
    },
  );
}
