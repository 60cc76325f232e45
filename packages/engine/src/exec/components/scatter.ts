import type { NumberArray, Scope } from "@millrace/core";
import {
  centreRows,
  type Matrix,
  multiplyAdd,
  multiplyAddTransposed,
  paddedColumns,
  topRows,
  zeroMatrix,
} from "@millrace/kernels";

/** What a `Scatter` has found besides its product and mean. */
export interface Totals {
  readonly rows: number;
  /** The sum of every squared distance from the mean. */
  readonly squares: number;
}

/**
 * The scatter matrix `S`, which is the sum of `(x - mean)(x - mean)'` over rows, or else `S` times a block of vectors.
 * Rows are measured from the first, and moved to the mean at the end: so one pass does, and a large mean costs no digits.
 */
export class Scatter {
  readonly product: Matrix;
  readonly #scope: Scope;
  readonly #block: Matrix | undefined;
  readonly #origin: Float64Array;
  readonly #sums: Float64Array;
  /** Rows wait here, so that the block and the product pass through the cache once for many of them. */
  readonly #waiting: Matrix;
  #waitingRows = 0;
  #rows = 0;
  #squares = 0;

  constructor(scope: Scope, width: number, block: Matrix | undefined, bufferRows: number) {
    this.#scope = scope;
    this.#block = block;
    this.product = zeroMatrix(scope, width, block?.columns ?? width);
    this.#origin = scope.allocate(Float64Array, width);
    this.#sums = scope.zeros(Float64Array, width);
    // With an odd number of cache lines in each, rows do not compete for the same few places in the cache.
    this.#waiting = zeroMatrix(scope, bufferRows, width, 8 * (Math.ceil(width / 8) | 1));
  }

  get isFinite(): boolean {
    return Number.isFinite(this.#squares);
  }

  /** Adds whole rows, given one after another. */
  add(values: NumberArray): void {
    const width = this.#origin.length;
    if (this.#rows === 0) this.#origin.set(values.subarray(0, width));
    for (let at = 0; at < values.length; ) {
      const rows = Math.min((values.length - at) / width, this.#waiting.rows - this.#waitingRows);
      const target = topRows(this.#waiting, rows, this.#waitingRows);
      this.#squares += centreRows(this.#scope, values.subarray(at), this.#origin, target, this.#sums);
      at += rows * width;
      this.#rows += rows;
      this.#waitingRows += rows;
      if (this.#waitingRows === this.#waiting.rows) this.#flush();
    }
  }

  /** Adds other rows by their mean. The caller adds their own product, which is about that mean, to `product`. */
  addMean(mean: Float64Array, { rows, squares }: Totals): void {
    if (this.#rows === 0) this.#origin.set(mean);
    const weight = Math.sqrt(rows);
    const distances = this.#loneRow();
    this.#squares += squares;
    for (let at = 0; at < mean.length; at++) {
      const distance = mean[at] - this.#origin[at];
      distances[at] = weight * distance;
      this.#sums[at] += rows * distance;
      this.#squares += rows * distance * distance;
    }
    this.#rows += rows;
    this.#flush();
  }

  /** Completes `product`. Nothing more can be added. */
  finish(): Totals & { readonly mean: Float64Array } {
    const [mean, sums, rows] = [this.#origin, this.#sums, this.#rows];
    const excess = this.#loneRow();
    let squares = this.#squares;
    for (let at = 0; at < mean.length; at++) {
      excess[at] = sums[at] / Math.sqrt(rows);
      squares -= excess[at] * excess[at];
      mean[at] += sums[at] / rows;
    }
    this.#flush(-1);
    return { rows, squares: Math.max(0, squares), mean };
  }

  #loneRow(): Float64Array {
    this.#flush();
    this.#waitingRows = 1;
    return this.#waiting.values;
  }

  #flush(sign: 1 | -1 = 1): void {
    if (this.#waitingRows === 0) return;
    using scope = this.#scope.fork();
    const block = this.#block;
    const rows = topRows(this.#waiting, this.#waitingRows);
    let right = rows;
    if (block) {
      right = zeroMatrix(scope, rows.rows, block.columns);
      multiplyAdd(scope, right, rows, block);
    }
    if (sign < 0) right = { ...right, values: right.values.map((value) => -value) };
    multiplyAddTransposed(scope, this.product, rows, right, !block);
    this.#waitingRows = 0;
  }
}

/** What a `Scatter` holds, with its block if that has any columns. */
export const scatterBytes = (width: number, blockColumns: number, bufferRows: number): number =>
  8 * (width + 16) * ((2 * blockColumns || paddedColumns(width)) + bufferRows + 2);
