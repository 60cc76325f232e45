import {
  bytesVector,
  type DataType,
  type Dictionary,
  type DictionaryVector,
  dictionaryVector,
  type FixedVector,
  type FlatVector,
  fixedVector,
  listVector,
  OffsetOverflowError,
  type PlainVector,
  type Scope,
  scalarsOf,
  structVector,
  type Value,
  type Vector,
  vectorOf,
} from "@millrace/core";
import { address, kernelsOf } from "./runtime.ts";

/** `first`, `first + 1` and so on. */
export function sequence(scope: Scope, length: number, first = 0): Int32Array {
  const rows = scope.allocate(Int32Array, length);
  kernelsOf(scope).sequence(first, length, rows.byteOffset);
  return rows;
}

/** The offsets of `count` values that each have this width. */
export function evenOffsets(scope: Scope, count: number, width: number): Int32Array {
  const offsets = scope.allocate(Int32Array, count + 1);
  kernelsOf(scope).evenOffsets(count, width, offsets.byteOffset);
  return offsets;
}

/** Whether the rows are consecutive. */
export const isSequence = (scope: Scope, rows: Int32Array): boolean =>
  kernelsOf(scope).isSequence(address(scope, rows), rows.length) !== 0;

/** The positions of the flags that are not zero. */
export function nonZeroRows(scope: Scope, flags: Uint8Array | Int32Array | Uint32Array): Int32Array {
  const rows = scope.allocate(Int32Array, flags.length);
  const count = kernelsOf(scope).nonZeroRows(
    address(scope, flags),
    flags.BYTES_PER_ELEMENT,
    flags.length,
    rows.byteOffset,
  );
  return rows.subarray(0, count);
}

/** `values[rows[i]]` for each `i`. */
export function gather<T extends ArrayBufferView & { BYTES_PER_ELEMENT: number }>(
  scope: Scope,
  values: T,
  rows: Int32Array,
): T {
  const out = scope.allocate(values.constructor as never, rows.length) as T;
  kernelsOf(scope).gather(
    address(scope, values),
    values.BYTES_PER_ELEMENT,
    address(scope, rows),
    rows.length,
    out.byteOffset,
  );
  return out;
}

/** `target[rows[i]] = values[i]` for each value. The target must be in the arena. */
export function scatter(scope: Scope, values: Int32Array, rows: Int32Array, target: Int32Array): void {
  kernelsOf(scope).scatter(address(scope, values), address(scope, rows), values.length, target.byteOffset);
}

/** Offsets are int32, so one vector holds less than 2 GiB of bytes or elements. */
export function checkOffset(total: number): number {
  if (total >= 2 ** 31) throw new OffsetOverflowError();
  return total;
}

function gatherOffsets(scope: Scope, offsets: Int32Array, rows: Int32Array): Int32Array {
  const out = scope.allocate(Int32Array, rows.length + 1);
  checkOffset(
    kernelsOf(scope).gatherOffsets(address(scope, offsets), address(scope, rows), rows.length, out.byteOffset),
  );
  return out;
}

/** A copy of the given rows, each of which must exist. A dictionary is shared, not copied. */
export function take<V extends Vector>(scope: Scope, vector: V, rows: Int32Array): V;
export function take(scope: Scope, vector: Vector, rows: Int32Array): Vector {
  if (vector.layout === "dictionary") return dictionaryVector(gather(scope, vector.indices, rows), vector.dictionary);
  const { type } = vector;
  const valid = vector.valid && gather(scope, vector.valid, rows);
  switch (vector.layout) {
    case "fixed":
      return fixedVector(type, gather(scope, vector.values, rows), valid);
    case "bytes": {
      const offsets = gatherOffsets(scope, vector.offsets, rows);
      const bytes = scope.allocate(Uint8Array, offsets[rows.length]);
      const source = [address(scope, vector.offsets), address(scope, vector.bytes)] as const;
      kernelsOf(scope).gatherBytes(...source, address(scope, rows), rows.length, bytes.byteOffset);
      return bytesVector(type, offsets, bytes, valid);
    }
    case "list": {
      const offsets = gatherOffsets(scope, vector.offsets, rows);
      const elements = scope.allocate(Int32Array, offsets[rows.length]);
      const lists = [address(scope, vector.offsets), address(scope, rows), rows.length] as const;
      kernelsOf(scope).gatherPositions(...lists, elements.byteOffset);
      return listVector(type, offsets, take(scope, vector.elements, elements), valid);
    }
    case "struct":
      return structVector(
        type,
        rows.length,
        vector.fields.map((field) => take(scope, field, rows)),
        valid,
      );
  }
}

/** With fewer rows, a mask costs less than finding out that it is not needed. */
const LEAST_SEARCHED_ROWS = 256;

/** The position of a dictionary's only missing entry, if it has exactly one. A nullable column's has, even if no row uses it. */
export function loneMissingEntry(dictionary: Dictionary): number | undefined {
  return dictionary.derive(loneMissingEntry, () => {
    const first = dictionary.entries.valid?.indexOf(0) ?? -1;
    return first >= 0 && first === dictionary.entries.valid!.lastIndexOf(0) ? first : undefined;
  });
}

/** The entries, without their validity if no row proves to be missing. Most kernels are quicker without one. */
export function usedEntries(scope: Scope, vector: DictionaryVector): FlatVector {
  const { dictionary, length } = vector;
  const { entries } = dictionary;
  const missing = entries.valid && length >= LEAST_SEARCHED_ROWS ? loneMissingEntry(dictionary) : undefined;
  if (missing === undefined || kernelsOf(scope).countEqualWords(address(scope, vector.indices), length, missing) > 0)
    return entries;
  const { type } = entries;
  return entries.layout === "fixed"
    ? fixedVector(type, entries.values)
    : bytesVector(type, entries.offsets, entries.bytes);
}

/** Spells out a dictionary. Any other vector is returned as it is. */
export function flatten(scope: Scope, vector: FlatVector | DictionaryVector): FlatVector;
export function flatten(scope: Scope, vector: Vector): PlainVector;
export function flatten(scope: Scope, vector: Vector): PlainVector {
  return vector.layout === "dictionary" ? take(scope, usedEntries(scope, vector), vector.indices) : vector;
}

/** The size of the longest of some scalars, or of their dictionary's entries. */
export function longestScalar(scope: Scope, vector: Vector): number {
  if (vector.layout === "dictionary") {
    const { dictionary } = vector;
    return dictionary.derive(longestScalar, () => longestScalar(dictionary.scope, dictionary.entries));
  }
  if (vector.layout === "bytes")
    return kernelsOf(scope).longestByteArray(address(scope, vector.offsets), vector.length);
  return (vector as FixedVector).values.BYTES_PER_ELEMENT;
}

/** The scalars or list elements, with any dictionary spelt out. */
export const elementsOf = (scope: Scope, vector: Vector) => flatten(scope, scalarsOf(vector)) as FlatVector;

/** One value, `length` times. */
export function repeat(scope: Scope, type: DataType, value: Value, length: number): PlainVector {
  return take(scope, vectorOf(scope, type, [value]) as PlainVector, scope.zeros(Int32Array, length));
}

/** A copy of some offsets, less the first. */
export function offsetsFromZero(scope: Scope, offsets: Int32Array): Int32Array {
  const shifted = scope.allocate(Int32Array, offsets.length);
  kernelsOf(scope).shiftOffsets(address(scope, offsets), offsets.length, -offsets[0], shifted.byteOffset);
  return shifted;
}

/** Rows `start` to `end`, sharing the vector's memory. */
export function slice<V extends Vector>(scope: Scope, vector: V, start: number, end: number): V;
export function slice(scope: Scope, vector: Vector, start: number, end: number): Vector {
  if (start === 0 && end === vector.length) return vector;
  if (vector.layout === "dictionary") return dictionaryVector(vector.indices.subarray(start, end), vector.dictionary);
  const { type } = vector;
  const valid = vector.valid?.subarray(start, end) ?? null;
  switch (vector.layout) {
    case "fixed":
      return fixedVector(type, vector.values.subarray(start, end), valid);
    case "bytes":
      return bytesVector(type, vector.offsets.subarray(start, end + 1), vector.bytes, valid);
    case "list": {
      const elements = slice(scope, vector.elements, vector.offsets[start], vector.offsets[end]);
      return listVector(type, offsetsFromZero(scope, vector.offsets.subarray(start, end + 1)), elements, valid);
    }
    case "struct":
      return structVector(
        type,
        end - start,
        vector.fields.map((field) => slice(scope, field, start, end)),
        valid,
      );
  }
}
