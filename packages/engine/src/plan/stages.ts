import { clamp, KiB, listNames, MiB, sumOf } from "@millrace/core";
import type { Compression } from "@millrace/formats";
import { type Barrier, BarrierPlan, type FitRows, nodesBehind, type Slot, type SourceNode } from "@millrace/ops";
import { jsonBytes } from "@millrace/storage";
import { fanIn } from "../exchange/merge.ts";
import { fieldsBehind, pendingSlots } from "../exec/barriers/barrier-input.ts";
import { type FinalFile, mergeTask, repeatTask } from "../exec/barriers/output-tasks.ts";
import { sortTask, splitTask } from "../exec/barriers/sort-tasks.ts";
import { WHOLE_TABLE } from "../exec/pipeline/window-frames.ts";
import type { SideInputs } from "../jobs/side-tables.ts";
import type { Job } from "../runtime/job.ts";
import { type LoadedWorkflow, redefine } from "../runtime/loaded-workflow.ts";
import { emptyReport } from "../runtime/report.ts";
import { fingerprint } from "../runtime/version.ts";
import { rowsOf, type Slice, type StoredFile, type StoredTable, tableRows, tasksOf } from "../table/stored-table.ts";
import { matchFitRows, type TracedTable } from "./fit-rows.ts";

const LEAST_TASK_ROWS = 128 * KiB;
/** Bounds the work that a crash loses. */
const MOST_TASK_ROWS = 32 * MiB;

/** What tasks need to compute some slots: the workflow to share with them, and the table to slice. */
export interface Scan {
  readonly workflow: LoadedWorkflow;
  readonly table: StoredTable;
}

/** Where a stage writes its fields when they are the workflow's output. */
export interface FinalFiles {
  readonly compression: Compression;
  uriOf(part: number, count: number): string;
}

/** Computes the stages of one job, each once. */
export class Stages {
  readonly #job: Job;
  readonly #input: StoredTable;
  readonly #fitRows: readonly FitRows[];
  readonly #sides: SideInputs;
  readonly #staged = new Map<string, StoredTable>();
  readonly #done = new Map<string, { readonly fields: ReadonlySet<string>; readonly table: StoredTable }>();

  /** By default the table is the one that is being fitted on. */
  constructor(
    job: Job,
    input: StoredTable,
    { fitRows, sides }: { fitRows?: readonly FitRows[]; sides?: SideInputs } = {},
  ) {
    this.#job = job;
    this.#input = input;
    this.#fitRows = fitRows ?? [{ start: 0, rows: tableRows(input), fitStart: 0 }];
    this.#sides = sides ?? new Map();
  }

  /** For transforming a table. The job's report says which of its rows are encoded out of fold. */
  static forOutputs(job: Job, { program, definition }: LoadedWorkflow, table: TracedTable): Stages {
    if (!program.usesPositions) return new Stages(job, table);
    const { fitRows, changed, copies } = matchFitRows(definition, table);
    const outOfFoldRows = sumOf(fitRows, ({ rows }) => rows);
    const allFoldsRows = tableRows(table) - outOfFoldRows;
    const rule = outOfFoldRows === 0 ? "all folds" : allFoldsRows === 0 ? "out of fold" : "both";
    const warnings = [
      changed.length > 0 &&
        `TargetEncoding: ${listNames(changed, 3)} changed after the fit, so all folds were used. If it holds training rows, fit again.`,
      copies.length > 0 &&
        `TargetEncoding: ${listNames(copies, 3)} has as many rows as the fit's data, but is not those files, so all folds were used. If it is a copy, each row has seen its own target: transform the fitted files themselves.`,
    ].filter((warning) => warning !== false);
    const folds = { targetEncoding: { rule, outOfFoldRows, allFoldsRows } } as const;
    job.record({ ...emptyReport(), ...folds, warnings });
    return new Stages(job, table, { fitRows });
  }

  /** Runs whatever stages lie behind the slots, which must have one origin. Calls must not overlap. */
  async scanFor(workflow: LoadedWorkflow, slots: readonly Slot[]): Promise<Scan> {
    const table = await this.#tableOf(workflow, slots);
    const placed = workflow.program.usesPositions ? redefine(workflow, { fitRows: this.#fitRows }) : workflow;
    if (!nodesBehind(slots).some((node) => node.kind === "step" && node.frame)) return { workflow: placed, table };
    const { store, scratch } = this.#job;
    const uri = `${scratch.folder}/shared/${fingerprint(table.files)}.json`;
    await store.createIfAbsent(uri, jsonBytes(table.files));
    return { workflow: { ...placed, tables: { ...placed.tables, [WHOLE_TABLE]: (await store.stat(uri))! } }, table };
  }

  /** Writes these fields of one stage, in this order. */
  async write(workflow: LoadedWorkflow, wanted: readonly SourceNode[], final?: FinalFiles): Promise<StoredFile[]> {
    const job = this.#job;
    const { barrier: stage, inputs } = new BarrierPlan(wanted);
    const scan = await this.scanFor(workflow, inputs);
    const ref = { workflow: await job.share(scan.workflow), barrier: stage.id, fields: wanted.map(({ name }) => name) };
    const fileOf = (part: number, count: number): FinalFile | undefined =>
      final && { uri: final.uriOf(part, count), compression: final.compression };
    const tasks = this.#split(scan.table);
    job.beginStage(stage.label, scan.table);
    if (stage.repeat)
      return job.all(
        tasks.map((slices, at) =>
          job.run(repeatTask, { ...ref, slices, final: fileOf(at, tasks.length) }, rowsOf(slices)),
        ),
      );

    const { arenaBytes, parallelism, tuning } = job.capacity;
    const mostRuns = Math.max(1, Math.floor(fanIn(arenaBytes, tuning) / tasks.length));
    const runs = (
      await job.all(tasks.map((slices) => job.run(sortTask, { ...ref, slices, mostRuns }, rowsOf(slices))))
    ).flat();
    const rows = sumOf(runs, ({ run }) => run.rows);
    // Every range opens every run, so there are only enough to keep all threads busy.
    const parts = Math.min(
      Math.ceil(rows / (tuning.taskRows ?? LEAST_TASK_ROWS)),
      Math.max(parallelism * 2, Math.min(256, tasks.length)),
    );
    job.beginStage(`${stage.label}, merging`, scan.table);
    const bounds = parts > 1 ? await job.run(splitTask, { ...ref, runs, parts }, 0) : undefined;
    const count = 1 + (bounds?.rows ?? 0);
    return job.all(
      Array.from({ length: count }, (_, range) =>
        job.run(mergeTask, { ...ref, runs, bounds, range, final: fileOf(range, count) }, rows / count),
      ),
    );
  }

  async #tableOf(workflow: LoadedWorkflow, slots: readonly Slot[]): Promise<StoredTable> {
    const { origin } = slots[0].rows;
    if (origin.kind === "input") return this.#input;
    if (origin.kind === "barrier") return this.#stageTable(workflow, origin, slots);
    if (!this.#staged.has(origin.path))
      this.#staged.set(origin.path, await this.#sides.get(origin.path)!.materialize(this.#job));
    return this.#staged.get(origin.path)!;
  }

  async #stageTable(workflow: LoadedWorkflow, { id }: Barrier, slots: readonly Slot[]): Promise<StoredTable> {
    const earlier = this.#done.get(id);
    if (earlier && fieldsBehind(slots, id).every(({ name }) => earlier.fields.has(name))) return earlier.table;
    // What later passes will read is computed now too, if it can be.
    const fields = fieldsBehind([...slots, ...pendingSlots(workflow.program)], id).filter(({ waits }) => waits === 0);
    const files = await this.write(workflow, fields);
    const rows = Math.max(1, tableRows({ files }));
    const fieldBytes = sumOf(files, ({ ref }) => ref.size) / rows / fields.length;
    const table = { files, rowBytes: new Map(fields.map(({ name }) => [name, fieldBytes])) };
    this.#done.set(id, { fields: new Set(fields.map(({ name }) => name)), table });
    return table;
  }

  #split(table: StoredTable): Slice[][] {
    const { parallelism, tuning } = this.#job.capacity;
    const taskRows =
      tuning.taskRows ?? clamp(Math.ceil(tableRows(table) / parallelism), LEAST_TASK_ROWS, MOST_TASK_ROWS);
    return tasksOf(table, taskRows);
  }
}

/** What to scan for a workflow's outputs. Without stages or folds, that is the workflow and the table as they are. */
export const outputScan = (job: Job, workflow: LoadedWorkflow, table: TracedTable): Promise<Scan> =>
  Stages.forOutputs(job, workflow, table).scanFor(
    workflow,
    workflow.program.outputs.map(({ slot }) => slot),
  );
