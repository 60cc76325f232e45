import {
  allocateFixed,
  bytesVector,
  type FlatVector,
  isFloat,
  type PlainVector,
  type Scope,
  type Vector,
  vectorOf,
} from "@millrace/core";
import { concat } from "./concat.ts";
import type { ElementFunction } from "./elementwise.ts";
import { gather, nonZeroRows, take, usedEntries } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";

/** One byte a row, or null if nothing is missing. */
export function validityOf(scope: Scope, vector: Vector): Uint8Array | null {
  if (vector.layout !== "dictionary") return vector.valid;
  const { valid } = usedEntries(scope, vector);
  return valid && gather(scope, valid, vector.indices);
}

export function countValid(scope: Scope, valid: Uint8Array): number {
  return kernelsOf(scope).countValid(address(scope, valid), valid.length);
}

/** Valid where both are. */
export function bothValid(scope: Scope, a: Uint8Array | null, b: Uint8Array | null): Uint8Array | null {
  if (!a || !b) return a ?? b;
  const valid = scope.allocate(Uint8Array, a.length);
  kernelsOf(scope).andFlags(address(scope, a), address(scope, b), valid.length, valid.byteOffset);
  return valid;
}

/** The values that are present, closed up. */
export function dropMissing(scope: Scope, vector: FlatVector): FlatVector {
  const { valid, length, type } = vector;
  if (!valid) return vector;
  const count = countValid(scope, valid);
  if (count === length) return { ...vector, valid: null };
  if (vector.layout === "bytes") {
    const offsets = scope.allocate(Int32Array, count + 1);
    return kernelsOf(scope).compactOffsets(
      address(scope, vector.offsets),
      address(scope, valid),
      length,
      offsets.byteOffset,
    )
      ? bytesVector(type, offsets, vector.bytes)
      : take(scope, { ...vector, valid: null }, nonZeroRows(scope, valid));
  }
  const dense = allocateFixed(scope, type, count);
  const { values } = vector;
  kernelsOf(scope).compact(
    address(scope, values),
    values.BYTES_PER_ELEMENT,
    address(scope, valid),
    length,
    dense.values.byteOffset,
  );
  return dense;
}

/** Marks NaN as missing, so that nothing downstream has to tell the two apart. */
export function maskNaN(scope: Scope, vector: FlatVector): FlatVector {
  if (vector.layout !== "fixed" || !isFloat(vector.type)) return vector;
  if (vector.length === 1 && !Number.isNaN(vector.values[0])) return vector;
  const values = address(scope, vector.values);
  const width = vector.values.BYTES_PER_ELEMENT;
  if (!kernelsOf(scope).hasNaN(values, width, vector.length)) return vector;
  const valid = scope.allocate(Uint8Array, vector.length);
  kernelsOf(scope).invalidateNaN(values, width, address(scope, vector.valid), vector.length, valid.byteOffset);
  return { ...vector, valid };
}

/** `maskNaN`, for `mapElements`. */
export const withoutNaN: ElementFunction = (scope, values) => [maskNaN(scope, values)];

/** 1 for each row that is not -1. */
export function foundFlags(scope: Scope, rows: Int32Array): Uint8Array {
  const found = scope.allocate(Uint8Array, rows.length);
  kernelsOf(scope).flagFound(address(scope, rows), rows.length, found.byteOffset);
  return found;
}

/** Each row plus `step`, and `missing` in the place of -1. */
export function shiftFound(scope: Scope, rows: Int32Array, step: number, missing: number): Int32Array {
  const shifted = scope.allocate(Int32Array, rows.length);
  kernelsOf(scope).shiftFound(address(scope, rows), rows.length, step, missing, shifted.byteOffset);
  return shifted;
}

/** A mask that may be changed, even for a vector that has none. */
export const copyOfValidity = (scope: Scope, { valid, length }: Pick<FlatVector, "valid" | "length">): Uint8Array =>
  valid ? scope.copy(Uint8Array, valid) : scope.allocate(Uint8Array, length).fill(1);

/** As `take`, but a row of -1 gives a missing value. */
export function takeOrMissing(scope: Scope, vector: Vector, rows: Int32Array): PlainVector {
  const found = scope.allocate(Int32Array, rows.length);
  const positions = scope.allocate(Int32Array, rows.length);
  let count = 0;
  for (let at = 0; at < rows.length; at++) if (rows[at] >= 0) found[count++] = rows[at];
  for (let at = 0, next = 0; at < rows.length; at++) positions[at] = rows[at] >= 0 ? next++ : count;
  const taken = take(scope, vector, found.subarray(0, count));
  return take(scope, concat(scope, [taken, vectorOf(scope, vector.type, [null])]), positions);
}
