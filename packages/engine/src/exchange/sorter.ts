import type { Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { fanIn, mergeRounds, type RunLayout } from "./merge.ts";
import { RowBuffer, sortedBatches } from "./row-buffer.ts";
import { type Run, removeRuns, type SpillContext, writeRun } from "./runs.ts";

/** Merges up to `fanIn` sorted runs. Equal keys keep the order of the runs. */
export async function* mergeSorted(
  context: SpillContext,
  runs: readonly Run[],
  layout: RunLayout,
): AsyncGenerator<Batch> {
  using scope = context.arena.open("merging");
  for await (const { columns } of mergeRounds(context, runs, layout)) yield* sortedBatches(scope, columns, layout.keys);
}

/** A stable sort of any number of rows within a budget. */
export class Sorter implements AsyncDisposable {
  readonly #context: SpillContext;
  readonly #layout: RunLayout;
  readonly #budget: number;
  readonly #buffer: RowBuffer;
  #runs: Run[] = [];

  constructor(context: SpillContext, owner: string, layout: RunLayout, budget: number) {
    this.#context = context;
    this.#layout = layout;
    this.#budget = budget;
    this.#buffer = new RowBuffer(context.arena, owner);
  }

  async append(columns: readonly Vector[]): Promise<void> {
    this.#buffer.append(columns);
    if (this.#buffer.peakBytes >= this.#budget) await this.#spill();
  }

  async *sorted(): AsyncGenerator<Batch> {
    if (this.#runs.length === 0) return yield* this.#buffer.drainSorted(this.#layout.keys);
    await this.#spill();
    const context = this.#context;
    const most = fanIn(context.arena.capacity, context.tuning);
    for (let at = 0; this.#runs.length > most; at = at + 2 < this.#runs.length ? at + 1 : 0) {
      const neighbours = this.#runs.slice(at, at + Math.min(most, this.#runs.length - most + 1));
      this.#runs.splice(at, neighbours.length, await writeRun(context, mergeSorted(context, neighbours, this.#layout)));
      await removeRuns(context, neighbours);
    }
    yield* mergeSorted(context, this.#runs, this.#layout);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#buffer[Symbol.dispose]();
    await removeRuns(this.#context, this.#runs);
  }

  async #spill(): Promise<void> {
    if (this.#buffer.rows > 0)
      this.#runs.push(await writeRun(this.#context, this.#buffer.drainSorted(this.#layout.keys)));
  }
}
