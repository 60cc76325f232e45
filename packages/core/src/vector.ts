import type { ArrayType, Scope } from "./arena.ts";
import { sumOf } from "./lists.ts";
import type { DataType } from "./types.ts";

/** As in Parquet, values take 4 or 8 bytes: booleans and narrow integers are held as int32. */
export type NumberArray = Int32Array | Uint32Array | Float32Array | Float64Array;
export type BigArray = BigInt64Array | BigUint64Array;
export type FixedArray = NumberArray | BigArray;

interface Nullable {
  readonly type: DataType;
  readonly length: number;
  /** One byte a row: 1 for a value, 0 for missing. Null when nothing is missing. */
  readonly valid: Uint8Array | null;
}

/** The slot of a missing value holds arbitrary bits. */
export interface FixedVector<Values extends FixedArray = FixedArray> extends Nullable {
  readonly layout: "fixed";
  readonly values: Values;
}

/** Row `i` is `bytes[offsets[i]..offsets[i + 1]]`. A decimal is a big-endian two's complement integer. */
export interface BytesVector extends Nullable {
  readonly layout: "bytes";
  readonly offsets: Int32Array;
  readonly bytes: Uint8Array;
}

/** The offsets start at 0 and cover all of `elements`. A missing list has no elements. */
export interface ListVector extends Nullable {
  readonly layout: "list";
  readonly offsets: Int32Array;
  readonly elements: Vector;
}

export interface StructVector extends Nullable {
  readonly layout: "struct";
  readonly fields: readonly Vector[];
}

/** Missing rows point at a missing entry, so work on the entries alone covers them too. */
export interface DictionaryVector {
  readonly layout: "dictionary";
  readonly type: DataType;
  readonly length: number;
  readonly indices: Int32Array;
  readonly dictionary: Dictionary;
}

export type FlatVector = FixedVector | BytesVector;
/** A vector whose own rows are spelt out. Its children may still be dictionaries. */
export type PlainVector = FlatVector | ListVector | StructVector;
/** Some rows of one column. Vectors are never changed, and last as long as the scope that holds their arrays. */
export type Vector = PlainVector | DictionaryVector;

/** Entries that many batches share. They may repeat, and no row need use a given one. */
export class Dictionary {
  readonly entries: FlatVector;
  /** Holds the entries, and anything derived from them. */
  readonly scope: Scope;
  #derived: Map<object, unknown> | undefined;

  constructor(entries: FlatVector, scope: Scope) {
    this.entries = entries;
    this.scope = scope;
  }

  /** Computes something once for each `key`, and keeps it for as long as the entries. */
  derive<T>(key: object, compute: () => T): T {
    this.#derived ??= new Map();
    if (!this.#derived.has(key)) this.#derived.set(key, compute());
    return this.#derived.get(key) as T;
  }
}

/** The array that holds a type's values, or undefined if they vary in size. */
export function arrayTypeOf({ kind }: DataType): ArrayType<FixedArray> | undefined {
  // The cases are tried in order, for every value of a served row, so the usual ones come first.
  switch (kind) {
    case "int32":
      return Int32Array;
    case "float32":
    case "float16":
      return Float32Array;
    case "float64":
      return Float64Array;
    case "int64":
    case "timestamp":
    case "time":
      return BigInt64Array;
    case "string":
    case "binary":
    case "fixedBinary":
    case "decimal":
    case "list":
    case "struct":
      return undefined;
    case "uint64":
      return BigUint64Array;
    case "uint32":
      return Uint32Array;
    default:
      return Int32Array;
  }
}

export const isBigArray = (values: FixedArray): values is BigArray =>
  values instanceof BigInt64Array || values instanceof BigUint64Array;

export const isFlat = (vector: Vector): vector is FlatVector => vector.layout === "fixed" || vector.layout === "bytes";

export function fixedVector<Values extends FixedArray>(
  type: DataType,
  values: Values,
  valid: Uint8Array | null = null,
): FixedVector<Values> {
  return { layout: "fixed", type, length: values.length, valid, values };
}

export function bytesVector(
  type: DataType,
  offsets: Int32Array,
  bytes: Uint8Array,
  valid: Uint8Array | null = null,
): BytesVector {
  return { layout: "bytes", type, length: offsets.length - 1, valid, offsets, bytes };
}

export function listVector(
  type: DataType,
  offsets: Int32Array,
  elements: Vector,
  valid: Uint8Array | null = null,
): ListVector {
  return { layout: "list", type, length: offsets.length - 1, valid, offsets, elements };
}

export function structVector(
  type: DataType,
  length: number,
  fields: readonly Vector[],
  valid: Uint8Array | null = null,
): StructVector {
  return { layout: "struct", type, length, valid, fields };
}

export function dictionaryVector(indices: Int32Array, dictionary: Dictionary): DictionaryVector {
  return { layout: "dictionary", type: dictionary.entries.type, length: indices.length, indices, dictionary };
}

/** A vector of a fixed-width type, with values for the caller to fill in. */
export function allocateFixed<Values extends FixedArray = FixedArray>(
  scope: Scope,
  type: DataType,
  length: number,
  valid: Uint8Array | null = null,
): FixedVector<Values> {
  return { layout: "fixed", type, length, valid, values: scope.allocate(arrayTypeOf(type)!, length) as Values };
}

/** About the bytes that the rows take once any dictionary is spelt out. */
export function vectorBytes(vector: Vector): number {
  const { length } = vector;
  switch (vector.layout) {
    case "fixed":
      return vector.values.byteLength + (vector.valid ? length : 0);
    case "bytes":
      return vector.offsets[length] - vector.offsets[0] + 5 * length;
    case "list":
      return vectorBytes(vector.elements) + 5 * length;
    case "struct":
      return sumOf(vector.fields, vectorBytes) + length;
    case "dictionary": {
      const { entries } = vector.dictionary;
      if (entries.layout === "fixed") return length * (entries.values.BYTES_PER_ELEMENT + 1);
      let bytes = 5 * length;
      for (let row = 0, { indices } = vector, { offsets } = entries; row < length; row++)
        bytes += offsets[indices[row] + 1] - offsets[indices[row]];
      return bytes;
    }
  }
}

/** A list's innermost elements, or scalars as they are. */
export const scalarsOf = (vector: Vector): Exclude<Vector, ListVector> =>
  vector.layout === "list" ? scalarsOf(vector.elements) : vector;

/** The same lists, around as many other scalars. */
export const withScalars = (vector: Vector, scalars: Vector): Vector =>
  vector.layout === "list"
    ? listVector(vector.type, vector.offsets, withScalars(vector.elements, scalars), vector.valid)
    : scalars;

/** The size of some rows' values. The vector has no dictionaries. */
export function valueBytesIn(vector: Vector, start: number, end: number): number {
  if (vector.layout === "list") return valueBytesIn(vector.elements, vector.offsets[start], vector.offsets[end]);
  if (vector.layout === "struct") return sumOf(vector.fields, (field) => valueBytesIn(field, start, end));
  if (vector.layout === "bytes") return vector.offsets[end] - vector.offsets[start];
  return (end - start) * (vector as FixedVector).values.BYTES_PER_ELEMENT;
}
