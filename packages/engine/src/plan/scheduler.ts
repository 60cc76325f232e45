import { loadAhead, throwIfAborted } from "@millrace/core";
import { type FitRows, nodesBehind } from "@millrace/ops";
import { resultsName, WHOLE_TABLE } from "../exec/pipeline/window-results.ts";
import type { InputProfile } from "../exec/profile/column-profile.ts";
import { noteShared } from "../exec/workflow-cache.ts";
import type { Job } from "../runtime/job.ts";
import { copyWorkflow, type FittedStatistic, type LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import { emptyReport } from "../runtime/report.ts";
import { type StoredTable, tableRows } from "../table/stored-table.ts";
import { materialize, type TableSource } from "../table/table-source.ts";
import { cutStage, type TaskStage } from "./stages/cut-stage.ts";
import type { Pass, Stage, StageOf } from "./stages/stage.ts";
import type { StageContext, StageResult, StageWork } from "./stages/stage-work.ts";

/** The files that a spec's options name, by their paths as written. */
export type SideSources = ReadonlyMap<string, TableSource>;

export interface SchedulerOptions {
  readonly input?: TableSource;
  readonly sides?: SideSources;
  /** Set if no more than the start of the input is read. */
  readonly wantedRows?: number;
  /** Which of the input's rows the fit saw, for workflows with folds. By default it is the fit's own input. */
  readonly placeRows?: (table: StoredTable) => Promise<readonly FitRows[]>;
}

/** What a task of a streamed stage gave, and how many of the stage's rows it took. */
export interface StreamedOutput {
  readonly output: unknown;
  readonly rows: number;
  readonly totalRows: number;
}

/** Runs the stages of one job's plan, on whatever executor the job has. */
export class Scheduler {
  /** The stages that have run, which later planning builds on. */
  readonly finished: Stage[] = [];
  readonly job: Job;
  /** Once a scan has made it. */
  profile: InputProfile | undefined;
  readonly #options: SchedulerOptions;
  readonly #results = new Map<string, StageResult>();
  readonly #shared = new WeakMap<LoadedWorkflow, Promise<string>>();
  #input: StoredTable | undefined;
  #sharedTables: StageResult["sharedTables"];
  #fitRows: Promise<readonly FitRows[]> | undefined;

  constructor(job: Job, options: SchedulerOptions = {}) {
    this.job = job;
    this.#options = options;
  }

  /** Once its stage has run. */
  get inputTable(): StoredTable {
    return this.#input!;
  }

  /** Runs the stages in order, and gives their results. */
  async run(workflow: LoadedWorkflow, stages: readonly Stage[]): Promise<StageResult[]> {
    const results: StageResult[] = [];
    for (const stage of stages) {
      throwIfAborted(this.job.signal);
      const result = await (stage.kind === "source" ? this.#materialize(stage) : this.#runTasks(workflow, stage));
      results.push(result);
      this.profile ??= result.profile;
      this.#sharedTables ??= result.sharedTables;
      if (result.warnings) this.job.meter.record({ ...emptyReport(), warnings: result.warnings });
      this.#results.set(stage.name, result);
      this.finished.push(stage);
    }
    return results;
  }

  /** Runs a pass of a fit, and gives its statistics. Only its tables are kept for later passes. */
  async runPass(workflow: LoadedWorkflow, { stages }: Pass): Promise<FittedStatistic[]> {
    const results = await this.run(workflow, stages);
    for (const [at, { name }] of stages.entries()) {
      const { table, windows } = results[at];
      this.#results.set(name, { table, windows });
    }
    return results.flatMap(({ statistics = [] }) => statistics);
  }

  /** Runs a stage's tasks no further than `ahead` in front of the caller, and gives their outputs in order. */
  async *stream(workflow: LoadedWorkflow, stage: TaskStage, ahead: number): AsyncGenerator<StreamedOutput, void> {
    const job = this.job;
    using _measured = job.meter.openStage(stage.name);
    const { tasks, rows: totalRows = 0 } = await this.#cut(workflow, stage);
    const readRows = Math.min(totalRows, ("stream" in stage && stage.stream?.wantedRows) || totalRows);
    yield* loadAhead(tasks, ahead + 1, async ({ type, input, rows, receive }) => {
      // They have no weight, since the progress is the caller's.
      const [output] = await job.all([job.run(type, input as never, 0, readRows)]);
      receive(output);
      return { output, rows, totalRows };
    });
  }

  async #materialize({ name, side }: StageOf<"source">): Promise<StageResult> {
    const { input, sides, wantedRows } = this.#options;
    const source = side === undefined ? input! : sides!.get(side)!;
    const table = await this.job.meter.measureStage(sourceStageName(name, source), () =>
      materialize(this.job, source, side === undefined ? wantedRows : undefined),
    );
    if (side === undefined) this.#input = table;
    return { table };
  }

  #runTasks(workflow: LoadedWorkflow, stage: TaskStage): Promise<StageResult> {
    const job = this.job;
    return job.meter.measureStage(stage.name, async () => {
      const work = await this.#cut(workflow, stage);
      const tasks = [...work.tasks];
      if (tasks.length > 0) job.meter.showProgress(work.progress ?? stage.progress, work.rows);
      const outputs = await job.all(
        tasks.map(({ type, input, rows, weight = rows }) => job.run(type, input as never, weight, work.rows)),
      );
      for (const [at, task] of tasks.entries()) task.receive(outputs[at]);
      return work.result();
    });
  }

  #cut(fitted: LoadedWorkflow, stage: TaskStage): Promise<StageWork> {
    const workflow = stage.copies ? copyWorkflow({ schema: fitted.program.outputSchema }) : fitted;
    const { store, shareTables } = this.job;
    const capacity = { ...this.job.capacity, sharedTables: this.#sharedTables };
    const inputs = stage.from.map((name) => this.#results.get(name)!);
    const share: StageContext["share"] = (reading) => this.#share(workflow, reading, inputs);
    return cutStage(stage, { workflow, capacity, store, inputs, share, shareTables });
  }

  /** Tasks are also told what their steps read beyond the slices: the whole table, and the results of windows. */
  async #share(
    workflow: LoadedWorkflow,
    reading: Parameters<StageContext["share"]>[0],
    inputs: readonly StageResult[],
  ): Promise<string> {
    const job = this.job;
    const { program, tables } = workflow;
    const definition = program.usesPositions
      ? { ...workflow.definition, fitRows: await this.#placedRows() }
      : workflow.definition;
    const steps = nodesBehind(reading?.slots ?? []).filter((node) => node.kind === "step");
    const beyond = new Map<string, unknown>();
    if (steps.some(({ frame }) => frame)) beyond.set(WHOLE_TABLE, reading!.table.files);
    for (const { window } of steps)
      if (window)
        beyond.set(resultsName(window), inputs.find(({ windows }) => windows?.[window.id])!.windows![window.id]);
    if (beyond.size > 0) {
      const all = { ...tables };
      for (const [name, value] of beyond) all[name] = (await job.store.stat(await job.share(value)))!;
      return job.share({ definition, tables: all });
    }
    if (!this.#shared.has(workflow)) this.#shared.set(workflow, job.share({ definition, tables }));
    const uri = await this.#shared.get(workflow)!;
    if (definition === workflow.definition) noteShared(uri, workflow);
    return uri;
  }

  #placedRows(): Promise<readonly FitRows[]> {
    const table = this.inputTable;
    this.#fitRows ??=
      this.#options.placeRows?.(table) ?? Promise.resolve([{ start: 0, rows: tableRows(table), fitStart: 0 }]);
    return this.#fitRows;
  }
}

export const sourceStageName = (name: string, { conversion }: TableSource): string =>
  conversion ? `${name}: ${conversion}` : name;
