import {
  type DataType,
  type FixedVector,
  type ListVector,
  listVector,
  type NumberArray,
  type Scope,
} from "@millrace/core";
import { checkOffset, evenOffsets } from "./rows.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";

/** Row `i` starts at `values[i * stride]`. */
export interface Matrix {
  readonly values: Float64Array;
  readonly rows: number;
  readonly columns: number;
  readonly stride: number;
}

/** Products are written four columns at a time. */
export const paddedColumns = (columns: number): number => 4 * Math.ceil(columns / 4);

export function zeroMatrix(scope: Scope, rows: number, columns: number, stride = paddedColumns(columns)): Matrix {
  return { values: scope.zeros(Float64Array, rows * stride), rows, columns, stride };
}

/** Some consecutive rows, sharing the matrix's memory. */
export const topRows = (matrix: Matrix, rows: number, first = 0): Matrix => ({
  ...matrix,
  rows,
  values: matrix.values.subarray(first * matrix.stride, (first + rows) * matrix.stride),
});

function product(scope: Scope, out: Matrix, a: Matrix, b: Matrix, isTransposed: boolean, upperOnly: boolean): void {
  const [rowStep, depthStep] = isTransposed ? [8, 8 * a.stride] : [8 * a.stride, 8];
  const left = [address(scope, a.values), rowStep, depthStep] as const;
  const right = [address(scope, b.values), 8 * b.stride] as const;
  const shape = [isTransposed ? a.columns : a.rows, b.rows, b.columns] as const;
  kernelsOf(scope).multiplyAdd(...left, ...right, out.values.byteOffset, 8 * out.stride, ...shape, +upperOnly);
}

/** `out += a b`, where `out` is from `zeroMatrix`. A row's result does not depend on the other rows, to the last bit. */
export const multiplyAdd = (scope: Scope, out: Matrix, a: Matrix, b: Matrix): void =>
  product(scope, out, a, b, false, false);

/** `out += transpose(a) b`. With `upperOnly`, what lies below the diagonal is left in any state. */
export const multiplyAddTransposed = (scope: Scope, out: Matrix, a: Matrix, b: Matrix, upperOnly = false): void =>
  product(scope, out, a, b, true, upperOnly);

/**
 * Fills `out` with the first rows of `values`, less `centre`, and adds them to `sums`. Returns their sum of squares.
 * The values are int32 or floats.
 */
export function centreRows(
  scope: Scope,
  values: NumberArray,
  centre: Float64Array,
  out: Matrix,
  sums: Float64Array | null = null,
): number {
  const source = [address(scope, values), storageCode(values), out.rows, out.columns] as const;
  const target = [out.values.byteOffset, 8 * out.stride, sums?.byteOffset ?? 0] as const;
  return kernelsOf(scope).centreRows(...source, address(scope, centre), ...target);
}

/** `size` values for each row that is `present`. */
export interface Columns {
  readonly values: FixedVector;
  readonly rows: number;
  readonly size: number;
  readonly present: Uint8Array | null;
}

/** Copies columns into rows of `width` floats, from column `first` on. What is missing becomes NaN. */
export function placeColumns(
  scope: Scope,
  { values: { values, valid }, rows, size, present }: Columns,
  { values: out }: FixedVector,
  { first, width }: { readonly first: number; readonly width: number },
): void {
  const bytes = out.BYTES_PER_ELEMENT;
  const source = [address(scope, values), storageCode(values), address(scope, valid), address(scope, present)] as const;
  kernelsOf(scope).placeColumns(...source, rows, size, out.byteOffset + first * bytes, bytes, width * bytes);
}

/** Elements as this many lists of one length. */
export function equalLists(scope: Scope, type: DataType, elements: FixedVector, rows: number): ListVector {
  const size = rows && checkOffset(elements.length) / rows;
  return listVector(type, evenOffsets(scope, rows, size), elements);
}
