import { MiB, type Schema, sumOf } from "@millrace/core";
import { KeyTable } from "@millrace/kernels";
import {
  allNodesBehind,
  type KeyedRequest,
  type Program,
  type Request,
  type StepNode,
  type WorkflowSpec,
} from "@millrace/ops";
import { placeOf } from "../exec/pipeline/placement.ts";
import { countBudget } from "../exec/statistics/keyed-result.ts";
import { lookupBudget, residentBytes } from "../exec/table-cache.ts";
import { describeWork } from "../plan/describe.ts";
import { type KeyEstimate, KeyEstimator } from "../plan/estimates.ts";
import { planPass } from "../plan/plan-pass.ts";
import { planTransform } from "../plan/plan-transform.ts";
import type { Capacity, Runtime } from "../runtime/job.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import { arenaBytes, type DeviceSettings, residentFor } from "../runtime/settings.ts";
import { leftForThreads } from "../runtime/threads/thread-pool.ts";
import { sizeOf } from "../table/job-size.ts";
import { type StoredTable, tableRows } from "../table/stored-table.ts";
import { inputBytes, type TableSource } from "../table/table-source.ts";
import { bindInput, readFor } from "./bind-input.ts";
import { startWorkflow, type Unfitted } from "./start.ts";

/** What a thread holds besides its tables: pages, batches and the row group being written. */
const WORKING_BYTES = 16 * MiB;

export interface PlannedStep {
  /** The operator and the columns that it reads. */
  readonly label: string;
  readonly device: "cpu" | "gpu";
}

export interface PlannedPass {
  readonly name: string;
  /** Not counting sorts and merges, whose number depends on the data. Absent for input that is converted first. */
  readonly tasks?: number;
  readonly steps: readonly PlannedStep[];
}

/** What a job would do. Memory and scratch are estimates from metadata; the limit holds whatever the data is. */
export interface Plan {
  readonly input: { readonly files: number; readonly bytes: number; readonly rows?: number };
  readonly spec: WorkflowSpec;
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

function passesOf(
  program: Program,
  table: StoredTable | undefined,
  capacity: Capacity,
  device: DeviceSettings,
): PlannedPass[] {
  const placed = (step: Request | StepNode) => ({ label: step.label, device: placeOf(step, device) });
  const byPass: Request[][] = [];
  for (const request of program.requests.values()) {
    byPass[request.pass] ??= [];
    byPass[request.pass].push(request);
  }
  const work = describeWork(program);
  const onCpu = (labels: readonly string[]) => labels.map((label) => ({ label, device: "cpu" as const }));
  const fits = byPass.slice(1).map((requests, at) => ({
    name: at === 0 ? "fit" : `fit, pass ${at + 1}`,
    tasks: table && sumOf(planPass(requests, table, capacity), ({ tasks }) => tasks.length),
    steps: [...onCpu(work.passes[at].stages), ...requests.map(placed)],
  }));
  const plan = table && planTransform(program, table, capacity);
  const steps = allNodesBehind(program.outputs.map(({ slot }) => slot)).filter((node) => node.kind === "step");
  const tasks = plan && plan.pieceTasks.length + plan.fileTasks.length;
  const convert = table ? [] : [{ name: "convert to Parquet", steps: [] }];
  const sides =
    work.sideTables.length > 0 && fits.length > 0 ? [{ name: "store side tables", steps: onCpu(work.sideTables) }] : [];
  return [
    ...convert,
    ...sides,
    ...fits,
    { name: "transform", tasks, steps: [...onCpu(work.transformStages), ...steps.map(placed)] },
  ];
}

interface Needs {
  readonly threadBytes: number;
  readonly scratchBytes: number;
}

function tableBytes(request: KeyedRequest, { keys, keyBytes }: KeyEstimate): number {
  const { result, keyType } = request.statistic;
  const kept = result.kind === "fold" ? 0 : Math.min(keys, result.kind === "ranked" ? result.limit : keys);
  return KeyTable.bytesFor(keyType, kept, (keyBytes * kept) / Math.max(1, keys));
}

async function needsOf(
  { store }: Runtime,
  program: Program,
  table: StoredTable,
  bytes: number,
  capacity: Capacity,
): Promise<Needs> {
  const estimator = await KeyEstimator.open(store, table);
  const pending = [...program.requests.values()].filter(
    (request): request is KeyedRequest => request.kind === "keyed" && request.pass > 0,
  );
  const estimates = pending.map((request) => estimator.estimate(request));
  const uses = allNodesBehind(program.outputs.map(({ slot }) => slot)).flatMap(
    (node) => (node.kind === "step" && node.lookup) || [],
  );
  const lookupBytes =
    residentBytes(uses) + sumOf(pending.entries(), ([at, request]) => tableBytes(request, estimates[at]));
  const countBytes = estimates.reduce((most, estimate) => Math.max(most, estimate.countBytes), 0);
  const spillsAbove = countBudget(capacity.arenaBytes, capacity.tuning);
  // Counts that spill are written once to be merged, and once more to be ranked.
  const runBytes = sumOf(
    estimates,
    (estimate) => (estimate.countBytes > spillsAbove ? 2.5 * estimate.runBytes : 0) + estimate.keyBytes,
  );
  const { passes, transformStages } = describeWork(program);
  // A sort fills its buffers, and writes its rows twice: as runs, and merged.
  const sorts = new Set([...transformStages, ...passes.flatMap(({ stages }) => stages)]).size;
  const joinsColumns =
    lookupBytes > lookupBudget(capacity.arenaBytes, capacity.tuning) ||
    planTransform(program, table, capacity).pieceTasks.length > 0;
  return {
    threadBytes:
      Math.min(WORKING_BYTES, MiB + 4 * bytes) + Math.max(2.5 * countBytes, lookupBytes, sorts > 0 ? 4 * bytes : 0),
    scratchBytes: runBytes + (4 * sorts + Number(joinsColumns)) * bytes,
  };
}

/** Plans a job from metadata alone. It raises every error that planning the real job would. */
export async function explainWorkflow(
  runtime: Runtime,
  { fitted, ...unfitted }: Explained,
  given: TableSource,
): Promise<Plan> {
  const input = fitted ? readFor(fitted, given) : given;
  const { settings } = runtime;
  const { tuning } = settings;
  // A plan can be made on a machine that has no GPU.
  const { memoryBytes, threads } = leftForThreads({
    ...settings,
    device: { ...settings.device, kind: "cpu" },
    overhead: sizeOf(input, [settings.scratch]),
  });
  const { program } = fitted ? bindInput(fitted, input) : (await startWorkflow(runtime, unfitted, input)).start;
  const capacity = { parallelism: threads, arenaBytes: arenaBytes(memoryBytes, threads), tuning };
  const { table } = input;
  const bytes = inputBytes(input);
  const needs = table
    ? await needsOf(runtime, program, table, bytes, capacity)
    : { threadBytes: WORKING_BYTES + 2 * bytes, scratchBytes: 2 * bytes };
  return {
    input: { files: input.files.length, bytes, rows: table && tableRows(table) },
    spec: unfitted.spec,
    passes: passesOf(program, table, capacity, runtime.settings.device),
    outputSchema: program.outputSchema,
    threads,
    memoryLimitBytes: settings.memoryBytes,
    expectedPeakMemoryBytes: Math.round(
      settings.memoryBytes - memoryBytes + residentFor(Math.min(needs.threadBytes, capacity.arenaBytes), threads),
    ),
    expectedScratchBytes: Math.round(needs.scratchBytes),
    warnings: [...input.warnings, ...program.warnings],
  };
}
