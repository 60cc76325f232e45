import { steadyMilliseconds } from "./clock.ts";
import { peakResidentBytes } from "./peak-memory.ts";
import {
  emptyReport,
  mergeReports,
  type Progress,
  type Report,
  reusedReport,
  type StageReport,
  taskReport,
} from "./report.ts";
import type { TaskOutcome } from "./task.ts";

const secondsSince = (start: number): number => Math.round(steadyMilliseconds() - start) / 1000;

interface OpenStage {
  readonly startedAt: number;
  totals: StageReport;
}

/** Keeps a job's progress and its report. */
export class JobMeter {
  readonly #startedAt = steadyMilliseconds();
  readonly #onProgress: (progress: Progress) => void;
  #report = emptyReport();
  #stage: OpenStage | undefined;
  #progress = { label: "", rows: 0, weight: 0, done: 0, fraction: 0 };

  constructor(onProgress: (progress: Progress) => void) {
    this.#onProgress = onProgress;
  }

  get stageName(): string | undefined {
    return this.#stage?.totals.name;
  }

  /** Counts the tasks that `work` runs as one stage. */
  async measureStage<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    using _stage = this.openStage(name);
    return await work();
  }

  /** As `measureStage`, until it is disposed of. Computing one job's input may open stages within a stage. */
  openStage(name: string): Disposable {
    const outer = this.#stage;
    const totals = { name, seconds: 0, tasks: 0, taskSeconds: 0, longestTaskSeconds: 0, bytesRead: 0, spilledBytes: 0 };
    const stage = { startedAt: steadyMilliseconds(), totals };
    this.#stage = stage;
    return {
      [Symbol.dispose]: () => {
        this.#stage = outer;
        const taskSeconds = Math.round(1000 * stage.totals.taskSeconds) / 1000;
        const stages = [{ ...stage.totals, taskSeconds, seconds: secondsSince(stage.startedAt) }];
        if (stage.totals.tasks > 0) this.record({ ...emptyReport(), stages });
      },
    };
  }

  /** Starts the progress again from 0, unless it already has this label. */
  showProgress(label: string, rows = 0): void {
    if (label === this.#progress.label) return;
    this.#progress = { label, rows, weight: 0, done: 0, fraction: 0 };
    this.#advance(0);
  }

  /** Adds a task to the progress, and gives the function that it reports its total to. */
  addTask(weight: number): (total: number) => void {
    this.#progress.weight += weight;
    let reported = 0;
    return (total) => {
      const advanced = Math.max(0, Math.min(total, weight) - reported);
      reported += advanced;
      this.#advance(advanced);
    };
  }

  /** Without an outcome, the task was finished by an earlier run. */
  recordTask(outcome?: TaskOutcome): void {
    this.record(outcome ? taskReport(outcome) : reusedReport(1));
    if (!this.#stage) return;
    const { totals } = this.#stage;
    const { seconds = 0, bytesRead = 0, spilledBytes = 0 } = outcome ?? {};
    this.#stage.totals = {
      ...totals,
      tasks: totals.tasks + 1,
      taskSeconds: totals.taskSeconds + seconds,
      longestTaskSeconds: Math.max(totals.longestTaskSeconds, seconds),
      bytesRead: totals.bytesRead + bytesRead,
      spilledBytes: totals.spilledBytes + spilledBytes,
    };
  }

  record(report: Report): void {
    this.#report = mergeReports(this.#report, report);
  }

  report(rows: number, warnings: readonly string[]): Report {
    const [seconds, peakMemoryBytes] = [secondsSince(this.#startedAt), peakResidentBytes()];
    return mergeReports(this.#report, { ...emptyReport(), rows, seconds, warnings, peakMemoryBytes });
  }

  #advance(amount: number): void {
    const progress = this.#progress;
    progress.done += amount;
    // Later stages add their tasks as they start, which must not turn the bar back.
    progress.fraction = Math.max(progress.fraction, progress.weight > 0 ? progress.done / progress.weight : 0);
    const { label, fraction, rows } = progress;
    this.#onProgress({ stage: label, fraction, rows: Math.round(fraction * rows), totalRows: rows });
  }
}
