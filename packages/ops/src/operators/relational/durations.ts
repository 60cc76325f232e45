// A duration is a number in a column's own units, or text such as 90s for a column of dates or times.
import {
  type DataType,
  dataError,
  decimalText,
  durationUnit,
  type FixedVector,
  type FlatVector,
  fixedVector,
  INT64,
  isNumber,
  quote,
  typeName,
  UNITS_PER_SECOND,
  usageError,
  valueAt,
} from "@millrace/core";
import { decimalUnits, scaleOf } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../../graph/graph.ts";
import type { Column } from "../../graph/nodes.ts";

const NANOSECONDS: Readonly<Record<string, number>> = { ms: 1e6, s: 1e9, m: 6e10, h: 36e11, d: 864e11, w: 6048e11 };
const DURATION_TEXT = /^(\d{1,15})(?:\.(\d{1,6}))?(ms|s|m|h|d|w)$/;
const UNIT_NAMES = { s: "seconds", ms: "milliseconds", us: "microseconds", ns: "nanoseconds" };

/** No two integers lie further apart. */
export const FURTHEST = 2n ** 64n - 1n;

export const Duration = () => z.union([z.number().min(0), z.string()]);
export type Duration = z.output<ReturnType<typeof Duration>>;

/** A duration in a column's units, exactly. */
export interface Fraction {
  readonly numerator: bigint;
  readonly denominator: bigint;
}

export const floorOf = ({ numerator, denominator }: Fraction): bigint => numerator / denominator;
export const ceilingOf = ({ numerator, denominator }: Fraction): bigint => (numerator + denominator - 1n) / denominator;

export const addFractions = (a: Fraction, b: Fraction): Fraction => ({
  numerator: a.numerator * b.denominator + b.numerator * a.denominator,
  denominator: a.denominator * b.denominator,
});

/** The nanoseconds in one unit of a type that measures time. */
export function unitNanoseconds(type: DataType): bigint | undefined {
  if (type.kind === "date") return BigInt(NANOSECONDS.d);
  const unit = type.kind === "timestamp" || type.kind === "time" ? type.unit : durationUnit(type);
  return unit && BigInt(1e9 / UNITS_PER_SECOND[unit]);
}

/** Refuses a column between whose values there is no distance. */
export function requireTimes({ name, type }: Column, option: string, remedy = ""): void {
  if (isNumber(type) || unitNanoseconds(type) || type.kind === "null") return;
  throw usageError(
    `${option} names ${quote(name)}, which is ${typeName(type)}, but it must be numbers, dates or timestamps. Convert it with Derive${remedy}.`,
  );
}

/** Integers that are in the times' order and as far apart: for decimals, counts of the last digit's unit. */
export function asSignedTicks(graph: Graph, time: Column, option: string): Column {
  const { name, type } = time;
  if (type.kind !== "decimal" && type.kind !== "uint64") return time;
  const tooLarge = (values: FlatVector, row: number) =>
    dataError(
      `${option} names ${quote(name)}, whose value ${decimalText(valueAt(values, row) as bigint, scaleOf(type))} has more digits than int64 holds. Make it a timestamp, or a shorter number, with Derive.`,
    );
  return graph.mapElements(time, INT64, (scope, values) => {
    const ticks =
      values.layout === "bytes" ? decimalUnits(scope, values) : asSigned(values as FixedVector<BigUint64Array>);
    if (typeof ticks === "number") throw tooLarge(values, ticks);
    return ticks;
  });
}

/** The same bits as int64, or the row of the first value that this would change. */
function asSigned({ values: { buffer, byteOffset }, length, valid }: FixedVector<BigUint64Array>): FlatVector | number {
  const halves = new Int32Array(buffer, byteOffset, 2 * length);
  for (let row = 0; row < length; row++) if (halves[2 * row + 1] < 0 && valid?.[row] !== 0) return row;
  return fixedVector(INT64, new BigInt64Array(buffer, byteOffset, length), valid);
}

/** A number as it is written in decimal, so that 0.1 + 0.9 is 1. */
function fractionOf(value: number): Fraction {
  const [digits, power] = value.toExponential().split("e");
  const [whole, decimals = ""] = digits.split(".");
  const exponent = BigInt(Number(power) - decimals.length);
  const numerator = BigInt(whole + decimals);
  return exponent < 0n
    ? { numerator, denominator: 10n ** -exponent }
    : { numerator: numerator * 10n ** exponent, denominator: 1n };
}

function nanosecondsOf(option: string, text: string): Fraction {
  const [, whole, decimals = "", unit] = DURATION_TEXT.exec(text) ?? [];
  if (!whole)
    throw usageError(
      `${option} is ${quote(text)}, which is not a duration. Write a number and one of ms, s, m, h, d and w, such as 90s or 7d.`,
    );
  return {
    numerator: BigInt(whole + decimals) * BigInt(NANOSECONDS[unit]),
    denominator: 10n ** BigInt(decimals.length),
  };
}

/** An option's duration in the column's ticks. */
export function durationIn(graph: Graph, { name, type }: Column, option: string, given: Duration): Fraction {
  const unit = unitNanoseconds(type);
  if (typeof given === "string") {
    const { numerator, denominator } = nanosecondsOf(option, given);
    if (unit || type.kind === "null") return { numerator, denominator: denominator * (unit ?? 1n) };
    throw usageError(
      `${option} is ${quote(given)}, but ${quote(name)} is ${typeName(type)}, which has no unit of time. Give a number in that column's own units, or make it a timestamp with Derive.`,
    );
  }
  if (given > 0 && (type.kind === "timestamp" || type.kind === "time"))
    graph.warn(
      `${option} is ${given} ${UNIT_NAMES[type.unit]}, the unit of ${quote(name)}. For another unit, write it as in ${given}s or ${given}d.`,
    );
  const { numerator, denominator } = fractionOf(given);
  return { numerator: numerator * 10n ** BigInt(scaleOf(type)), denominator };
}
