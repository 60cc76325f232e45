import { type Arena, type FlatVector, type Scope, sumOf, type Vector, vectorBytes } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { concat, isSequence, SORT_BYTES_PER_ROW, type SortKey, slice, take } from "@millrace/kernels";
import { orderOf } from "@millrace/ops";
import { batchSizes } from "../runtime/task-memory.ts";
import { BLOCK_BYTES, MOST_BLOCK_BYTES, rowsPerBytes } from "./runs.ts";

/** A sort key: the position of a scalar column, and its direction. Missing values come last. */
export interface OrderBy {
  readonly column: number;
  readonly descending?: boolean;
}

/** With fewer columns, the rows of a batch are gathered about as fast from them all. */
const LEAST_WIDE_COLUMNS = 3;

/** The rows of a batch that has several blocks, and at least `columnBytes` for each column. */
function batchRows({ capacity }: Arena, columns: readonly Vector[], columnBytes: number): number {
  const { sortedBytes, valueBytes } = batchSizes(capacity);
  return rowsPerBytes(columns, Math.min(Math.max(sortedBytes, columns.length * columnBytes), valueBytes));
}

function* inBatches(owner: Scope, columns: readonly Vector[]): Generator<Batch> {
  using scope = owner.fork();
  const [{ length }] = columns;
  const step = batchRows(owner.arena, columns, MOST_BLOCK_BYTES);
  for (let start = 0; start < length; start += step) {
    const end = Math.min(length, start + step);
    yield { rows: end - start, columns: columns.map((column) => slice(scope, column, start, end)) };
    scope.reset();
  }
}

const sortKeys = (keys: readonly OrderBy[], columnAt: (column: number) => Vector): SortKey[] =>
  keys.map(({ column, descending }) => ({ values: columnAt(column) as FlatVector, descending }));

/** The rows at `order`, in batches. */
export function* inOrder(owner: Scope, columns: readonly Vector[], order: Int32Array): Generator<Batch> {
  using scope = owner.fork();
  const step = batchRows(owner.arena, columns, BLOCK_BYTES);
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
    sortKeys(keys, (column) => columns[column]),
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
    yield* this.drainByColumns(scope, keys) ?? sortedBatches(scope, this.drain(scope), keys);
  }

  /**
   * Sorts wide rows one whole column at a time, each while joining its pieces has left it in the processor's cache.
   * Gathered a batch at a time, every value would miss. It leaves rows that are narrow, or that it has no room for.
   */
  drainByColumns(scope: Scope, keys: readonly OrderBy[]): Iterable<Batch> | undefined {
    if (this.#columns.length < LEAST_WIDE_COLUMNS || !this.#hasRoomByColumns(keys)) return undefined;
    using held = scope.fork();
    using joined = scope.fork();
    const columnAt = (column: number) => concat(joined, this.#columns[column]);
    const order = orderOf(held, sortKeys(keys, columnAt));
    const columns = this.#columns.map((_, column) => {
      joined.reset();
      return take(scope, columnAt(column), order);
    });
    this.clear();
    return inBatches(scope, columns);
  }

  /** The pieces stay until the end, so it takes a little more than `peakBytes`. */
  #hasRoomByColumns(keys: readonly OrderBy[]): boolean {
    const { arena } = this.#pieces;
    const sizes = this.#columns.map((pieces) => sumOf(pieces, vectorBytes) + this.rows);
    const sortBytes = this.rows * SORT_BYTES_PER_ROW;
    const largest = sizes.reduce((most, bytes) => Math.max(most, bytes));
    return (
      arena.canAllocate(...keys.map(({ column }) => sizes[column]), 2 * sortBytes) &&
      arena.canAllocate(sortBytes, 2 * largest, ...sizes)
    );
  }

  [Symbol.dispose](): void {
    this.#pieces[Symbol.dispose]();
  }
}
