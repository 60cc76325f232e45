import type { Scope } from "@millrace/core";
import { type Matrix, zeroMatrix } from "@millrace/kernels";
import { EigenvalueDecomposition, Matrix as HeapMatrix } from "ml-matrix";

export interface Eigenpairs {
  /** Largest first. */
  readonly values: readonly number[];
  /** A column for each. */
  readonly vectors: Matrix;
}

/** What a decomposition of this size takes on the heap: its input, and the library's copy. */
export const eigenBytes = (size: number): number => 2 * 8 * size * size;

/** The largest eigenpairs of a symmetric matrix, of which only the upper triangle is read. */
export function largestEigenpairs(scope: Scope, { values, rows: size, stride }: Matrix, count = size): Eigenpairs {
  const symmetric = new HeapMatrix(size, size);
  for (let row = 0; row < size; row++) {
    for (let column = row; column < size; column++)
      symmetric.set(row, column, values[row * stride + column]).set(column, row, values[row * stride + column]);
  }
  const { realEigenvalues, eigenvectorMatrix } = new EigenvalueDecomposition(symmetric, { assumeSymmetric: true });
  const vectors = zeroMatrix(scope, size, count);
  for (let row = 0; row < size; row++) {
    for (let column = 0; column < count; column++)
      vectors.values[row * vectors.stride + column] = eigenvectorMatrix.get(row, size - 1 - column);
  }
  return { values: realEigenvalues.toReversed().slice(0, count), vectors };
}
