import { allocateFixed, type FixedVector, FLOAT64, INT64, type Scope } from "@millrace/core";
import { plainAccumulator } from "./accumulators.ts";
import { kernelsOf } from "./runtime.ts";

const STATE_BYTES = 16;

/** The exact sum of integers. With many groups the time goes to cache misses, and this is a quarter of a `GroupSums`. */
export const GROUP_INTEGER_SUMS = plainAccumulator(STATE_BYTES, { add: "addIntegers", merge: "mergeIntegers" });

/** The sums in the states of `GROUP_INTEGER_SUMS`: modulo 2^64, and as float64. */
export function integerSumsIn(scope: Scope, states: Uint8Array): [wrapped: FixedVector, rounded: FixedVector] {
  const count = states.length / STATE_BYTES;
  const [wrapped, rounded] = [INT64, FLOAT64].map((type) => allocateFixed(scope, type, count));
  kernelsOf(scope).finishIntegers(states.byteOffset, count, wrapped.values.byteOffset, rounded.values.byteOffset);
  return [wrapped, rounded];
}
