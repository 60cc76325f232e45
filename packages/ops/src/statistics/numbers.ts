import {
  allocateFixed,
  type BytesVector,
  type DataType,
  type FixedVector,
  type FlatVector,
  isBigArray,
  type ListVector,
  type NumberArray,
  type Scope,
  wordsOf,
} from "@millrace/core";
import { address, kernelsOf } from "@millrace/kernels";
import * as z from "zod";

/** A value of a column of numbers. 64-bit integers are bigints. */
export type Numeric = number | bigint;

/** The values as JavaScript numbers. 64-bit integers are rounded to the nearest. */
export function numbersOf(scope: Scope, vector: FlatVector): NumberArray {
  const { values } = vector as FixedVector;
  if (!isBigArray(values)) return values;
  const numbers = scope.allocate(Float64Array, values.length);
  const words = wordsOf(values);
  const signed = values instanceof BigInt64Array;
  for (let row = 0; row < numbers.length; row++) {
    const high = words[2 * row + 1];
    numbers[row] = (signed ? high : high >>> 0) * 2 ** 32 + (words[2 * row] >>> 0);
  }
  return numbers;
}

/** Applies a function to numbers. `type` is a float or a 32-bit integer. Missing stays missing. */
export function mapNumbers(scope: Scope, vector: FlatVector, type: DataType, apply: (x: number) => number): FlatVector {
  const numbers = numbersOf(scope, vector);
  const result = allocateFixed<NumberArray>(scope, type, vector.length, vector.valid);
  for (let row = 0, out = result.values; row < out.length; row++) out[row] = apply(numbers[row]);
  return result;
}

/** JSON has no infinities and no large integers, so those are text. The form does not depend on the value's width. */
export function saveNumber(value: Numeric): number | string {
  const plain = typeof value === "bigint" ? Number.isSafeInteger(Number(value)) : Number.isFinite(value);
  return plain ? Number(value) + 0 : String(value);
}

export const SavedNumber = z.lazy(() =>
  z.union([
    z.number(),
    z.enum(["Infinity", "-Infinity"]).transform(Number),
    z
      .string()
      .regex(/^-?\d{1,20}$/)
      .transform(BigInt),
  ]),
);

export const isWhole = (value: Numeric): boolean => typeof value === "bigint" || Number.isSafeInteger(value);

/** The number of Unicode characters in each string, bytes in each binary value, or elements in each list. */
export function lengthsOf(scope: Scope, vector: BytesVector | ListVector): Int32Array {
  const lengths = scope.allocate(Int32Array, vector.length);
  const text = vector.layout === "bytes" && vector.type.kind === "string" ? vector.bytes : null;
  kernelsOf(scope).lengths(address(scope, vector.offsets), address(scope, text), vector.length, lengths.byteOffset);
  return lengths;
}
