import type { Scope, Vector } from "@millrace/core";
import { type Finder, type Interceptor, nodesBehind, Pipeline, type Slot, type StepNode } from "@millrace/ops";
import { deviceInterceptor } from "../devices/index.ts";
import type { Slice } from "../input/table.ts";
import { resolveByParts, type SpilledLookup } from "../lookup/spilled-lookup.ts";
import { chooseResident } from "../lookup/table-cache.ts";
import type { TaskContext } from "./task.ts";
import type { LoadedWorkflow } from "./workflow-cache.ts";

export interface LaneBatch {
  /** The input rows that it came from, which a filter or join makes differ from its own. */
  readonly inputRows: number;
  readonly columns: readonly Vector[];
  /** For work on this batch. It is freed with it. */
  readonly scope: Scope;
}

export type LaneBatches = AsyncGenerator<LaneBatch, void, undefined>;

/** Computes slots of a workflow over a task's slices, with every table that they look keys up in made ready. */
export class LaneReader implements AsyncDisposable {
  readonly #context: TaskContext;
  readonly #workflow: LoadedWorkflow;
  readonly #finders = new Map<StepNode, Finder>();
  readonly #spilled = new Map<StepNode, SpilledLookup>();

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
    const intercept = this.#interceptor(nodesBehind(slots).filter((node) => node.kind === "step"));
    using scope = arena.open("the current batch");
    for await (const batch of scanner.scan(fields, slices)) {
      const columns = intercept
        ? await pipeline.runWith(scope, batch.columns, batch, intercept)
        : pipeline.run(scope, batch.columns, batch);
      yield { inputRows: batch.rows, columns, scope };
      scope.reset();
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const lookup of this.#spilled.values()) await lookup.remove();
  }

  #interceptor(steps: readonly StepNode[]): Interceptor | undefined {
    const onDevice = deviceInterceptor(this.#context, steps);
    if (this.#spilled.size === 0) return onDevice;
    return (scope, step, inputs, run) =>
      this.#spilled.get(step)?.answer(scope, inputs[0], run) ?? onDevice?.(scope, step, inputs, run) ?? run(inputs);
  }

  async #prepare(slots: readonly Slot[], slices: readonly Slice[], tableBytes: number): Promise<void> {
    const context = this.#context;
    const steps = nodesBehind(slots).filter(
      (node): node is StepNode => node.kind === "step" && node.lookup !== undefined,
    );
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
          this.#workflow.tables[use.table.file],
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
