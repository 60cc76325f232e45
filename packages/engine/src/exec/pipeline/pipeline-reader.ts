import type { Stream } from "@millrace/core";
import { cpuDevice } from "@millrace/kernels";
import {
  type Finder,
  type Interceptor,
  nodesBehind,
  Pipeline,
  type Slot,
  type SourceNode,
  type StepNode,
  type TableUse,
  useKey,
} from "@millrace/ops";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import { rowsOf, type Slice } from "../../table/stored-table.ts";
import type { TaskContext } from "../context.ts";
import { canSemiJoin, chooseResident, residentBytes, semiJoinPays } from "../table-cache.ts";
import { BatchComputer, type PipelineBatch } from "./batch-computer.ts";
import { ComputedBatches, type OpenComputation } from "./computed-batches.ts";
import type { SpilledLookup } from "./spilled-lookup.ts";
import { stepsOnDevice } from "./steps-on-device.ts";
import { WindowReplay } from "./window-replay.ts";

export type PipelineBatches = Stream<PipelineBatch>;

/** A step that was worked out ahead, and is read back from scratch. */
type ReplayedWork = Pick<SpilledLookup, "answer" | "checkpoint" | "rewind" | "remove">;

const fieldsOf = (sources: readonly SourceNode[]) =>
  sources.map(({ name, outputs }) => ({ name, type: outputs[0].type }));

const stepsBehind = (slots: readonly Slot[]) => nodesBehind(slots).filter((node) => node.kind === "step");

/** Computes slots of a workflow over a task's slices, with every table that they look keys up in made ready. */
export class PipelineReader implements AsyncDisposable {
  readonly #context: TaskContext;
  readonly #workflow: LoadedWorkflow;
  readonly #finders = new Map<StepNode, Finder>();
  readonly #replayed = new Map<StepNode, ReplayedWork>();
  readonly #joins: Disposable[] = [];

  /** Each slot must then be read over `slices` once, in order. The task must list `tables` among its holders. */
  static async open(context: TaskContext, workflow: LoadedWorkflow, slots: readonly Slot[], slices: readonly Slice[]) {
    const reader = new PipelineReader(context, workflow);
    await reader.#prepare(stepsBehind(slots), slices);
    context.scanner.files.plan(fieldsOf(nodesBehind(slots).filter((node) => node.kind === "source")), slices);
    return reader;
  }

  private constructor(context: TaskContext, workflow: LoadedWorkflow) {
    this.#context = context;
    this.#workflow = workflow;
  }

  read(slots: readonly Slot[], slices: readonly Slice[]): PipelineBatches {
    return new ComputedBatches(() => this.#start(slots, slices));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const join of this.#joins) join[Symbol.dispose]();
    for (const work of this.#replayed.values()) await work.remove();
  }

  async #start(slots: readonly Slot[], slices: readonly Slice[]): Promise<OpenComputation> {
    const { arena, scanner } = this.#context;
    const { keepNaN } = this.#workflow.definition;
    const pipeline = new Pipeline(slots, { finderFor: (step) => this.#finders.get(step)!, keepNaN });
    const steps = stepsBehind(slots);
    const windows = await WindowReplay.open(this.#context, this.#workflow, steps);
    const replays = [...steps.flatMap((step) => this.#replayed.get(step) ?? []), ...(windows ? [windows] : [])];
    const onDevice = await stepsOnDevice(this.#context, { sources: pipeline.sources, steps, outputs: slots, keepNaN });
    const others = this.#interceptor(onDevice?.intercept, replays.length > 0);
    const intercept: Interceptor | undefined = windows
      ? (scope, step, inputs, run) =>
          step.window ? windows.answer(scope, step, inputs) : others!(scope, step, inputs, run)
      : others;
    const computer = new BatchComputer(arena, { pipeline, steps, outputs: slots, intercept, replays });
    const batches = scanner.scan(fieldsOf(pipeline.sources), slices);
    return { computer, windows, ahead: onDevice?.ahead, scanned: onDevice?.ahead.over(batches) ?? batches };
  }

  #interceptor(onDevice: Interceptor | undefined, hasReplays: boolean): Interceptor | undefined {
    if (!hasReplays) return onDevice;
    return (scope, step, inputs, run) =>
      this.#replayed.get(step)?.answer(scope, inputs[0], run) ?? onDevice?.(scope, step, inputs, run) ?? run(inputs);
  }

  async #prepare(allSteps: readonly StepNode[], slices: readonly Slice[]): Promise<void> {
    const context = this.#context;
    const workflow = this.#workflow;
    const steps = allSteps.filter(({ lookup }) => lookup);
    const uses = steps.map((step) => step.lookup!);
    const { resident, spareBytes } = chooseResident(uses, context.memory.reserve("tables", residentBytes(uses)));
    for (const step of allSteps.filter(({ frame }) => frame)) {
      const read = async function* (some: readonly Slice[]): PipelineBatches {
        await using reader = await PipelineReader.open(context, workflow, step.inputs, some);
        yield* reader.read(step.inputs, some);
      };
      const { FramedStep } = await import("./framed-step.ts");
      this.#replayed.set(step, await FramedStep.compute(context, workflow, step, slices, read));
    }
    const held = resident.filter((use) => context.tables.get(use) || !this.#prefersSemiJoin(use, uses, slices));
    await context.tables.hold(context.scanner, workflow.tables, held);
    // Semi-joins leave half of what is spare for going through other tables in parts.
    let joinedBytes = 0;
    for (const step of steps) {
      const use = step.lookup!;
      const fits = resident.includes(use);
      if (!context.tables.get(use)) {
        const bytes = await this.#trySemiJoin(step, slices, fits ? residentBytes([use]) : spareBytes / 2 - joinedBytes);
        if (!fits) joinedBytes += bytes;
        if (this.#finders.has(step)) continue;
        if (fits) await context.tables.add(context.scanner, workflow.tables, use);
      }
      const table = context.tables.get(use);
      if (table) this.#finders.set(step, (scope, keys) => table.find(scope, keys));
      else await this.#resolveByParts(step, slices, spareBytes - joinedBytes);
    }
  }

  /** A card is given whole tables, and so are several steps that share one. */
  #prefersSemiJoin(use: TableUse, uses: readonly TableUse[], slices: readonly Slice[]): boolean {
    const { device, threadRows } = this.#context;
    return (
      semiJoinPays(use, rowsOf(slices), threadRows) &&
      device === cpuDevice &&
      uses.filter((other) => useKey(other) === useKey(use)).length === 1
    );
  }

  /** Gives the step a finder if its rows of the table fit in the budget, and returns what they hold. */
  async #trySemiJoin(step: StepNode, slices: readonly Slice[], budget: number): Promise<number> {
    if (!canSemiJoin(step.lookup!)) return 0;
    const { SemiJoin } = await import("./semi-join.ts");
    const join = new SemiJoin(this.#context.arena, step.lookup!, budget);
    const most = step.inputs[0].type.kind === "list" ? Number.POSITIVE_INFINITY : rowsOf(slices);
    const keys = { batches: this.read(step.inputs, slices), most };
    if (await join.run(keys, this.#context.scanner, this.#workflow.tables)) {
      this.#joins.push(join);
      this.#finders.set(step, join.find);
    } else join[Symbol.dispose]();
    await this.#rewind();
    return join.bytes;
  }

  async #resolveByParts(step: StepNode, slices: readonly Slice[], budget: number): Promise<void> {
    const { resolveByParts } = await import("./spilled-lookup.ts");
    const keys = this.read(step.inputs, slices);
    const lookup = await resolveByParts(this.#context, step.lookup!, this.#workflow.tables, keys, budget);
    this.#replayed.set(step, lookup);
    this.#finders.set(step, lookup.find);
    await this.#rewind();
  }

  /** Computing a step's keys may have used up the answers of steps upstream. */
  async #rewind(): Promise<void> {
    for (const earlier of this.#replayed.values()) await earlier.rewind();
  }
}

/** Some rows of a table, and the workflow to run on them, as a task is told of them. */
export interface TaskRows {
  readonly workflow: string;
  readonly slices: readonly Slice[];
}

/** Computes slots over all of a task's rows, and reports the progress. */
export async function* readSlots(context: TaskContext, rows: TaskRows, slots: readonly Slot[]): PipelineBatches {
  await using reader = await PipelineReader.open(context, await context.workflow(rows.workflow), slots, rows.slices);
  for await (const batch of reader.read(slots, rows.slices)) {
    yield batch;
    context.advance(batch.inputRows);
  }
}
