// Makes states of `GroupSums` from rounded figures, which are all that format 1 saved. See ../assembly/packed-sums.ts.
import { type FixedVector, fixedVector, INT32, type Scope } from "@millrace/core";
import type { GroupSums } from "./group-sums.ts";
import { sequence } from "./rows.ts";

const DIGIT_BITS = 26n;
const UNIT_BIN = 43n;
const BINS = 6;
const PLUS_INFINITY = 255n;
// Positions in a record, in words.
const SUM = 1;
const SQUARES = 8;

export interface RoundedSums {
  readonly counts: Float64Array;
  /** Numbers that add up to each sum. */
  readonly terms: readonly FixedVector[];
  /** Needed if the states have squares. */
  readonly squaredDeviations?: Float64Array;
}

/** A record's finite sum, in units of bin 0. */
function sumIn(record: BigInt64Array): bigint {
  let sum = 0n;
  for (let bins = record[SUM], slot = 1; bins > 0n; bins >>= 8n, slot++)
    sum += record[SUM + slot] << (DIGIT_BITS * (bins & 255n));
  return sum;
}

/** A finite float that is not negative, in units of bin 0 of a sum of squares. */
function inSquareUnits(value: number): bigint {
  const [bits] = new BigUint64Array(Float64Array.of(value).buffer);
  const [exponent, fraction] = [bits >> 52n, BigInt.asUintN(52, bits)];
  const magnitude = exponent === 0n ? fraction << 1n : fraction | (1n << 52n);
  return magnitude << (exponent - 1075n + 2n * UNIT_BIN * DIGIT_BITS);
}

function restoreSquares(record: BigInt64Array, squaredDeviations: number): void {
  const [count] = record;
  if (count === 0n) return;
  if (!Number.isFinite(squaredDeviations)) return void record.set([PLUS_INFINITY, 1n], SQUARES);
  const squares = inSquareUnits(Math.max(0, squaredDeviations)) + sumIn(record) ** 2n / count;
  if (squares === 0n) return;
  // The highest bin is that of the mean square, as if each value had put a digit there.
  const top = BigInt(4 * (squares / count).toString(16).length - 1) / DIGIT_BITS;
  for (let slot = 0, bin = top; slot < BINS && bin > 0n; slot++, bin--) {
    const total = squares >> (DIGIT_BITS * bin);
    record[SQUARES] |= bin << BigInt(8 * slot);
    record[SQUARES + 1 + slot] = slot === 0 ? total : BigInt.asUintN(Number(DIGIT_BITS), total);
  }
}

/** Fills one fold of empty states, so that they give these figures and can take more values. */
export function restoreSums(scope: Scope, sums: GroupSums, states: Uint8Array, given: RoundedSums, fold = 0): void {
  const { counts, terms, squaredDeviations } = given;
  const groups = sequence(scope, counts.length);
  const folds = fixedVector(INT32, scope.allocate(Int32Array, counts.length).fill(fold));
  for (const term of terms) sums.add(scope, states, groups, [term, folds]);
  const words = new BigInt64Array(states.buffer, states.byteOffset, states.length / 8);
  for (let group = 0; group < counts.length; group++) {
    const start = (group * sums.stateBytes + fold * sums.recordBytes) / 8;
    words[start] = BigInt(counts[group]);
    if (sums.withSquares)
      restoreSquares(words.subarray(start, start + sums.recordBytes / 8).fill(0n, SQUARES), squaredDeviations![group]);
  }
}
