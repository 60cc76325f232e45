import { type FlatVector, MiB, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { address, compareValues, concat, kernelsOf, slice } from "@millrace/kernels";
import { oneGroup, type WindowPlan } from "@millrace/ops";
import { RowBuffer } from "../../exchange/row-buffer.ts";
import { removeRuns, SpillWriter } from "../../exchange/runs.ts";
import type { TaskResources } from "../../runtime/task.ts";
import { overLargePartition, type ResultSink } from "./large-partition.ts";

const MOST_HELD_BYTES = 2 * MiB;
const LEAST_BLOCK_BYTES = 256;

/** The last partition so far, which the next batch may continue. Once it is large, it goes to scratch. */
class OpenPartition implements AsyncDisposable {
  readonly #context: TaskResources;
  readonly #plan: WindowPlan;
  readonly #scope: Scope;
  readonly #rows: RowBuffer;
  readonly #mostBytes: number;
  #key: readonly Vector[] | undefined;
  #writer: SpillWriter | undefined;

  constructor(context: TaskResources, plan: WindowPlan) {
    this.#context = context;
    this.#plan = plan;
    this.#scope = context.arena.open(plan.label);
    this.#rows = new RowBuffer(context.arena, plan.label);
    this.#mostBytes = Math.min(MOST_HELD_BYTES, context.memory.reserve("largeGroup") / 2);
  }

  isContinuedBy(columns: readonly Vector[]): boolean {
    const isSame = (part: Vector, at: number) =>
      compareValues(part as FlatVector, 0, columns[at] as FlatVector, 0) === 0;
    return this.#key?.every(isSame) ?? false;
  }

  async add(scope: Scope, columns: readonly Vector[]): Promise<void> {
    this.#key ??= columns.slice(0, this.#plan.order).map((part) => concat(this.#scope, [slice(scope, part, 0, 1)]));
    this.#rows.append(columns);
    if (this.#rows.bytes > this.#mostBytes) await this.#spill(scope);
  }

  /** Computes its results. It is then empty again. */
  async finish(scope: Scope, sink: ResultSink): Promise<void> {
    if (this.#writer) {
      if (this.#rows.rows > 0) await this.#spill(scope);
      await using writer = this.#writer;
      this.#writer = undefined;
      const runs = await writer.finish(1);
      await overLargePartition(this.#context, this.#plan, runs[0], sink);
      await removeRuns(this.#context, runs);
    } else if (this.#key) {
      const columns = this.#rows.drain(scope);
      for (const piece of this.#plan.overPartitions(scope, columns, oneGroup(scope, columns[0])))
        await sink(columns, piece);
    }
    this.#scope.reset();
    this.#key = undefined;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#scope[Symbol.dispose]();
    this.#rows[Symbol.dispose]();
    await this.#writer?.[Symbol.asyncDispose]();
  }

  async #spill(scope: Scope): Promise<void> {
    // One block is read back for the rows themselves, and one for each edge of each window.
    const blockBytes = Math.max(LEAST_BLOCK_BYTES, this.#mostBytes / (1 + 2 * this.#plan.frames.length));
    this.#writer ??= await SpillWriter.open(this.#context);
    await this.#writer.append(0, this.#rows.drain(scope), blockBytes);
  }
}

/** Computes windows over rows that are sorted by partition and order, whatever the size of a partition. */
export async function computeWindows(
  context: TaskResources,
  plan: WindowPlan,
  sorted: AsyncIterable<Batch>,
  sink: ResultSink,
): Promise<void> {
  using scope = context.arena.open(plan.label);
  await using open = new OpenPartition(context, plan);
  for await (const { rows, columns } of sorted) {
    const part = (start: number, end: number) => columns.map((column) => slice(scope, column, start, end));
    let bounds = plan.bounds(scope, columns);
    if (open.isContinuedBy(columns)) {
      await open.add(scope, part(0, bounds[1]));
      bounds = bounds.subarray(1);
    }
    if (bounds.length > 1) {
      await open.finish(scope, sink);
      const [first, last] = [bounds[0], bounds.at(-2)!];
      const [whole, wholeBounds] = [part(first, last), scope.allocate(Int32Array, bounds.length - 1)];
      kernelsOf(scope).shiftOffsets(address(scope, bounds), wholeBounds.length, -first, wholeBounds.byteOffset);
      if (last > first) for (const piece of plan.overPartitions(scope, whole, wholeBounds)) await sink(whole, piece);
      await open.add(scope, part(last, rows));
    }
    scope.reset();
  }
  await open.finish(scope, sink);
}
