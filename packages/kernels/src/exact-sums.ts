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

/** The sums of the values that are present. The weights must total less than 2^31. */
export function exactSums(scope: Scope, vector: FixedVector, weights: Uint32Array | null): ExactSums {
  const kernels = kernelsOf(scope);
  const { values } = vector;
  const span = scope.allocate(Uint32Array, 2);
  const count = kernels.addMoments(
    address(scope, values),
    storageCode(values),
    address(scope, weights),
    address(scope, vector.valid),
    vector.length,
    span.byteOffset,
  );
  const [bias, infiniteBin] =
    values instanceof Float32Array ? [150, 255] : values instanceof Float64Array ? [1075, 2047] : [1, -1];
  const bins = new BigInt64Array(scope.arena.buffer, kernels.momentBins(), 8 * 2048);
  let sums: ExactSums = { ...NO_SUMS, count, infinite: span[1] === infiniteBin };
  for (let bin = span[0]; bin <= span[1]; bin++) {
    const pair = (cell: number) => bins[8 * bin + cell] + (bins[8 * bin + cell + 1] << 32n);
    const squares = pair(2) + (pair(4) << 33n) + (pair(6) << 64n);
    if (squares === 0n || bin === infiniteBin) continue;
    sums = mergeSums(sums, { ...NO_SUMS, exponent: Math.max(bin, 1) - bias, sum: pair(0), squares });
  }
  bins.fill(0n, 8 * span[0], 8 * span[1] + 8);
  return sums;
}
