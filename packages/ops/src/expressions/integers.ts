// Exact arithmetic on integers, dates and times. Kernels work in int64, and bigints settle the rows where that may fail.
import {
  allocateFixed,
  arrayTypeOf,
  type DataType,
  type FixedVector,
  INT64,
  integerRange,
  isBigArray,
  isInteger,
  typeName,
} from "@millrace/core";
import { kernelsOf, longsAt } from "@millrace/kernels";
import { constant, filled, maskOf, type Outcome, strict, type Term } from "./term.ts";

/** The numbers of kernels/assembly/scalar-numbers.ts. */
export const OPERATION = {
  add: 0,
  subtract: 1,
  multiply: 2,
  divide: 3,
  remainder: 4,
  negate: 5,
  abs: 6,
  floor: 7,
  ceil: 8,
  sqrt: 9,
  /** Halves go to the even number. */
  nearest: 10,
} as const;

export interface IntegerOperation {
  /** Without one, every row is worked as a bigint. */
  readonly kernel?: number;
  /** Null is missing. */
  exact(a: bigint, b: bigint): bigint | null;
}

export const ADD: IntegerOperation = { kernel: OPERATION.add, exact: (a, b) => a + b };
export const SUBTRACT: IntegerOperation = { kernel: OPERATION.subtract, exact: (a, b) => a - b };
export const MULTIPLY: IntegerOperation = { kernel: OPERATION.multiply, exact: (a, b) => a * b };
export const DIVIDE: IntegerOperation = { kernel: OPERATION.divide, exact: (a, b) => (b ? a / b : null) };

const MOST_INT64 = 2n ** 63n - 1n;

const valueIn = (vector: FixedVector, row: number) => BigInt(vector.values[row & maskOf(vector)]);

/** The rows in which a uint64 has its top bit set, which the kernels would take for a sign. */
function settleHuge({ values }: FixedVector, outcome: Outcome, settleRow: (row: number) => void): void {
  if (!(values instanceof BigUint64Array)) return;
  const words = new Int32Array(values.buffer, values.byteOffset, 2 * values.length);
  for (let row = 0, mask = maskOf(values); row < outcome.rows; row++)
    if (words[2 * (row & mask) + 1] < 0 && outcome.has(row)) settleRow(row);
}

/** An operation on one or two operands of any integer types. A result that `type` cannot hold is an error. */
export function onIntegers(
  type: DataType,
  terms: readonly Term[],
  name: string,
  { kernel, exact }: IntegerOperation,
): Term {
  const [min, max] = integerRange(
    isInteger(type) ? type.kind : arrayTypeOf(type) === BigInt64Array ? "int64" : "int32",
  );
  const high = max < MOST_INT64 ? max : MOST_INT64;
  const remedy = isInteger(type) ? " CAST to a wider type first." : "";
  return strict<FixedVector>(
    type,
    terms,
    (scope, [a, b = a], outcome) => {
      const { rows } = outcome;
      const result = allocateFixed(scope, type, rows);
      const { values } = result;
      function settleRow(row: number): void {
        const value = exact(valueIn(a, row), valueIn(b, row));
        if (value === null) outcome.drop(row);
        else if (value >= min && value <= max) values[row] = isBigArray(values) ? value : Number(value);
        else outcome.fail(row, `Overflow: ${name} gives ${value}, which ${typeName(type)} cannot hold.${remedy}`);
      }
      if (kernel === undefined) {
        for (let row = 0; row < rows; row++) if (outcome.has(row)) settleRow(row);
        return result;
      }
      const operands = [longsAt(scope, a), maskOf(a), longsAt(scope, b), maskOf(b)] as const;
      const out = [values.BYTES_PER_ELEMENT, values.byteOffset] as const;
      outcome.settle(
        (faults) => kernelsOf(scope).combineIntegers(kernel, ...operands, rows, min, high, ...out, faults),
        settleRow,
      );
      settleHuge(a, outcome, settleRow);
      settleHuge(b, outcome, settleRow);
      return result;
    },
    0,
  );
}

export const long = (value: number | bigint): Term => constant(INT64, BigInt(value));

/** Whole units of `divisor`, as int64: rounded down or, if `rounds`, to the nearest. */
export const dividedTicks = (term: Term, divisor: number, rounds = false): Term =>
  strict(INT64, [term], (scope, [vector], { rows }) =>
    filled(scope, INT64, rows, (out) =>
      kernelsOf(scope).divideTicks(longsAt(scope, vector), rows, BigInt(divisor), +rounds, out),
    ),
  );

/** Ticks of one unit as `type`, which has another. Each unit is given by its ticks in any one span of time. */
export function rescaled(term: Term, type: DataType, [from, to]: readonly [number, number], rounds = false): Term {
  const coarse = from > to ? dividedTicks(term, from / to, rounds) : term;
  return onIntegers(type, [coarse, long(Math.max(1, to / from))], "The change of unit", MULTIPLY);
}
