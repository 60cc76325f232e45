// Block Lanczos from a random start, with full reorthogonalisation and thick restarts. Each pass over the data multiplies
// the scatter matrix by the newest block of an orthonormal basis. What is new in the product becomes the next block, and
// the best vectors within the whole basis are the estimate. The basis lies in scratch, and only two blocks are in memory.
import type { Scope } from "@millrace/core";
import { type Matrix, multiplyAdd, multiplyAddTransposed, topRows, zeroMatrix } from "@millrace/kernels";
import type { ComponentsStatistic } from "@millrace/ops";
import type { Run } from "../../exchange/runs.ts";
import type { TaskContext } from "../context.ts";
import { type Iteration, LEAST_BASIS_BLOCKS } from "./method.ts";
import { loadMatrix, storeMatrix } from "./stored-matrix.ts";
import { type Eigenpairs, largestEigenpairs } from "./symmetric-eigen.ts";

/** Each pass decomposes a matrix as large as the basis, in cubic time. */
const MOST_BASIS_COLUMNS = 192;
const KEPT_BLOCKS = 2;
/** Two rounds make a block orthonormal. One that is nearly dependent needs more, each of which gains seven digits. */
const MOST_ROUNDS = 5;
const LEAST_GRAM_SHARE = 1e-14;
/** Rounding leaves residuals of about this share of the largest eigenvalue. */
const ROUNDING = 1e-13;
const STEP_ROWS = 1024;

export interface Solution extends Eigenpairs {
  readonly passes: number;
  readonly residual: number;
}

/** The most vectors that the basis of a matrix this wide has. It must leave room for a new block. */
export const mostBasisColumns = ({ rows: width, columns }: Matrix): number =>
  columns * Math.max(LEAST_BASIS_BLOCKS, Math.floor(Math.min(MOST_BASIS_COLUMNS, width - columns) / columns));

function times(scope: Scope, a: Matrix, b: Matrix): Matrix {
  const out = zeroMatrix(scope, a.rows, b.columns);
  multiplyAdd(scope, out, a, b);
  return out;
}

function innerProducts(scope: Scope, a: Matrix, b: Matrix): Matrix {
  const out = zeroMatrix(scope, a.columns, b.columns);
  multiplyAddTransposed(scope, out, a, b);
  return out;
}

function multiplyInPlace(owner: Scope, block: Matrix, square: Matrix): void {
  using scope = owner.fork();
  for (let first = 0; first < block.rows; first += STEP_ROWS) {
    const rows = topRows(block, Math.min(STEP_ROWS, block.rows - first), first);
    rows.values.set(times(scope, rows, square).values);
    scope.reset();
  }
}

function copyInto(target: Matrix, source: Matrix, firstRow: number, firstColumn: number): void {
  for (let row = 0; row < source.rows; row++) {
    const values = source.values.subarray(row * source.stride, row * source.stride + source.columns);
    target.values.set(values, (firstRow + row) * target.stride + firstColumn);
  }
}

function diagonal(scope: Scope, entries: readonly number[]): Matrix {
  const matrix = zeroMatrix(scope, entries.length, entries.length);
  for (const [at, entry] of entries.entries()) matrix.values[at * (matrix.stride + 1)] = entry;
  return matrix;
}

/**
 * Brings a block nearer to orthonormal, by the eigenvectors of its inner products. The block as it was is the new one
 * times `factor`. Directions too small to measure are not dropped, but enlarged for the next round.
 */
function normalise(scope: Scope, block: Matrix): { factor: Matrix; wasClose: boolean } {
  const { values, vectors } = largestEigenpairs(scope, innerProducts(scope, block, block));
  const lengths = values.map((value) => Math.sqrt(Math.max(value, LEAST_GRAM_SHARE * values[0])));
  const inverses = lengths.map((length) => length && 1 / length);
  multiplyInPlace(scope, block, times(scope, vectors, diagonal(scope, inverses)));
  return {
    factor: innerProducts(
      scope,
      times(scope, vectors, diagonal(scope, lengths)),
      diagonal(
        scope,
        lengths.map(() => 1),
      ),
    ),
    wasClose: values.every((value) => value > 0.5 && value < 2),
  };
}

/** One pass's step. `product` is the scatter matrix times the newest block, and `spare` has its shape. Both are overwritten. */
export class LanczosStep {
  readonly #context: TaskContext;
  readonly #scope: Scope;
  readonly #earlier: Iteration | undefined;
  readonly #basis: readonly Run[];
  readonly #product: Matrix;
  readonly #spare: Matrix;

  constructor(context: TaskContext, scope: Scope, earlier: Iteration | undefined, product: Matrix, spare: Matrix) {
    this.#context = context;
    this.#scope = scope;
    this.#earlier = earlier;
    this.#basis = earlier?.basis ?? [];
    this.#product = product;
    this.#spare = spare;
  }

  async run({ components, tolerance, maxPasses }: ComponentsStatistic): Promise<Solution | Iteration> {
    const [context, scope, basis, product] = [this.#context, this.#scope, this.#basis, this.#product];
    const { rows: width, columns } = product;
    const passes = (this.#earlier?.passes ?? 0) + 1;
    const projected = await this.#earlierProjection();
    const remainder = await this.#orthonormalise(projected);
    // The random block is not orthonormal, so the basis starts with its product.
    if (basis.length === 0) return { passes, width, basis: [await storeMatrix(context, product.values)] };

    const { values, vectors } = largestEigenpairs(scope, projected, Math.min(KEPT_BLOCKS, basis.length) * columns);
    // Only the newest block's product leaves the basis, so that is all there is to an estimate's residual.
    const residuals = times(scope, remainder, topRows(vectors, columns, vectors.rows - columns));
    const squares = innerProducts(scope, residuals, residuals);
    const residual = values.slice(0, components).reduce((most, value, at) => {
      const length = Math.sqrt(squares.values[at * (squares.stride + 1)]);
      return length <= ROUNDING * values[0] ? most : Math.max(most, length / Math.max(value, ROUNDING * values[0]));
    }, 0);
    if (residual <= tolerance || passes >= maxPasses)
      return { values, vectors: await this.#combine(vectors, 0), passes, residual };

    const next = await storeMatrix(context, product.values);
    if (projected.rows + columns <= mostBasisColumns(product))
      return { passes, width, basis: [...basis, next], projected: await storeMatrix(context, projected.values) };
    const kept: Run[] = [];
    for (let first = 0; first < values.length; first += columns)
      kept.push(await storeMatrix(context, (await this.#combine(vectors, first)).values));
    return {
      passes,
      width,
      basis: [...kept, next],
      projected: await storeMatrix(context, diagonal(scope, values).values),
    };
  }

  /** The scatter matrix in the terms of the basis, without the newest block's columns. Only its upper triangle counts. */
  async #earlierProjection(): Promise<Matrix> {
    const { columns } = this.#product;
    const size = this.#basis.length * columns;
    const projected = zeroMatrix(this.#scope, size, size);
    if (!this.#earlier?.projected) return projected;
    using scope = this.#scope.fork();
    const earlier = zeroMatrix(scope, size - columns, size - columns);
    await loadMatrix(this.#context, this.#earlier.projected, earlier.values);
    copyInto(projected, earlier, 0, 0);
    return projected;
  }

  /** Turns the product into the next block, and completes `projected`. What lay outside the basis is that block times the result. */
  async #orthonormalise(projected: Matrix): Promise<Matrix> {
    const [scope, product, block] = [this.#scope, this.#product, this.#spare];
    const { columns } = product;
    let remainder = diagonal(scope, Array<number>(columns).fill(1));
    for (let round = 0; round < MOST_ROUNDS; round++) {
      for (const [at, run] of this.#basis.entries()) {
        await loadMatrix(this.#context, run, block.values);
        using temporary = scope.fork();
        const overlap = innerProducts(temporary, block, product);
        if (round === 0) copyInto(projected, overlap, at * columns, projected.columns - columns);
        multiplyAdd(temporary, product, block, { ...overlap, values: overlap.values.map((value) => -value) });
      }
      const { factor, wasClose } = normalise(scope, product);
      remainder = times(scope, factor, remainder);
      if (wasClose && round > 0) break;
    }
    return remainder;
  }

  /** A block of the vectors that these columns of `weights` make of the basis. It takes the product's place. */
  async #combine(weights: Matrix, firstColumn: number): Promise<Matrix> {
    const [out, block] = [this.#product, this.#spare];
    const { columns } = out;
    out.values.fill(0);
    for (const [at, run] of this.#basis.entries()) {
      await loadMatrix(this.#context, run, block.values);
      const own = topRows(weights, columns, at * columns);
      multiplyAdd(this.#scope, out, block, { ...own, values: own.values.subarray(firstColumn), columns });
    }
    return out;
  }
}
