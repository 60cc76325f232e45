import { allocateFixed, type FixedVector, INT32, type Scope } from "@millrace/core";
import { address, kernelsOf, storageCode } from "./runtime.ts";

/** Ordered bins that divide a range of numbers, and take in those beyond it at either end. */
export interface BinScale {
  readonly low: number;
  readonly high: number;
  /** There are `2^bits` bins. */
  readonly bits: number;
}

/** Each value's bin. A greater value never has a lower one. */
export function binsOf(scope: Scope, { values }: FixedVector, { low, high, bits }: BinScale): Int32Array {
  const bins = scope.allocate(Int32Array, values.length);
  const source = [address(scope, values), storageCode(values), values.length] as const;
  kernelsOf(scope).spreadOverBins(...source, low, high, bits, bins.byteOffset);
  return bins;
}

/** How many of some ascending boundaries are at or below each value as a float64. Missing stays missing. */
export function boundariesBelow(
  scope: Scope,
  { values, valid }: FixedVector,
  boundaries: Float64Array,
): FixedVector<Int32Array> {
  const counts = allocateFixed<Int32Array>(scope, INT32, values.length, valid);
  if (boundaries.length === 0) counts.values.fill(0);
  else {
    const source = [address(scope, values), storageCode(values), values.length] as const;
    kernelsOf(scope).countBoundaries(
      ...source,
      address(scope, boundaries),
      boundaries.length,
      counts.values.byteOffset,
    );
  }
  return counts;
}
