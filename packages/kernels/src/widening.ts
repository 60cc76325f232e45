// Fixed-width values in the two forms that most kernels compute in.
import { type FixedVector, type FlatVector, isBigArray, type Scope } from "@millrace/core";
import { address, kernelsOf, storageCode } from "./runtime.ts";

/** Always float64, so that the loops over them see one kind of array. */
export function doublesOf(scope: Scope, vector: FlatVector): Float64Array {
  const { values } = vector as FixedVector;
  if (values instanceof Float64Array) return values;
  const doubles = scope.allocate(Float64Array, values.length);
  kernelsOf(scope).toDoubles(address(scope, values), storageCode(values), values.length, doubles.byteOffset);
  return doubles;
}

/** The address of integers, dates or times as 64 bits each. */
export function longsAt(scope: Scope, vector: FlatVector): number {
  const { values } = vector as FixedVector;
  if (isBigArray(values)) return address(scope, values);
  const { byteOffset } = scope.allocate(BigInt64Array, values.length);
  kernelsOf(scope).widen(address(scope, values), storageCode(values), values.length, byteOffset);
  return byteOffset;
}
