import type { Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { fanIn, mergeRounds, type RunLayout } from "./merge.ts";
import { RowBuffer, sortedBatches } from "./row-buffer.ts";
import { type Run, removeRuns, type SpillContext, writeRun } from "./runs.ts";

/** Merges up to `fanIn` sorted runs. Equal keys keep the order of the runs. */
async function* mergeSorted(context: SpillContext, runs: readonly Run[], layout: RunLayout): AsyncGenerator<Batch> {
  using scope = context.arena.open("merging");
  for await (const { columns } of mergeRounds(context, runs, layout)) yield* sortedBatches(scope, columns, layout.keys);
}

/** Merges any number of sorted runs, in levels if need be, in this many quarters of the arena. The runs are left as they are. */
export async function* mergeAll(
  context: SpillContext,
  given: readonly Run[],
  layout: RunLayout,
  quarters = 1,
): AsyncGenerator<Batch> {
  const most = fanIn(quarters * context.arena.capacity, context.tuning, given);
  const runs = [...given];
  const made = new Set<Run>();
  try {
    for (let at = 0; runs.length > most; at = at + 2 < runs.length ? at + 1 : 0) {
      const neighbours = runs.slice(at, at + Math.min(most, runs.length - most + 1));
      const merged = await writeRun(context, mergeSorted(context, neighbours, layout));
      made.add(merged);
      runs.splice(at, neighbours.length, merged);
      await removeRuns(
        context,
        neighbours.filter((run) => made.delete(run)),
      );
    }
    yield* mergeSorted(context, runs, layout);
  } finally {
    await removeRuns(context, [...made]);
  }
}

/** A stable sort of any number of rows within a budget. */
export class Sorter implements AsyncDisposable {
  readonly #context: SpillContext;
  readonly #layout: RunLayout;
  readonly #budget: number;
  readonly #buffer: RowBuffer;
  readonly #runs: Run[] = [];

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
    yield* mergeAll(this.#context, this.#runs, this.#layout);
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
