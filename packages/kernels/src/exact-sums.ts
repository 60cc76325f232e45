import type { FixedVector, Scope } from "@millrace/core";
import { address, kernelsOf, storageCode } from "./runtime.ts";

/**
 * The count, sum and sum of squares of some numbers, with no rounding, so that they merge in any order.
 * The sum is `sum * 2^exponent`, and the squares are `squares * 4^exponent`.
 */
export interface ExactSums {
  readonly count: number;
  readonly exponent: number;
  readonly sum: bigint;
  readonly squares: bigint;
  /** Whether an infinity was among them. It is in neither sum. */
  readonly infinite: boolean;
}

export const NO_SUMS: ExactSums = { count: 0, exponent: 0, sum: 0n, squares: 0n, infinite: false };

export function mergeSums(a: ExactSums, b: ExactSums): ExactSums {
  const [fine, coarse] = a.exponent <= b.exponent ? [a, b] : [b, a];
  const shift = BigInt(coarse.exponent - fine.exponent);
  return {
    count: a.count + b.count,
    exponent: fine.exponent,
    sum: fine.sum + (coarse.sum << shift),
    squares: fine.squares + (coarse.squares << (2n * shift)),
    infinite: a.infinite || b.infinite,
  };
}

/** The sums of one number that is not NaN, `count` times. */
export function sumsOfRepeats(value: number, count: number): ExactSums {
  if (!Number.isFinite(value)) return { ...NO_SUMS, count, infinite: true };
  let [whole, exponent] = [value, 0];
  for (; !Number.isInteger(whole); exponent--) whole *= 2;
  const sum = BigInt(whole) * BigInt(count);
  return { count, exponent, sum, squares: sum * BigInt(whole), infinite: false };
}

/** Takes the sums out of one bin of ../assembly/moments.ts. */
function drainBin(cells: BigInt64Array, exponent: number): ExactSums {
  const pair = (cell: number) => cells[cell] + (cells[cell + 1] << 32n);
  const sums = { ...NO_SUMS, exponent, sum: pair(0), squares: pair(2) + (pair(4) << 33n) + (pair(6) << 64n) };
  cells.fill(0n);
  return sums;
}

/** The sums of the values that are present. The weights must total less than 2^31. */
export function exactSums(
  scope: Scope,
  { values, valid, length }: FixedVector,
  weights: Uint32Array | null,
): ExactSums {
  const kernels = kernelsOf(scope);
  const source = [address(scope, values), storageCode(values), address(scope, weights), address(scope, valid)] as const;
  const [bias, infiniteBin] =
    values instanceof Float32Array ? [151, 32] : values instanceof Float64Array ? [1076, 256] : [0, -1];
  let sums: ExactSums = { ...NO_SUMS, count: kernels.addMoments(...source, length) };
  for (let bin = kernels.nextMomentBin(0); bin >= 0; bin = kernels.nextMomentBin(bin + 1)) {
    const part = drainBin(new BigInt64Array(scope.arena.buffer, kernels.momentBins() + 64 * bin, 8), 8 * bin - bias);
    sums = bin === infiniteBin ? { ...sums, infinite: true } : mergeSums(sums, part);
  }
  return sums;
}
