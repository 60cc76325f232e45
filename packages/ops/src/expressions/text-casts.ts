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
  type Scope,
  UNITS_PER_SECOND,
  type Value,
} from "@millrace/core";
import { address, CELL_KIND, doublesOf, kernelsOf, longsAt } from "@millrace/kernels";
import { isTemporal } from "./conversions.ts";
import { writtenText } from "./text-operands.ts";

const POINT = 46;
const MOST_INTEGER_BYTES = 20;
const MOST_TIME_BYTES = "2000-01-01 00:00:00.123456789+00".length;
const NO_CLOCK = [0n, 0] as const;

const integerTexts = (scope: Scope, vector: FlatVector): BytesVector =>
  writtenText(scope, vector.length, MOST_INTEGER_BYTES * vector.length, (result) =>
    kernelsOf(scope).formatIntegers(longsAt(scope, vector), +(vector.type.kind !== "uint64"), vector.length, result),
  );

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

/** Integers, dates or timestamps as text, without their validity. Undefined if the values must be spelt one by one. */
export function spellTexts(scope: Scope, vector: FlatVector): BytesVector | undefined {
  if (isInteger(vector.type)) return integerTexts(scope, vector);
  return isTemporal(vector.type) ? timeTexts(scope, vector) : undefined;
}

function cellKind(type: DataType): readonly [kind: number, detail: number] {
  if (type.kind === "timestamp") return [CELL_KIND.time, UNITS_PER_SECOND[type.unit]];
  if (type.kind === "date") return [CELL_KIND.time, 0];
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
    parsed.values.byteOffset,
    statuses.byteOffset,
  );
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
