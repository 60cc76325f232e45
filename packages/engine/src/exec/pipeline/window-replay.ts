import { type FixedVector, INT32, INT64, type Scope, type Vector, vectorOf } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { concat, concatColumns, flatten, repeat } from "@millrace/kernels";
import { markListed, marksFirsts, orderedRows, type StepNode, spreadResults } from "@millrace/ops";
import { readJson } from "@millrace/storage";
import { type ReadContext, readRun } from "../../exchange/runs.ts";
import { cutRun, rowsBefore } from "../../exchange/sparse-index.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import { resultLayout, resultsName, type WindowResults } from "./window-results.ts";

const ordinalAt = (ordinals: Vector, row: number): number => Number((ordinals as FixedVector).values[row]);

const NO_ROWS: Batch = { rows: 0, columns: [] };

const rowsBelow = (scope: Scope, results: readonly Vector[], ordinal: number): number =>
  rowsBefore(results, [{ column: 0 }], [vectorOf(scope, INT64, [BigInt(ordinal)])]);

/** A block lasts only until the next is read. */
const copyRows = (scope: Scope, columns: readonly Vector[], start: number, end: number): Vector[] =>
  columns.map((column) => concat(scope, [column], { starts: [start], ends: [end] }));

const joinPieces = (scope: Scope, pieces: readonly Vector[][]): Vector[] =>
  pieces.length === 1 ? pieces[0] : concatColumns(scope, pieces);

async function replayFirsts(scope: Scope, reader: ResultReader, given: Vector): Promise<Vector> {
  const ordinals = flatten(scope, given) as FixedVector;
  const { length } = ordinals;
  const listed =
    length > 0 && (await reader.readBetween(scope, ordinalAt(ordinals, 0), ordinalAt(ordinals, length - 1) + 1));
  if (!listed) return repeat(scope, INT32, null, length);
  return markListed(scope, ordinals, listed[0] as FixedVector, (listed[1] as FixedVector<Int32Array>).values);
}

/** Reads the results of windows that shared a sort, from any row of the table on. */
class ResultReader {
  readonly results: WindowResults;
  /** Those of the current batch, which each of the windows asks for. */
  current: readonly Vector[] | undefined;
  readonly #context: ReadContext;
  #blocks: AsyncGenerator<Batch, void, undefined> | undefined;
  #block = NO_ROWS;
  #used = 0;
  #bucket = 0;
  /** It can go on to any ordinal from this one, without starting again. */
  #next = Number.POSITIVE_INFINITY;

  constructor(context: ReadContext, results: WindowResults) {
    this.#context = context;
    this.results = results;
  }

  /** `count` results, from the first whose ordinal is at least `from`. */
  async read(scope: Scope, from: number, count: number): Promise<Vector[]> {
    await this.#seek(from);
    const pieces: Vector[][] = [];
    let last = from;
    for (let left = count; left > 0; ) {
      if (this.#used === this.#block.rows) [this.#block, this.#used] = [(await this.#blocks!.next()).value!, 0];
      const { rows, columns } = this.#block;
      const start = Math.max(this.#used, rowsBelow(scope, columns, from));
      this.#used = Math.min(rows, start + left);
      if (this.#used === start) continue;
      pieces.push(copyRows(scope, columns.slice(1), start, this.#used));
      left -= this.#used - start;
      last = ordinalAt(columns[0], this.#used - 1);
    }
    this.#next = last + 1;
    return joinPieces(scope, pieces);
  }

  /** The ordinals and results that there are from ordinal `from` up to `to`. Undefined if there are none. */
  async readBetween(scope: Scope, from: number, to: number): Promise<Vector[] | undefined> {
    await this.#seek(from);
    const pieces: Vector[][] = [];
    do {
      if (this.#used === this.#block.rows)
        [this.#block, this.#used] = [(await this.#blocks!.next()).value ?? NO_ROWS, 0];
      if (this.#block === NO_ROWS) break;
      const { columns } = this.#block;
      const [start, end] = [from, to].map((ordinal) => rowsBelow(scope, columns, ordinal));
      if (start < end) pieces.push(copyRows(scope, columns, start, end));
      this.#used = end;
    } while (this.#used === this.#block.rows);
    this.#next = to;
    return pieces.length > 0 ? joinPieces(scope, pieces) : undefined;
  }

  async close(): Promise<void> {
    await this.#blocks?.return();
  }

  async #seek(from: number): Promise<void> {
    const isOnTheWay = from >= this.#next && Math.floor(from / this.results.bucketRows) <= this.#bucket;
    // A batch that runs out of memory is read again, and may have ended the generator.
    this.#next = Number.POSITIVE_INFINITY;
    if (isOnTheWay) return;
    await this.close();
    [this.#blocks, this.#used] = [this.#blocksFrom(from), this.#block.rows];
  }

  async *#blocksFrom(from: number): AsyncGenerator<Batch, void, undefined> {
    const { types, bucketRows, runs } = this.results;
    const layout = resultLayout(types);
    using scope = this.#context.arena.open("reading a window's results");
    const bound = [vectorOf(scope, INT64, [BigInt(from)])];
    for (this.#bucket = Math.floor(from / bucketRows); this.#bucket < runs.length; this.#bucket++) {
      const run = runs[this.#bucket];
      if (run) yield* readRun(this.#context, await cutRun(this.#context, run, layout, bound), layout.types);
    }
  }
}

/** Stands in for the windows among a pipeline's steps, with the results that earlier stages left. */
export class WindowReplay implements AsyncDisposable {
  readonly #readers: ReadonlyMap<string, ResultReader>;

  /** Undefined if no step is a window. */
  static async open(context: ReadContext, { tables }: LoadedWorkflow, steps: readonly StepNode[]) {
    const readers = new Map<string, ResultReader>();
    for (const { window } of steps) {
      if (!window || readers.has(window.id)) continue;
      const results = (await readJson<WindowResults>(context.store, tables[resultsName(window)].uri))!;
      const reader = new ResultReader(context, results);
      for (const id of results.windows) readers.set(id, reader);
    }
    return readers.size > 0 ? new WindowReplay(readers) : undefined;
  }

  private constructor(readers: ReadonlyMap<string, ResultReader>) {
    this.#readers = readers;
  }

  async answer(scope: Scope, step: StepNode, inputs: readonly Vector[]): Promise<readonly Vector[]> {
    const { window, outputs } = step;
    const reader = this.#readers.get(window!.id)!;
    if (marksFirsts(step)) return [await replayFirsts(scope, reader, inputs[0])];
    const { windows, firsts, types } = reader.results;
    if (!reader.current) {
      const [order, ordinals] = inputs;
      const rows = orderedRows(scope, order);
      const count = (rows ?? order).length;
      if (count === 0) reader.current = types.map((type) => repeat(scope, type, null, order.length));
      else {
        const found = await reader.read(scope, ordinalAt(flatten(scope, ordinals), 0), count);
        reader.current = rows ? spreadResults(scope, found, rows, order.length) : found;
      }
    }
    const first = firsts[windows.indexOf(window!.id)];
    return reader.current.slice(first, first + outputs.length);
  }

  /** It is called before each batch. A reader finds its own place, so there is nothing to put back. */
  checkpoint(): () => void {
    for (const reader of this.#readers.values()) reader.current = undefined;
    return () => {};
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const reader of this.#readers.values()) await reader.close();
  }
}
