import type { Scope } from "./arena.ts";
import type { DataType } from "./types.ts";
import {
  allocateFixed,
  arrayTypeOf,
  bytesVector,
  isBigArray,
  listVector,
  structVector,
  type Vector,
} from "./vector.ts";

/**
 * One cell, as it is stored: 64-bit integers, times and timestamps are bigints, dates are days, and a decimal
 * is its unscaled bigint. For constants, messages and tests; hot loops use the arrays.
 */
export type Value = null | boolean | number | bigint | string | Uint8Array | readonly Value[] | ValueRecord;
export interface ValueRecord {
  readonly [name: string]: Value;
}

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** The unscaled value of a decimal, from its big-endian two's complement. */
export function decimalFromBytes(bytes: Uint8Array): bigint {
  let [units, word] = [bytes[0] > 127 ? -1n : 0n, bytes[0] > 127 ? -1 : 0];
  // Four bytes at a time, since each step of a bigint allocates.
  for (let at = 0; at < bytes.length; at++) {
    word = (word << 8) | bytes[at];
    if ((bytes.length - at) % 4 === 1) units = (units << 32n) | BigInt(word >>> 0);
  }
  return units;
}

/** Every value of a decimal column has this many bytes, so that equal values have equal bytes. */
export const decimalWidth = (precision: number): number => Math.ceil((precision * Math.log2(10) + 1) / 8);

function toBytes(type: DataType, value: Value): Uint8Array {
  if (value === null) return new Uint8Array();
  if (type.kind !== "decimal") return typeof value === "string" ? encoder.encode(value) : (value as Uint8Array);
  const width = decimalWidth(type.precision);
  return Uint8Array.from({ length: width }, (_, at) =>
    Number(((value as bigint) >> BigInt(8 * (width - 1 - at))) & 255n),
  );
}

export function valueAt(vector: Vector, row: number): Value {
  if (vector.layout === "dictionary") return valueAt(vector.dictionary.entries, vector.indices[row]);
  if (vector.valid?.[row] === 0) return null;
  const { type } = vector;
  switch (vector.layout) {
    case "fixed":
      return type.kind === "bool" ? vector.values[row] !== 0 : vector.values[row];
    case "bytes": {
      const bytes = vector.bytes.subarray(vector.offsets[row], vector.offsets[row + 1]);
      if (type.kind === "decimal") return decimalFromBytes(bytes);
      return type.kind === "string" ? decoder.decode(bytes) : bytes.slice();
    }
    case "list": {
      const start = vector.offsets[row];
      return Array.from({ length: vector.offsets[row + 1] - start }, (_, at) => valueAt(vector.elements, start + at));
    }
    case "struct": {
      const fields = type.kind === "struct" ? type.fields : [];
      return Object.fromEntries(fields.map(({ name }, at) => [name, valueAt(vector.fields[at], row)]));
    }
  }
}

export const valuesOf = (vector: Vector): Value[] =>
  Array.from({ length: vector.length }, (_, row) => valueAt(vector, row));

function offsetsOf(scope: Scope, items: readonly { length: number }[]): Int32Array {
  const offsets = scope.allocate(Int32Array, items.length + 1);
  offsets[0] = 0;
  for (let row = 0; row < items.length; row++) offsets[row + 1] = offsets[row] + items[row].length;
  return offsets;
}

/** One call encodes all the texts, since a call costs more than a short text does. Undefined if any is not ASCII. */
function asciiVector(scope: Scope, type: DataType, values: readonly Value[], valid: Uint8Array | null) {
  const texts = values.map((value) => value ?? "");
  if (!texts.every((text) => typeof text === "string")) return undefined;
  const joined = texts.join("");
  if (/[\x80-\uffff]/.test(joined)) return undefined;
  const bytes = scope.allocate(Uint8Array, joined.length);
  encoder.encodeInto(joined, bytes);
  return bytesVector(type, offsetsOf(scope, texts), bytes, valid);
}

/** The inverse of `valuesOf`. The values must already suit the type: see `parseValue`. */
export function vectorOf(scope: Scope, type: DataType, values: readonly Value[]): Vector {
  let valid: Uint8Array | null = null;
  if (values.includes(null)) {
    valid = scope.allocate(Uint8Array, values.length);
    for (let row = 0; row < values.length; row++) valid[row] = values[row] === null ? 0 : 1;
  }
  if (type.kind === "list") {
    const lists = values.map((value) => (value ?? []) as readonly Value[]);
    const elements = (lists as unknown[][]).flat() as Value[];
    return listVector(type, offsetsOf(scope, lists), vectorOf(scope, type.element, elements), valid);
  }
  if (type.kind === "struct") {
    const column = (name: string) => values.map((value) => (value as ValueRecord | null)?.[name] ?? null);
    const fields = type.fields.map((field) => vectorOf(scope, field.type, column(field.name)));
    return structVector(type, values.length, fields, valid);
  }
  if (arrayTypeOf(type)) {
    const vector = allocateFixed(scope, type, values.length, valid);
    const convert = isBigArray(vector.values) ? BigInt : Number;
    for (let row = 0; row < values.length; row++) vector.values[row] = convert((values[row] ?? 0) as number);
    return vector;
  }
  const ascii = type.kind === "string" && asciiVector(scope, type, values, valid);
  if (ascii) return ascii;
  const encoded = values.map((value) => toBytes(type, value));
  const offsets = offsetsOf(scope, encoded);
  const bytes = scope.allocate(Uint8Array, offsets[values.length]);
  for (let row = 0; row < values.length; row++) bytes.set(encoded[row], offsets[row]);
  return bytesVector(type, offsets, bytes, valid);
}

/** A decimal's digits, with the point in its place. */
export function decimalText(unscaled: bigint, scale: number): string {
  if (scale === 0) return String(unscaled);
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, "0");
  return `${unscaled < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}
