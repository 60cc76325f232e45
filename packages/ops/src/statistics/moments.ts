import type { FixedVector } from "@millrace/core";
import { type Centre, type ExactSums, mergeSums, NO_SUMS, sumsOfRepeats, type Weighted } from "@millrace/kernels";
import * as z from "zod";
import type { ValueStatistic } from "../graph/statistic.ts";
import { UNCOMPILED } from "../spec/validate.ts";

export interface Moments {
  readonly count: number;
  /** NaN with no values. */
  readonly mean: Centre;
  /** The sample deviation, with divisor n - 1. NaN with fewer than two values. */
  readonly deviation: number;
  readonly infinite: boolean;
}

const bitLength = (value: bigint): number => (value < 0n ? -value : value).toString(2).length;

/** In two steps, since the power alone may overflow where the product does not. */
const timesPowerOfTwo = (value: number, power: number): number =>
  value * 2 ** (power >> 1) * 2 ** (power - (power >> 1));

/** A quotient as `[significand, power]`, the first rounded once and the second even. */
function divide(numerator: bigint, denominator: bigint): readonly [number, number] {
  const shift = (72 + bitLength(denominator) - bitLength(numerator)) & ~1;
  const magnitude = numerator < 0n ? -numerator : numerator;
  const [top, bottom] =
    shift >= 0 ? [magnitude << BigInt(shift), denominator] : [magnitude, denominator << BigInt(-shift)];
  // A remainder sets the lowest bit, so that a near tie rounds the right way.
  const quotient = Number((top / bottom) | BigInt(top % bottom !== 0n));
  return [numerator < 0n ? -quotient : quotient, -shift];
}

function ratio(numerator: bigint, denominator: bigint, exponent: number): number {
  const [significand, power] = divide(numerator, denominator);
  return significand && timesPowerOfTwo(significand, power + exponent);
}

export function momentsOf({ count, exponent, sum, squares, infinite }: ExactSums): Moments {
  const n = BigInt(count);
  let mean: Centre = { value: Number.NaN, pivot: 0n, remainder: Number.NaN };
  let deviation = Number.NaN;
  if (count > 0) {
    const pivot = exponent === 0 ? sum / n : 0n;
    mean = { value: ratio(sum, n, exponent), pivot, remainder: ratio(sum - pivot * n, n, exponent) };
  }
  if (count > 1) {
    const [variance, power] = divide(n * squares - sum * sum, n * (n - 1n));
    deviation = variance && timesPowerOfTwo(Math.sqrt(variance), power / 2 + exponent);
  }
  return { count, mean, deviation, infinite };
}

const Digits = z.lazy(() =>
  z
    .string()
    .regex(/^-?\d{1,2000}$/)
    .transform(BigInt),
);
const SavedSums = z.lazy(() =>
  z.object({
    count: z.int().min(0),
    exponent: z.int().min(-1074).max(0),
    sum: Digits,
    squares: Digits,
    infinite: z.boolean(),
  }),
);

/** The mean and deviation of numbers, from exact sums that are rounded once. */
export const moments: ValueStatistic<ExactSums, Moments> = {
  over: "values",
  empty: () => NO_SUMS,
  add: async (state, values, { scope, device }) =>
    mergeSums(state, await device.moments(scope, values as Weighted<FixedVector>)),
  accumulate: (device) => device.accumulateMoments?.(),
  ofRepeats: sumsOfRepeats,
  merge: mergeSums,
  finish: momentsOf,
  save(state) {
    let { exponent, sum, squares } = state;
    // In lowest terms, so that the saved form does not depend on how the sums were gathered.
    for (; exponent < 0 && (sum & 1n) === 0n && (squares & 3n) === 0n; exponent++)
      [sum, squares] = [sum >> 1n, squares >> 2n];
    return { ...state, exponent, sum: String(sum), squares: String(squares) };
  },
  load: (saved) => SavedSums.parse(saved, UNCOMPILED),
};
