import type { JobEvent } from "@millrace/engine";
import { workerOf } from "../roster.ts";

/** One stage of the plan. Its times are by the clock, so they include any time without a coordinator. */
interface StageCourse {
  /** The scratch folder of its fit or transform. */
  readonly folder: string;
  readonly name: string;
  readonly startedAt: string;
  finishedAt?: string;
  tasks: number;
  finishedTasks: number;
  bytesRead: number;
  spilledBytes: number;
  workers: string[];
}

/** What has become of a job so far, in all its runs. */
export interface Course {
  readonly startedAt: string;
  readonly stages: StageCourse[];
  readonly warnings: string[];
}

const now = (): string => new Date().toISOString();
const noTasks = () => ({ tasks: 0, finishedTasks: 0, bytesRead: 0, spilledBytes: 0, workers: [] });

/** Adds one run's events to a job's course. */
export class CourseKeeper {
  readonly course: Course;
  /** The stages that this run has come to. It counts their tasks afresh, since it hears of reused ones too. */
  readonly #entered = new Set<StageCourse>();

  constructor(earlier: Course | undefined) {
    this.course = earlier ?? { startedAt: now(), stages: [], warnings: [] };
  }

  /** True if the course has gained something that a rerun could not find out again. */
  note(event: JobEvent): boolean {
    if (event.kind === "warning") {
      const { warnings } = this.course;
      return !warnings.includes(event.message) && warnings.push(event.message) > 0;
    }
    const stage = this.#enter(event.folder, event.stage);
    if (event.kind === "planned") return ++stage.tasks === 1;
    const { outcome, isReused } = event;
    stage.bytesRead += outcome.bytesRead;
    stage.spilledBytes += outcome.spilledBytes;
    const worker = isReused ? workerOf(outcome.worker.id) : outcome.worker.id;
    if (!stage.workers.includes(worker)) stage.workers.push(worker);
    if (!isReused) stage.finishedAt = undefined;
    if (++stage.finishedTasks < stage.tasks) return false;
    stage.finishedAt ??= now();
    return true;
  }

  #enter(folder: string, name: string): StageCourse {
    const { stages } = this.course;
    let stage = stages.find((each) => each.folder === folder && each.name === name);
    if (!stage) {
      stage = { folder, name, startedAt: now(), ...noTasks() };
      stages.push(stage);
    }
    if (!this.#entered.has(stage)) Object.assign(stage, noTasks());
    this.#entered.add(stage);
    return stage;
  }
}
