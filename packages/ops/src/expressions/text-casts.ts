// Casts to and from text that kernels can do for a whole batch.

import {
  allocateFixed,
  type BytesVector,
  type DataType,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  INT64,
  integerRange,
  isBigArray,
  isFloat,
  isInteger,
  NANOSECONDS_PER_DAY,
  type NumberArray,
  type Scope,
  STRING,
  UNITS_PER_SECOND,
  type Value,
  vectorOf,
} from "@millrace/core";
import {
  address,
  CELL_KIND,
  concat,
  DATE_STYLE,
  decimalUnits,
  doublesOf,
  kernelsOf,
  longsAt,
  sequence,
  take,
} from "@millrace/kernels";
import { floatText, isTemporal } from "./conversions.ts";
import { writtenText } from "./text-operands.ts";

const POINT = 46;
const MOST_INTEGER_BYTES = 20;
const MOST_FLOAT_BYTES = "-0.00012345678901234567".length;
const MOST_TIME_BYTES = "2000-01-01 00:00:00.123456789+00".length;
/** Of a decimal that the kernel spells. */
const MOST_PLACES = 38;
const NO_CLOCK = [0n, 0] as const;

/** Each is a count of `10^-places`. */
function integerTexts(scope: Scope, vector: FlatVector, places = 0): BytesVector {
  const { type, length } = vector;
  return writtenText(scope, length, (MOST_INTEGER_BYTES + (places && places + 2)) * length, (result) =>
    kernelsOf(scope).formatIntegers(longsAt(scope, vector), +(type.kind !== "uint64"), places, length, result),
  );
}

/** Undefined if int64 cannot hold the digits of one. */
function decimalTexts(scope: Scope, vector: BytesVector, scale: number): BytesVector | undefined {
  const units = scale >= 0 && scale <= MOST_PLACES ? decimalUnits(scope, vector) : undefined;
  return typeof units === "object" ? integerTexts(scope, units, scale) : undefined;
}

/** The kernel leaves those that need an exponent. */
function floatTexts(scope: Scope, { values, valid, length }: FixedVector<NumberArray>): BytesVector {
  const width = values.BYTES_PER_ELEMENT;
  const faults = scope.allocate(Int32Array, length);
  let count = 0;
  const texts = writtenText(scope, length, MOST_FLOAT_BYTES * length, (result) => {
    count = kernelsOf(scope).formatFloats(address(scope, values), width, length, result, faults.byteOffset);
  });
  const rows = faults.subarray(0, count).filter((row) => valid?.[row] !== 0);
  if (rows.length === 0) return texts;
  const others = Array.from(rows, (row) => floatText(values[row], width === 4));
  const picks = sequence(scope, length);
  for (let at = 0; at < rows.length; at++) picks[rows[at]] = length + at;
  return take(scope, concat(scope, [texts, vectorOf(scope, STRING, others)]) as BytesVector, picks);
}

function truthTexts(scope: Scope, { values, length }: FixedVector<Int32Array>): BytesVector {
  const picks = scope.allocate(Int32Array, length);
  // A missing row may hold any number.
  for (let row = 0; row < length; row++) picks[row] = values[row] & 1;
  return take(scope, vectorOf(scope, STRING, ["false", "true"]) as BytesVector, picks);
}

/** Undefined if some year does not have four digits. */
function timeTexts(scope: Scope, vector: FlatVector): BytesVector | undefined {
  const { type, valid, length } = vector;
  const clock = type.kind === "timestamp" ? ([BigInt(UNITS_PER_SECOND[type.unit]), +type.utc] as const) : NO_CLOCK;
  let isDone = false;
  const texts = writtenText(scope, length, MOST_TIME_BYTES * length, (result) => {
    isDone = kernelsOf(scope).spellTimes(longsAt(scope, vector), address(scope, valid), length, ...clock, result) !== 0;
  });
  return isDone ? texts : undefined;
}

/** Scalars as text, without their validity. Undefined if the values must be spelt one by one. */
export function spellTexts(scope: Scope, vector: FlatVector): BytesVector | undefined {
  const { type } = vector;
  if (isInteger(type)) return integerTexts(scope, vector);
  if (isFloat(type)) return floatTexts(scope, vector as FixedVector<NumberArray>);
  if (type.kind === "decimal") return decimalTexts(scope, vector as BytesVector, type.scale);
  if (type.kind === "bool") return truthTexts(scope, vector as FixedVector<Int32Array>);
  return isTemporal(type) ? timeTexts(scope, vector) : undefined;
}

function cellKind(type: DataType): readonly [kind: number, detail: number] {
  if (type.kind === "timestamp") return [CELL_KIND.time, UNITS_PER_SECOND[type.unit]];
  // The text of a date may go on with a time.
  if (type.kind === "date") return [CELL_KIND.time, UNITS_PER_SECOND.ns];
  return [isFloat(type) ? CELL_KIND.float : type.kind === "uint64" ? CELL_KIND.unsigned : CELL_KIND.signed, POINT];
}

/** Text as numbers or times. The reader of text files takes the plain spellings, and `convertRow` is given the rest. */
export function parseTexts(
  scope: Scope,
  { offsets, bytes, length }: BytesVector,
  type: DataType,
  convertRow: (row: number) => Value,
): FixedVector {
  const cells = scope.allocate(Int32Array, 2 * length);
  for (let row = 0; row < length; row++) {
    cells[2 * row] = offsets[row];
    cells[2 * row + 1] = offsets[row + 1] - offsets[row];
  }
  const result = allocateFixed(scope, type, length);
  const { values } = result;
  const parsed =
    values.BYTES_PER_ELEMENT === 8 ? result : allocateFixed(scope, isFloat(type) ? FLOAT64 : INT64, length);
  const statuses = scope.allocate(Uint8Array, length);
  kernelsOf(scope).parseCells(
    address(scope, bytes),
    cells.byteOffset,
    length,
    ...cellKind(type),
    DATE_STYLE.iso,
    parsed.values.byteOffset,
    statuses.byteOffset,
  );
  if (type.kind === "date") {
    const { byteOffset } = parsed.values;
    kernelsOf(scope).divideTicks(byteOffset, length, NANOSECONDS_PER_DAY, 0, byteOffset);
  }
  if (parsed !== result) {
    const numbers = doublesOf(scope, parsed);
    const [min, max] = isInteger(type) ? integerRange(type.kind).map(Number) : [-Number.MAX_VALUE, Number.MAX_VALUE];
    for (let row = 0; row < length; row++) {
      values[row] = numbers[row];
      if (numbers[row] < min || numbers[row] > max) statuses[row] = 0;
    }
  }
  const store = isBigArray(values) ? BigInt : Number;
  // A cell that was parsed has an odd status.
  for (let row = 0; row < length; row++)
    if (statuses[row] % 2 === 0) values[row] = store((convertRow(row) ?? 0) as number | bigint);
  return result;
}
