import { cpuDevice, type DeviceReport } from "@millrace/kernels";
import type { TaskOutcome } from "./task.ts";

export interface WorkerReport {
  readonly id: string;
  readonly tasks: number;
  readonly device: DeviceReport;
}

/** What one stage of the plan took. */
export interface StageReport {
  readonly name: string;
  readonly seconds: number;
  readonly tasks: number;
  /** The time of all its tasks, added up. Those that an earlier run finished add none. */
  readonly taskSeconds: number;
  readonly longestTaskSeconds: number;
  readonly bytesRead: number;
  readonly spilledBytes: number;
}

/** What a job did. */
export interface Report {
  /** The rows fitted, or written. */
  readonly rows: number;
  readonly seconds: number;
  readonly bytesRead: number;
  readonly spilledBytes: number;
  /** The peak resident size of this process so far. */
  readonly peakMemoryBytes: number;
  readonly tasks: { readonly total: number; readonly reused: number; readonly retried: number };
  /** In the order that they ran. Those that had no task are left out. */
  readonly stages: readonly StageReport[];
  readonly workers: readonly WorkerReport[];
  /** The GPU if any task ran on one. With several, the largest cap and peak, and all their dispatches and spills. */
  readonly device: DeviceReport;
  /** What `device: "auto"` chose and why, for a fit large enough that it looked for a card. */
  readonly deviceChoice?: string;
  readonly warnings: readonly string[];
  /** For a transform with folds: rows of the fit's files leave out their own fold, and other rows use all folds. */
  readonly targetEncoding?: {
    readonly rule: "out of fold" | "all folds" | "both";
    readonly outOfFoldRows: number;
    readonly allFoldsRows: number;
  };
}

export interface Progress {
  /** Such as `fit` or `transform`. */
  readonly stage: string;
  /** From 0 to 1 within the stage. */
  readonly fraction: number;
  /** That fraction in rows, of the stage's `totalRows`. */
  readonly rows: number;
  readonly totalRows: number;
}

/** What happens to a job's tasks. A stage's name is its own only within the job's scratch `folder`. */
export type JobEvent =
  | { readonly kind: "warning"; readonly message: string }
  | ({ readonly folder: string; readonly stage: string } & (
      | { readonly kind: "planned" }
      | { readonly kind: "finished"; readonly outcome: TaskOutcome; readonly isReused: boolean }
    ));

export function emptyReport(): Report {
  const tasks = { total: 0, reused: 0, retried: 0 };
  return {
    rows: 0,
    seconds: 0,
    bytesRead: 0,
    spilledBytes: 0,
    peakMemoryBytes: 0,
    tasks,
    stages: [],
    workers: [],
    device: cpuDevice.report(),
    warnings: [],
  };
}

/** Tasks report the dispatches and spills that they added. A GPU comes before the CPU. */
function mergeDevices(a: DeviceReport, b: DeviceReport): DeviceReport {
  if (a.kind !== "gpu" || b.kind !== "gpu") return a.kind === "gpu" ? a : b;
  return {
    ...a,
    capBytes: Math.max(a.capBytes, b.capBytes),
    peakBytes: Math.max(a.peakBytes, b.peakBytes),
    dispatches: a.dispatches + b.dispatches,
    spills: (a.spills ?? 0) + (b.spills ?? 0),
  };
}

function mergeWorkers(workers: readonly WorkerReport[]): WorkerReport[] {
  const byId = new Map<string, WorkerReport>();
  for (const worker of workers) {
    const known = byId.get(worker.id);
    const device = known ? mergeDevices(known.device, worker.device) : worker.device;
    byId.set(worker.id, { id: worker.id, tasks: worker.tasks + (known?.tasks ?? 0), device });
  }
  return [...byId.values()];
}

/** Two pieces of work, one after the other. The rows are those of the second. */
export function mergeReports(first: Report, second: Report): Report {
  const workers = mergeWorkers([...first.workers, ...second.workers]);
  const both = (key: keyof Report["tasks"]) => first.tasks[key] + second.tasks[key];
  return {
    ...first,
    ...second,
    seconds: first.seconds + second.seconds,
    bytesRead: first.bytesRead + second.bytesRead,
    spilledBytes: first.spilledBytes + second.spilledBytes,
    peakMemoryBytes: Math.max(first.peakMemoryBytes, second.peakMemoryBytes),
    tasks: { total: both("total"), reused: both("reused"), retried: both("retried") },
    stages: [...first.stages, ...second.stages],
    workers,
    device: workers.map(({ device }) => device).reduce(mergeDevices, cpuDevice.report()),
    warnings: [...new Set([...first.warnings, ...second.warnings])],
  };
}

export function taskReport({ bytesRead, spilledBytes, worker, retries = 0 }: TaskOutcome): Report {
  return {
    ...emptyReport(),
    bytesRead,
    spilledBytes,
    tasks: { total: 1, reused: 0, retried: retries },
    workers: [{ ...worker, tasks: 1 }],
  };
}

export const reusedReport = (count: number): Report => ({
  ...emptyReport(),
  tasks: { total: count, reused: count, retried: 0 },
});
