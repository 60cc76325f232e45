import { located, type Stream, sumOf } from "@millrace/core";
import { cpuDevice, elementsOf } from "@millrace/kernels";
import {
  type Finder,
  type Interceptor,
  keysFor,
  nodesReplayed,
  Pipeline,
  type Slot,
  type SourceNode,
  type StepNode,
} from "@millrace/ops";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import { rowsOf, type Slice } from "../../table/stored-table.ts";
import type { TaskContext } from "../context.ts";
import { chooseResident, findsByHash, residentBytes } from "../table-cache.ts";
import { BatchComputer, type PipelineBatch } from "./batch-computer.ts";
import { ComputedBatches, type OpenComputation } from "./computed-batches.ts";
import type { KeyBatch, SemiJoin } from "./semi-join.ts";
import type { PartsMemory, SpilledLookup } from "./spilled-lookup.ts";
import { stepsOnDevice } from "./steps-on-device.ts";
import { WindowReplay } from "./window-replay.ts";

export type PipelineBatches = Stream<PipelineBatch>;

/** A step that was worked out ahead, and is read back from scratch. */
type ReplayedWork = Pick<SpilledLookup, "answer" | "checkpoint" | "rewind" | "remove">;

/** A semi-join makes room for this many distinct keys for each list. */
const USUAL_LIST_KEYS = 32;

/** The part of the spare memory in which the answers from tables that do not fit are read back. */
const REPLAY_SHARE = 1 / 8;

const fieldsOf = (sources: readonly SourceNode[]) =>
  sources.map(({ name, outputs }) => ({ name, type: outputs[0].type }));

const stepsBehind = (slots: readonly Slot[]) => nodesReplayed(slots).filter((node) => node.kind === "step");

/** Computes slots of a workflow over a task's slices, with every table that they look keys up in made ready. */
export class PipelineReader implements AsyncDisposable {
  readonly #context: TaskContext;
  readonly #workflow: LoadedWorkflow;
  readonly #finders = new Map<StepNode, Finder>();
  readonly #replayed = new Map<StepNode, ReplayedWork>();
  readonly #joins: SemiJoin[] = [];

  /** Each slot must then be read over `slices` once, in order. The task must list `tables` among its holders. */
  static async open(context: TaskContext, workflow: LoadedWorkflow, slots: readonly Slot[], slices: readonly Slice[]) {
    const reader = new PipelineReader(context, workflow);
    await reader.#prepare(stepsBehind(slots), slices);
    context.scanner.files.plan(fieldsOf(nodesReplayed(slots).filter((node) => node.kind === "source")), slices);
    return reader;
  }

  private constructor(context: TaskContext, workflow: LoadedWorkflow) {
    this.#context = context;
    this.#workflow = workflow;
  }

  read(slots: readonly Slot[], slices: readonly Slice[]): PipelineBatches {
    return this.readGroups(slots, [slices]);
  }

  /** No batch spans two groups. */
  readGroups(slots: readonly Slot[], groups: readonly (readonly Slice[])[]): PipelineBatches {
    return new ComputedBatches(() => this.#start(slots, groups));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const join of this.#joins) join[Symbol.dispose]();
    for (const work of this.#replayed.values()) await work.remove();
  }

  /** Only a whole table has its keys computed once. A semi-join could not tell that a plugin gave others the second time. */
  get #hasPlugins(): boolean {
    return this.#workflow.registry.plugins.length > 0;
  }

  async #start(slots: readonly Slot[], groups: readonly (readonly Slice[])[]): Promise<OpenComputation> {
    const { arena, scanner } = this.#context;
    const { keepNaN } = this.#workflow.definition;
    const pipeline = new Pipeline(slots, {
      finderFor: (step) => this.#finders.get(step)!,
      keepNaN,
      replaysWindows: true,
    });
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
    const batches = scanner.scanGroups(fieldsOf(pipeline.sources), groups);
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
    const uses = steps.map((step) => context.tables.withSharing(step.lookup!));
    const { resident, spareBytes } = chooseResident(uses, context.memory.reserve("tables", residentBytes(uses)));
    for (const step of allSteps.filter(({ frame }) => frame)) {
      const read = async function* (some: readonly Slice[]): PipelineBatches {
        await using reader = await PipelineReader.open(context, workflow, step.inputs, some);
        yield* reader.read(step.inputs, some);
      };
      const { FramedStep } = await import("./framed-step.ts");
      this.#replayed.set(step, await FramedStep.compute(context, workflow, step, slices, read));
    }
    // A card is given whole tables.
    const mayChoose = spareBytes === 0 && !this.#hasPlugins && context.device === cpuDevice;
    const joined = mayChoose ? context.tables.chooseSemiJoins(uses, rowsOf(slices), context.threadRows) : [];
    const held = resident.filter((use) => !joined.includes(use));
    await context.tables.hold(context.scanner, workflow.tables, held);
    const replayBytes = (spareBytes * REPLAY_SHARE) / steps.length;
    for (const step of steps) this.#finders.set(step, await this.#finderFor(step, slices, spareBytes, replayBytes));
  }

  /** `spareBytes` is the memory for tables that do not fit, or 0 if they all do. */
  async #finderFor(step: StepNode, slices: readonly Slice[], spareBytes: number, replayBytes: number): Promise<Finder> {
    const { tables, scanner } = this.#context;
    const use = tables.withSharing(step.lookup!);
    if (!tables.get(use)) {
      const joinedBytes = sumOf(this.#joins, ({ bytes }) => bytes);
      // Half of what is spare is kept for going through tables in parts.
      const join = await this.#semiJoin(step, slices, spareBytes ? spareBytes / 2 - joinedBytes : residentBytes([use]));
      if (join) return join.find;
      if (spareBytes) return this.#resolveByParts(step, slices, { tableBytes: spareBytes - joinedBytes, replayBytes });
      await tables.add(scanner, this.#workflow.tables, use);
    }
    const table = tables.get(use)!;
    return (scope, keys) => table.find(scope, keys);
  }

  /** Undefined if the step's rows of the table do not fit in the budget. */
  async #semiJoin(step: StepNode, slices: readonly Slice[], budget: number): Promise<SemiJoin | undefined> {
    if (this.#hasPlugins || !findsByHash(step.lookup!)) return undefined;
    const { SemiJoin } = await import("./semi-join.ts");
    const join = new SemiJoin(this.#context.arena, step.lookup!, budget);
    const expected = rowsOf(slices) * (step.inputs[0].type.kind === "list" ? USUAL_LIST_KEYS : 1);
    const keys = { batches: this.#keysOf(step, slices), expected };
    const fits = await join.run(keys, this.#context.scanner, this.#workflow.tables);
    if (fits) this.#joins.push(join);
    else join[Symbol.dispose]();
    await this.#rewind();
    return fits ? join : undefined;
  }

  async #resolveByParts(step: StepNode, slices: readonly Slice[], memory: PartsMemory): Promise<Finder> {
    const { resolveByParts } = await import("./spilled-lookup.ts");
    const keys = this.#keysOf(step, slices);
    const use = { ...step.lookup!, checksKeys: this.#hasPlugins };
    const lookup = await resolveByParts(this.#context, use, this.#workflow.tables, keys, memory);
    this.#replayed.set(step, lookup);
    await this.#rewind();
    return lookup.find;
  }

  async *#keysOf(step: StepNode, slices: readonly Slice[]): AsyncGenerator<KeyBatch> {
    for await (const { scope, columns } of this.read(step.inputs, slices))
      yield { scope, keys: located(step.label, () => keysFor(scope, step.lookup!, elementsOf(scope, columns[0]))) };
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
