// Sorted runs are merged in rounds, not row by row. A round takes from every run the rows up to a common bound,
// and one radix sort, small enough for the cache, puts them in order.
import { clamp, type DataType, type FlatVector, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { compareValues, concat, slice } from "@millrace/kernels";
import type { Tuning } from "../runtime/settings.ts";
import type { OrderBy } from "./row-buffer.ts";
import { BLOCK_BYTES, type Run, readRun, type SpillContext } from "./runs.ts";

/** How many runs fit in a quarter of an arena, at about ten blocks' worth of buffers each. */
export function fanIn(arenaBytes: number, tuning: Tuning, runs: readonly Run[] = []): number {
  // Ordinary blocks vary by up to a factor of two, which is allowed for.
  const block = runs.reduce((most, { blockBytes = 0 }) => Math.max(most, blockBytes / 2), BLOCK_BYTES);
  return tuning.fanIn ?? clamp(Math.floor(arenaBytes / (40 * block)), 2, 96);
}

export interface RunLayout {
  readonly types: readonly DataType[];
  readonly keys: readonly OrderBy[];
  /** Set when no key repeats within a run. All rows with one key then come in the same round. */
  readonly distinct?: boolean;
}

/** The part of a run that is in memory. */
class Window {
  columns: readonly Vector[] = [];
  start = 0;
  end = 0;
  /** The rows of the run that are still to be read. */
  unread: number;
  readonly blocks: AsyncGenerator<Batch, void, undefined>;
  scope: Scope;
  #refillAt = 0;

  constructor(context: SpillContext, run: Run, types: readonly DataType[]) {
    this.unread = run.rows;
    this.blocks = readRun(context, run, types);
    this.scope = context.arena.open("merging");
  }

  /** Topping up at half keeps every run's share of a round large. */
  get isLow(): boolean {
    return this.unread > 0 && this.end - this.start <= this.#refillAt;
  }

  async refill(): Promise<void> {
    const block = (await this.blocks.next()).value as Batch;
    using old = this.scope;
    this.scope = old.fork();
    const left = (at: number) => (this.start < this.end ? [slice(old, this.columns[at], this.start, this.end)] : []);
    this.columns = block.columns.map((column, at) => concat(this.scope, [...left(at), column]));
    this.end += block.rows - this.start;
    this.start = 0;
    this.unread -= block.rows;
    this.#refillAt = block.rows >> 1;
  }
}

function compareRows(keys: readonly OrderBy[], a: Window, i: number, b: Window, j: number): number {
  for (const { column, descending } of keys) {
    const order = compareValues(a.columns[column] as FlatVector, i, b.columns[column] as FlatVector, j, descending);
    if (order !== 0) return order;
  }
  return 0;
}

/** The first row of `window` that comes after the last row of `bound`, or that equals it if ties must wait. */
function cutAt(keys: readonly OrderBy[], window: Window, bound: Window, takeTies: boolean): number {
  let [low, high] = [window.start, window.end];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (compareRows(keys, window, middle, bound, bound.end - 1) < (takeTies ? 1 : 0)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Batches that follow one another in key order. Within each, rows are in run order: a stable sort finishes it. */
export async function* mergeRounds(
  context: SpillContext,
  runs: readonly Run[],
  { types, keys, distinct }: RunLayout,
): AsyncGenerator<Batch> {
  using scope = context.arena.open("merging");
  const windows = runs.map((run) => new Window(context, run, types));
  try {
    for (;;) {
      let bound: Window | undefined;
      for (const window of windows) {
        if (window.isLow) await window.refill();
        if (window.unread > 0 && (!bound || compareRows(keys, window, window.end - 1, bound, bound.end - 1) < 0))
          bound = window;
      }
      const pieces: Vector[][] = types.map(() => []);
      let takeTies = true;
      for (const window of windows) {
        const cut = bound ? cutAt(keys, window, bound, takeTies) : window.end;
        if (cut > window.start)
          for (const [at, column] of window.columns.entries()) pieces[at].push(slice(scope, column, window.start, cut));
        window.start = cut;
        // The bound's run may have more of its last key, which later runs must not overtake.
        if (window === bound && !distinct) takeTies = false;
      }
      if (pieces[0].length === 0) return;
      const columns = pieces.map((parts) => concat(scope, parts));
      yield { rows: columns[0].length, columns };
      scope.reset();
    }
  } finally {
    for (const window of windows) {
      window.scope[Symbol.dispose]();
      await window.blocks.return();
    }
  }
}
