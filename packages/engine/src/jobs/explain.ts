import { type Schema, sumOf } from "@millrace/core";
import type { WorkflowSpec } from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";
import { describeStages, type PlannedStage, type PlannedStep } from "../plan/describe-plan.ts";
import { estimateNeeds } from "../plan/estimates.ts";
import { planFit, planImport, unfittedOf } from "../plan/plan-fit.ts";
import { planTransform } from "../plan/plan-transform.ts";
import { checkLayout, type Layout, splitNames } from "../plan/stages/layout.ts";
import { type ProfileRequest, profileRequest } from "../plan/stages/profile-request.ts";
import { profileThatFits } from "../plan/stages/profiling.ts";
import type { Pass } from "../plan/stages/stage.ts";
import type { Runtime } from "../runtime/job.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import { MemoryBudget } from "../runtime/memory-budget.ts";
import type { Capacity } from "../runtime/task.ts";
import { sizeOf } from "../table/job-size.ts";
import { inputBytes, knownRows, type Pruning, type TableSource } from "../table/table-source.ts";
import { bindInput, readFor } from "./bind-input.ts";
import { pruningOf } from "./chosen-rows.ts";
import { drawsByPlace, skippedNothing, skippingFiltered } from "./leading-filters.ts";
import { startWorkflow, type Unfitted } from "./start-workflow.ts";
import { suppliedVocabularies } from "./supplied-vocabularies.ts";
import { planPart } from "./write-parts.ts";

export interface PlannedPass {
  readonly name: string;
  /** Not counting sorts and merges, whose number depends on the data. Absent for input that is converted first. */
  readonly tasks?: number;
  readonly steps: readonly PlannedStep[];
}

/** What a job would do. Memory and scratch are estimates from metadata; the limit holds whatever the data is. */
export interface Plan {
  readonly input: { readonly files: number; readonly bytes: number; readonly rows?: number };
  /** The files and row groups that are not read, since a condition or a Filter at the start rules them out. */
  readonly skipped?: { readonly files: number; readonly rowGroups: number };
  /** For a split of the input: the same for each part. The stages of the transform then run once for each. */
  readonly parts?: readonly { readonly name: string; readonly skipped?: Plan["skipped"] }[];
  readonly spec: WorkflowSpec;
  readonly stages: readonly PlannedStage[];
  /** The same stages, summed up by pass. */
  readonly passes: readonly PlannedPass[];
  readonly outputSchema: Schema;
  readonly threads: number;
  readonly memoryLimitBytes: number;
  readonly expectedPeakMemoryBytes: number;
  readonly expectedScratchBytes: number;
  readonly warnings: readonly string[];
}

/** A workflow as it stands. A fitted one is only applied; any other is fitted first. */
export interface Explained extends Unfitted {
  readonly fitted?: LoadedWorkflow;
}

function passesOf(stages: readonly PlannedStage[]): PlannedPass[] {
  const working = stages.filter(({ tasks }) => tasks?.length !== 0);
  return [...new Set(working.map(({ pass }) => pass))].map((name) => {
    const own = working.filter(({ pass }) => pass === name);
    const counts = own.flatMap(({ tasks }) => tasks?.length ?? []);
    return {
      name,
      tasks: counts.length > 0 ? sumOf(counts, Number) : undefined,
      steps: own.flatMap(({ steps }) => steps),
    };
  });
}

/** The passes of a fit, if one is needed, and then those of a transform into files, which is a job of its own. */
function planRun(workflow: LoadedWorkflow, layout: Layout, capacity: Capacity, profile?: ProfileRequest): Pass[] {
  const { program } = workflow;
  const supplied = suppliedVocabularies(program);
  const pending = unfittedOf(workflow);
  const requests = pending.requests.filter(({ id }) => !Object.hasOwn(supplied, id));
  const fit = [...planImport(supplied), ...planFit({ ...pending, requests, profile }, [])];
  const sources = fit.flatMap(({ stages }) => stages.filter(({ kind }) => kind === "source"));
  const target = { output: { folder: "", compression: "snappy" }, layout } as const;
  return [...fit, ...planTransform(program, target, { capacity, scratchFolder: "" }, sources)];
}

const skippedBy = ({ skippedFiles, skippedRowGroups }: Pruning) => ({
  files: skippedFiles,
  rowGroups: skippedRowGroups,
});

async function describeParts(
  store: ObjectStore,
  workflow: LoadedWorkflow,
  input: TableSource,
  { inputSplit }: Layout,
): Promise<Plan["parts"]> {
  if (!inputSplit) return undefined;
  const parts = [];
  for (const [at, name] of splitNames({ inputSplit }).entries()) {
    const pruning = await planPart(workflow, input, inputSplit, at).input.chosen?.prune(store);
    parts.push({ name, skipped: pruning && skippedBy(pruning) });
  }
  return parts;
}

/** Plans a job from metadata alone. It raises every error that planning the real job would. */
export async function explainWorkflow(
  runtime: Runtime,
  { fitted, ...unfitted }: Explained,
  given: TableSource,
  layout: Layout = {},
): Promise<Plan> {
  const { settings, store } = runtime;
  const read = fitted && readFor(fitted, given);
  const {
    start: workflow,
    input,
    sides,
  } = read
    ? { start: bindInput(fitted, read), input: read, sides: new Map() }
    : await startWorkflow(runtime, unfitted, given);
  const { program } = workflow;
  checkLayout(program.outputSchema, layout);
  const parts = await describeParts(store, workflow, input, layout);
  const isDrawn = drawsByPlace(layout);
  const skipping = fitted && isDrawn ? input : skippingFiltered(workflow, input);
  const pruning = await pruningOf(store, skipping);
  // Conditions and deletes change the tasks in ways that only a job finds.
  const isExact = !input.chosen && !input.conversion && (skipping === input || !isDrawn);
  // The GPU's driver is left out, so that a plan can be made on a machine that has none.
  const { reservations } = sizeOf(input, workflow, [settings.scratch]);
  const request = fitted ? undefined : profileRequest(program, "standard");
  const { request: profile, reservations: all } = profileThatFits(program, request, settings.memoryBytes, reservations);
  const budget = new MemoryBudget(settings.memoryBytes, all);
  const threads = budget.threadsUpTo(settings.threads);
  const sharedRoom = settings.device.kind === "gpu" ? undefined : budget.sharedRoom(threads);
  const capacity = {
    parallelism: threads,
    arenaBytes: budget.arenaBytes(threads),
    sharedRoom,
    tuning: settings.tuning,
  };
  const planned = isExact ? { ...input, table: pruning.table } : input;
  const describing = { workflow, input: planned, sides, capacity, store, device: settings.device };
  const passes = planRun(
    workflow,
    layout,
    capacity,
    skippedNothing(input, skipping, pruning.table) ? profile : undefined,
  );
  const { stages, capacity: lastCapacity } = await describeStages(passes, describing);
  const needs = await estimateNeeds(store, program, { ...input, table: pruning.table }, stages, lastCapacity);
  return {
    input: { files: input.files.length, bytes: inputBytes(input), rows: knownRows(input) },
    ...(skipping.chosen && { skipped: skippedBy(pruning) }),
    ...(parts && { parts }),
    spec: unfitted.spec,
    stages,
    passes: passesOf(stages),
    outputSchema: program.outputSchema,
    threads,
    memoryLimitBytes: settings.memoryBytes,
    expectedPeakMemoryBytes: Math.round(
      budget.residentBytes(Math.min(needs.threadBytes, capacity.arenaBytes), threads) + needs.sharedBytes,
    ),
    expectedScratchBytes: Math.round(needs.scratchBytes),
    warnings: [...input.warnings, ...program.warnings],
  };
}
