import { arrayTypeOf, type Scope, sumOf, type Vector } from "@millrace/core";
import { slice } from "@millrace/kernels";
import {
  type Finder,
  type Interceptor,
  nodesBehind,
  Pipeline,
  type Slot,
  type StepNode,
  valueBytes,
} from "@millrace/ops";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import type { TaskContext } from "../../runtime/task.ts";
import type { Slice } from "../../table/stored-table.ts";
import { chooseResident } from "../table-cache.ts";
import { deviceInterceptor } from "./device-steps.ts";
import { resolveByParts, type SpilledLookup } from "./spilled-lookup.ts";
import { ReplayedStep } from "./window-frames.ts";

export interface LaneBatch {
  /** The input rows that it came from, which a filter or join makes differ from its own. */
  readonly inputRows: number;
  readonly columns: readonly Vector[];
  /** For work on this batch. It is freed with it. */
  readonly scope: Scope;
}

export type LaneBatches = AsyncGenerator<LaneBatch, void, undefined>;

/** A text or list that a step makes may be far longer than what it came from, so it counts as this many numbers. */
const VARYING_COLUMNS = 32;

/** A step that only picks rows makes no value longer. */
const derivedColumns = ({ inputs, outputs }: StepNode): number =>
  sumOf(outputs, ({ type, rows }) => (arrayTypeOf(type) || rows !== inputs[0]?.rows ? 1 : VARYING_COLUMNS));

/** Computes slots of a workflow over a task's slices, with every table that they look keys up in made ready. */
export class LaneReader implements AsyncDisposable {
  readonly #context: TaskContext;
  readonly #workflow: LoadedWorkflow;
  readonly #finders = new Map<StepNode, Finder>();
  /** The steps that were worked out ahead, and are read back from scratch. */
  readonly #spilled = new Map<StepNode, Pick<SpilledLookup, "answer" | "rewind" | "remove">>();

  /** Each slot must then be read over `slices` once, in order. Tables get up to `tableBytes` of memory. */
  static async open(
    context: TaskContext,
    workflow: LoadedWorkflow,
    slots: readonly Slot[],
    slices: readonly Slice[],
    tableBytes: number,
  ) {
    const reader = new LaneReader(context, workflow);
    await reader.#prepare(slots, slices, tableBytes);
    return reader;
  }

  private constructor(context: TaskContext, workflow: LoadedWorkflow) {
    this.#context = context;
    this.#workflow = workflow;
  }

  async *read(slots: readonly Slot[], slices: readonly Slice[]): LaneBatches {
    const { arena, scanner } = this.#context;
    const pipeline = new Pipeline(slots, {
      finderFor: (step) => this.#finders.get(step)!,
      keepNaN: this.#workflow.definition.keepNaN,
    });
    const fields = pipeline.sources.map(({ name, outputs }) => ({ name, type: outputs[0].type }));
    const steps = nodesBehind(slots).filter((node) => node.kind === "step");
    const intercept = this.#interceptor(steps, slots);
    // A narrow key may fetch a wide row.
    const fetchedBytes = sumOf(steps, ({ lookup }) =>
      lookup?.table.rows ? valueBytes(lookup) / lookup.table.rows : 0,
    );
    const mostRows = Math.ceil(arena.capacity / 64 / fetchedBytes);
    // An output may be an input under another name, but it has a writer of its own.
    const derived = sumOf(steps, derivedColumns) + slots.length;
    using scope = arena.open("the current batch");
    for await (const scanned of scanner.scan(fields, slices, derived)) {
      for (let start = 0; start < scanned.rows; start += mostRows) {
        const batch = { rows: Math.min(mostRows, scanned.rows - start), ordinal: scanned.ordinal + start };
        const inputs = scanned.columns.map((column) => slice(scope, column, start, start + batch.rows));
        const columns = intercept
          ? await pipeline.runWith(scope, inputs, batch, intercept)
          : pipeline.run(scope, inputs, batch);
        yield { inputRows: batch.rows, columns, scope };
        scope.reset();
      }
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const lookup of this.#spilled.values()) await lookup.remove();
  }

  #interceptor(steps: readonly StepNode[], slots: readonly Slot[]): Interceptor | undefined {
    const onDevice = deviceInterceptor(this.#context, steps, slots);
    if (this.#spilled.size === 0) return onDevice;
    return (scope, step, inputs, run) =>
      this.#spilled.get(step)?.answer(scope, inputs[0], run) ?? onDevice?.(scope, step, inputs, run) ?? run(inputs);
  }

  async #prepare(slots: readonly Slot[], slices: readonly Slice[], tableBytes: number): Promise<void> {
    const context = this.#context;
    const workflow = this.#workflow;
    const allSteps = nodesBehind(slots).filter((node) => node.kind === "step");
    for (const step of allSteps.filter(({ frame }) => frame)) {
      const read = async function* (some: readonly Slice[]): LaneBatches {
        await using reader = await LaneReader.open(context, workflow, step.inputs, some, tableBytes);
        yield* reader.read(step.inputs, some);
      };
      this.#spilled.set(step, await ReplayedStep.compute(context, workflow, step, slices, read));
    }
    const steps = allSteps.filter(({ lookup }) => lookup);
    const { resident, spareBytes } = chooseResident(
      steps.map((step) => step.lookup!),
      tableBytes,
    );
    await context.tables.hold(context.scanner, this.#workflow.tables, resident);
    for (const step of steps) {
      const use = step.lookup!;
      const table = context.tables.get(use);
      if (table) this.#finders.set(step, (scope, keys) => table.find(scope, keys));
      else {
        const lookup = await resolveByParts(
          context,
          use,
          this.#workflow.tables,
          this.read(step.inputs, slices),
          spareBytes,
        );
        this.#spilled.set(step, lookup);
        this.#finders.set(step, lookup.find);
        // Computing these keys may have used up the answers of lookups upstream.
        for (const earlier of this.#spilled.values()) await earlier.rewind();
      }
    }
  }
}
