import type { Arena, FlatVector, Scope, Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { concat, isSequence, SORT_BYTES_PER_ROW, slice, take } from "@millrace/kernels";
import { orderOf } from "@millrace/ops";
import { batchSizes } from "../runtime/task-memory.ts";
import { BLOCK_BYTES, rowsPerBytes } from "./runs.ts";

/** A sort key: the position of a scalar column, and its direction. Missing values come last. */
export interface OrderBy {
  readonly column: number;
  readonly descending?: boolean;
}

/** The rows at `order`, in batches of several blocks, and at least one for each column. */
export function* inOrder(owner: Scope, columns: readonly Vector[], order: Int32Array): Generator<Batch> {
  using scope = owner.fork();
  const { sortedBytes, valueBytes } = batchSizes(owner.arena.capacity);
  const step = rowsPerBytes(columns, Math.min(Math.max(sortedBytes, columns.length * BLOCK_BYTES), valueBytes));
  for (let start = 0; start < order.length; start += step) {
    const rows = order.subarray(start, start + step);
    const isInPlace = isSequence(scope, rows);
    const pick = (column: Vector) =>
      isInPlace ? slice(scope, column, rows[0], rows[0] + rows.length) : take(scope, column, rows);
    yield { rows: rows.length, columns: columns.map(pick) };
    scope.reset();
  }
}

/** Sorts rows that are in memory, stably. */
export function* sortedBatches(owner: Scope, columns: readonly Vector[], keys: readonly OrderBy[]): Generator<Batch> {
  using scope = owner.fork();
  const order = orderOf(
    scope,
    keys.map(({ column, descending }) => ({ values: columns[column] as FlatVector, descending })),
  );
  yield* inOrder(scope, columns, order);
}

/** Copies of batches, gathered until they are sorted together. */
export class RowBuffer implements Disposable {
  rows = 0;
  readonly #pieces: Scope;
  #columns: Vector[][] = [];

  constructor(arena: Arena, owner: string) {
    this.#pieces = arena.open(owner);
  }

  get bytes(): number {
    return this.#pieces.bytes;
  }

  /** For each column, the batches' copies. */
  get pieces(): readonly (readonly Vector[])[] {
    return this.#columns;
  }

  /** The memory that sorting the rows will take. The pieces are freed before the sort needs its own. */
  get peakBytes(): number {
    return this.#pieces.bytes + Math.max(this.#pieces.bytes, this.rows * SORT_BYTES_PER_ROW);
  }

  append(columns: readonly Vector[]): void {
    for (const [at, column] of columns.entries()) {
      this.#columns[at] ??= [];
      this.#columns[at].push(concat(this.#pieces, [column]));
    }
    this.rows += columns[0].length;
  }

  /** Hands over all the rows, as whole columns in `scope`. */
  drain(scope: Scope): Vector[] {
    const columns = this.#columns.map((pieces) => concat(scope, pieces));
    this.clear();
    return columns;
  }

  clear(): void {
    this.#pieces.reset();
    this.#columns = [];
    this.rows = 0;
  }

  *drainSorted(keys: readonly OrderBy[]): Generator<Batch> {
    if (this.rows === 0) return;
    using scope = this.#pieces.fork();
    yield* sortedBatches(scope, this.drain(scope), keys);
  }

  [Symbol.dispose](): void {
    this.#pieces[Symbol.dispose]();
  }
}
