import { MiB, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { oneGroup, type WindowPlan } from "@millrace/ops";
import { RowBuffer } from "../../exchange/row-buffer.ts";
import { removeRuns, SpillWriter } from "../../exchange/runs.ts";
import type { TaskResources } from "../../runtime/task.ts";
import { GroupCutter } from "../barriers/group-cutter.ts";
import { overLargePartition, type ResultSink } from "./large-partition.ts";

const MOST_HELD_BYTES = 2 * MiB;
const LEAST_BLOCK_BYTES = 256;

/** The last partition so far, which the next batch may continue. Once it is large, it goes to scratch. */
class OpenPartition implements AsyncDisposable {
  readonly #context: TaskResources;
  readonly #plan: WindowPlan;
  readonly #rows: RowBuffer;
  readonly #mostBytes: number;
  #writer: SpillWriter | undefined;

  constructor(context: TaskResources, plan: WindowPlan) {
    this.#context = context;
    this.#plan = plan;
    this.#rows = new RowBuffer(context.arena, plan.label);
    this.#mostBytes = Math.min(MOST_HELD_BYTES, context.memory.reserve("largeGroup") / 2);
  }

  async add(scope: Scope, columns: readonly Vector[]): Promise<void> {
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
    } else if (this.#rows.rows > 0) {
      const columns = this.#rows.drain(scope);
      for (const piece of this.#plan.overPartitions(scope, columns, oneGroup(scope, columns[0])))
        await sink(columns, piece);
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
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
  using cutter = new GroupCutter(context.arena, plan.label, [...Array(plan.order).keys()]);
  for await (const { columns } of sorted) {
    const { continued, whole, opened } = cutter.cut(scope, columns, plan.bounds(scope, columns));
    if (continued) await open.add(scope, continued);
    if (opened) await open.finish(scope, sink);
    if (whole)
      for (const piece of plan.overPartitions(scope, whole.columns, whole.bounds)) await sink(whole.columns, piece);
    if (opened) await open.add(scope, opened);
    scope.reset();
  }
  await open.finish(scope, sink);
}
