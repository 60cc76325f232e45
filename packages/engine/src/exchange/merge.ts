// Sorted runs are merged in rounds, not row by row. A round takes from every run the rows up to a common bound,
// and one radix sort, small enough for the cache, puts them in order.

import {
  type Arena,
  clamp,
  type DataType,
  type FlatVector,
  MiB,
  type Scope,
  sumOf,
  type Vector,
  vectorBytes,
} from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { compareValues, concatColumns, slice } from "@millrace/kernels";
import { batchSizes } from "../runtime/task-memory.ts";
import type { Tuning } from "../runtime/tuning.ts";
import { type OrderBy, sortedBatches } from "./row-buffer.ts";
import {
  BLOCK_BYTES,
  MOST_BLOCK_BYTES,
  type ReadContext,
  type Run,
  readRun,
  removeRuns,
  type SpillContext,
  writeRun,
} from "./runs.ts";

/** A run that is being merged has about this many blocks' worth of buffers. */
const BLOCKS_PER_RUN = 8;
const MOST_FAN_IN = 96;
const LEAST_ROUND_BYTES = 1.5 * MiB;

/** How many runs can be merged at once in this much memory. */
export function fanIn(bytes: number, tuning: Tuning, runs: readonly Run[] = []): number {
  // Ordinary blocks vary by up to a factor of two, which is allowed for.
  const block = runs.reduce((most, { blockBytes }) => Math.max(most, blockBytes / 2), BLOCK_BYTES);
  return tuning.fanIn ?? clamp(Math.floor(bytes / (BLOCKS_PER_RUN * block)), 2, MOST_FAN_IN);
}

/** The size of block with which this many runs can still be merged at once. Each block has a cost, whatever its size. */
export const blockBytesFor = (mergeBytes: number, runs: number): number =>
  clamp(mergeBytes / (BLOCKS_PER_RUN * runs), BLOCK_BYTES, MOST_BLOCK_BYTES);

export interface RunLayout {
  readonly types: readonly DataType[];
  readonly keys: readonly OrderBy[];
  /** How many of the first keys ranges are cut by. By default, all. */
  readonly rangeKeys?: number;
}

export interface MergeLayout extends RunLayout {
  /**
   * Set when no key repeats within a run. It makes one sorted row of the rows with each key, all of which it is
   * given at once.
   */
  readonly combine?: (scope: Scope, columns: readonly Vector[]) => Iterable<Batch>;
}

type BatchStream = AsyncGenerator<Batch, void, undefined>;

/** The part of a sorted stream that is in memory. */
class Front {
  columns: readonly Vector[] = [];
  start = 0;
  end = 0;
  hasMore = true;
  /** To the last round, and whether no other stream did. */
  gaveRows = false;
  gaveAlone = false;
  readonly batches: BatchStream;
  scope: Scope;
  /** The bytes that it offers to a round. */
  shareBytes: number;
  #rowsPerByte = 0;
  #blockRows = 0;
  /** Whether `columns` are the stream's own, and so last only until its next batch. */
  #isBorrowed = false;

  constructor(arena: Arena, batches: BatchStream, shareBytes: number) {
    this.batches = batches;
    this.scope = arena.open("merging");
    this.shareBytes = shareBytes;
  }

  /** Topping up early keeps every stream's share of a round large. It takes a copy, which a lone giver is spared. */
  get isLow(): boolean {
    const leastRows = this.gaveAlone ? 0 : Math.min(this.#share, this.#blockRows) >> 1;
    return this.hasMore && this.end - this.start <= leastRows;
  }

  /** The last row that it offers to a round. */
  get last(): number {
    return Math.min(this.end, this.start + this.#share) - 1;
  }

  /** Whether rows may follow those that it offers. */
  get goesOn(): boolean {
    return this.hasMore || this.last < this.end - 1;
  }

  async refill(): Promise<void> {
    if (this.#isBorrowed && this.start < this.end) this.#copyRest();
    const { value: block } = await this.batches.next();
    this.hasMore = block !== undefined;
    if (!block) return;
    const isPlain = block.columns.every(({ layout }) => layout !== "dictionary");
    if (this.start < this.end || !isPlain) this.#copyRest(block);
    else {
      this.scope.reset();
      this.columns = block.columns;
      this.start = 0;
      this.end = block.rows;
      this.#isBorrowed = true;
    }
    this.#rowsPerByte = block.rows / Math.max(1, sumOf(block.columns, vectorBytes));
    this.#blockRows = block.rows;
  }

  /** Moves the rows that are left into its own memory, followed by those of `block`. */
  #copyRest(block?: Batch): void {
    using old = this.scope;
    this.scope = old.fork();
    const rest = this.start < this.end ? [{ columns: this.columns, start: this.start, end: this.end }] : [];
    const parts = block ? [...rest, { columns: block.columns, start: 0, end: block.rows }] : rest;
    const ranges = { starts: parts.map(({ start }) => start), ends: parts.map(({ end }) => end) };
    this.columns = concatColumns(
      this.scope,
      parts.map(({ columns }) => columns),
      ranges,
    );
    this.start = 0;
    this.end = this.columns[0].length;
    this.#isBorrowed = false;
  }

  get #share(): number {
    return Math.max(1, Math.floor(this.shareBytes * this.#rowsPerByte));
  }
}

function compareRows(keys: readonly OrderBy[], a: Front, i: number, b: Front, j: number): number {
  for (const { column, descending } of keys) {
    const order = compareValues(a.columns[column] as FlatVector, i, b.columns[column] as FlatVector, j, descending);
    if (order !== 0) return order;
  }
  return 0;
}

/** The first row of `front` that comes after row `last` of `bound`, or that equals it if ties must wait. */
function cutAt(keys: readonly OrderBy[], front: Front, bound: Front, last: number, takeTies: boolean): number {
  let low = front.start;
  let high = front.last + 1;
  // The first row is tried first, since runs that hardly overlap mostly have none to give.
  for (let middle = low; low < high; middle = (low + high) >> 1) {
    if (compareRows(keys, front, middle, bound, last) < (takeTies ? 1 : 0)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Takes from every front the rows up to the least of their last ones. Gives the fronts that had any, and which. */
function takeRound(fronts: readonly Front[], keys: readonly OrderBy[], areDistinct: boolean) {
  let bound: Front | undefined;
  for (const front of fronts)
    if (front.goesOn && (!bound || compareRows(keys, front, front.last, bound, bound.last) < 0)) bound = front;
  const last = bound?.last ?? 0;
  const round = { givers: [] as Front[], starts: [] as number[], ends: [] as number[] };
  let takeTies = true;
  for (const front of fronts) {
    const cut = bound ? cutAt(keys, front, bound, last, takeTies) : front.end;
    front.gaveRows = cut > front.start;
    if (front.gaveRows) {
      round.givers.push(front);
      round.starts.push(front.start);
      round.ends.push(cut);
    }
    front.start = cut;
    // The bound's run may have more of its last key, which later runs must not overtake.
    if (front === bound && !areDistinct) takeTies = false;
  }
  return round;
}

const lowAmong = (fronts: readonly Front[]): Front | undefined => fronts.find(({ isLow }) => isLow);

/**
 * Batches that follow one another in key order. Within each, rows are in the order of the streams, so a stable sort
 * finishes it. If no key repeats within a stream, `areDistinct` keeps all the rows with one key in one batch.
 */
export async function* mergeRounds(
  arena: Arena,
  streams: readonly BatchStream[],
  layout: RunLayout,
  areDistinct: boolean,
): BatchStream {
  using scope = arena.open("merging");
  // Rounds vary, and nearly all should come out as one sorted batch.
  const roundBytes = Math.max(LEAST_ROUND_BYTES, 0.75 * batchSizes(arena.capacity).sortedBytes);
  const shareAmong = (runs: number) => Math.max(BLOCK_BYTES, roundBytes / runs);
  const fronts = streams.map((batches) => new Front(arena, batches, shareAmong(streams.length)));
  try {
    for (;;) {
      for (let low = lowAmong(fronts); low; low = lowAmong(fronts)) await low.refill();
      const { givers, ...ranges } = takeRound(fronts, layout.keys, areDistinct);
      if (givers.length === 0) return;
      // The runs that gave rows to this round will likely give the next, which should be no smaller for their being few.
      for (const front of fronts) {
        front.shareBytes = shareAmong(front.gaveRows ? givers.length : fronts.length);
        front.gaveAlone = front.gaveRows && givers.length === 1;
      }
      const columns =
        givers.length === 1
          ? givers[0].columns.map((column) => slice(scope, column, ranges.starts[0], ranges.ends[0]))
          : concatColumns(
              scope,
              givers.map((front) => front.columns),
              ranges,
            );
      yield { rows: columns[0].length, columns };
      scope.reset();
    }
  } finally {
    for (const front of fronts) {
      front.scope[Symbol.dispose]();
      await front.batches.return();
    }
  }
}

async function* mergeOnce(context: ReadContext, runs: readonly Run[], layout: MergeLayout): BatchStream {
  const { types, keys, combine } = layout;
  using scope = context.arena.open("merging");
  const streams = runs.map((run) => readRun(context, run, types));
  for await (const { columns } of mergeRounds(context.arena, streams, layout, combine !== undefined)) {
    yield* combine?.(scope, columns) ?? sortedBatches(scope, columns, keys);
    scope.reset();
  }
}

/**
 * Merges any number of sorted runs in this much memory, in levels if need be. Equal keys keep the order of the runs,
 * which are left as they are.
 */
export async function* mergeRuns(
  context: SpillContext,
  given: readonly Run[],
  layout: MergeLayout,
  bytes: number,
): BatchStream {
  const most = fanIn(bytes, context.tuning, given);
  const runs = given.filter(({ rows }) => rows > 0);
  const made = new Set<Run>();
  try {
    for (let at = 0; runs.length > most; at = at + 2 < runs.length ? at + 1 : 0) {
      const neighbours = runs.slice(at, at + Math.min(most, runs.length - most + 1));
      const merged = await writeRun(context, mergeOnce(context, neighbours, layout));
      made.add(merged);
      runs.splice(at, neighbours.length, merged);
      await removeRuns(
        context,
        neighbours.filter((run) => made.delete(run)),
      );
    }
    yield* mergeOnce(context, runs, layout);
  } finally {
    await removeRuns(context, [...made]);
  }
}
