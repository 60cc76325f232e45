// Moves rows between objects and vectors. Usual values skip the general conversions, which take a microsecond.

import {
  allocateFixed,
  bytesVector,
  type DataType,
  type FixedVector,
  integerRange,
  isFloat,
  isInteger,
  type NumberArray,
  type Scope,
  spellsFloat32,
  type Vector,
  valueAt,
  vectorOf,
  wordsOf,
} from "@millrace/core";
import { fromPlainValue, type PlainValue, toPlainValue } from "../binding/plain-values.ts";
import type { LiveInput } from "./live-input.ts";

const TEXT_BYTES = 256;
const WORD = 2 ** 32;

/** Gives a vector of one row, which lasts until the next call. Undefined if the value needs a wider type. */
export type FieldWriter = (scope: Scope, given: unknown) => Vector | undefined;

/** Stores a value in a row of a prebuilt vector, or says that it cannot. */
type Store = (given: unknown, row: number) => boolean;

function numberStore({ type, values }: FixedVector, isComputed: boolean): Store {
  if (!isInteger(type)) {
    return (given, row) => {
      if (typeof given !== "number") return false;
      (values as NumberArray)[row] = given;
      return values[row] === given || (isComputed && spellsFloat32(given));
    };
  }
  const [min, max] = integerRange(type.kind).map(Number);
  const words = wordsOf(values);
  const isWide = values.BYTES_PER_ELEMENT === 8;
  return (given, row) => {
    if (!Number.isSafeInteger(given) || (given as number) < min || (given as number) > max) return false;
    words[isWide ? 2 * row : row] = given as number;
    if (isWide) words[2 * row + 1] = Math.floor((given as number) / WORD);
    return true;
  };
}

/** For the first row only. */
function asciiStore(offsets: Int32Array, bytes: Uint8Array): Store {
  return (given) => {
    if (typeof given !== "string" || given.length > TEXT_BYTES) return false;
    let seen = 0;
    for (let at = 0; at < given.length; at++) {
      const code = given.charCodeAt(at);
      bytes[at] = code;
      seen |= code;
    }
    offsets[1] = given.length;
    return seen < 0x80;
  };
}

/** `held` keeps the prebuilt vectors. */
export function fieldWriter(held: Scope, input: LiveInput): FieldWriter {
  const { name, type, isComputed } = input;
  const general: FieldWriter = (scope, given) =>
    input.typeOf([given]) === type ? vectorOf(scope, type, [fromPlainValue(name, type, given)]) : undefined;
  if (type.kind !== "string" && !isInteger(type) && !isFloat(type)) return general;
  const missing = vectorOf(held, type, [null]);
  const vector =
    type.kind === "string"
      ? bytesVector(type, held.zeros(Int32Array, 2), held.allocate(Uint8Array, TEXT_BYTES))
      : allocateFixed(held, type, 1);
  const store = vector.layout === "bytes" ? asciiStore(vector.offsets, vector.bytes) : numberStore(vector, isComputed);
  return (scope, given) => (given === null ? missing : store(given, 0) ? vector : general(scope, given));
}

/** The vector of some values, if each is null or a number that the input's type holds as it is. */
export function usualNumbers(scope: Scope, { type, isComputed }: LiveInput, given: readonly unknown[]) {
  if (!isInteger(type) && !isFloat(type)) return undefined;
  const valid = given.includes(null) ? scope.allocate(Uint8Array, given.length) : null;
  const vector = allocateFixed(scope, type, given.length, valid);
  const store = numberStore(vector, isComputed);
  for (let row = 0; row < given.length; row++) {
    if (!store(given[row] === null ? 0 : given[row], row)) return undefined;
    if (valid) valid[row] = Number(given[row] !== null);
  }
  return vector;
}

export type FieldReader = (vector: Vector, row: number) => PlainValue;

export function fieldReader(type: DataType): FieldReader {
  const general: FieldReader = (vector, row) => toPlainValue(vector.type, valueAt(vector, row));
  // Wider inputs may give an output another type than the fit's.
  if (type.kind === "int64") {
    return (vector, row) => {
      if (vector.layout !== "fixed" || vector.valid?.[row] === 0 || vector.type.kind !== "int64")
        return general(vector, row);
      const value = Number((vector.values as BigInt64Array)[row]);
      return Number.isSafeInteger(value) ? value : vector.values[row];
    };
  }
  if (type.kind === "uint64" || (!isInteger(type) && !isFloat(type))) return general;
  return (vector, row) =>
    vector.layout === "fixed" && vector.valid?.[row] !== 0 && vector.type.kind === type.kind
      ? (vector.values as NumberArray)[row]
      : general(vector, row);
}
