import { allocateFixed, type FixedVector, FLOAT64, INT64, type Scope } from "@millrace/core";
import { type GroupAccumulator, packAsTheyAre } from "./accumulators.ts";
import { flatten } from "./rows.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";

const STATE_BYTES = 16;

/** The exact sum of integers. With many groups the time goes to cache misses, and this is a quarter of a `GroupSums`. */
export const GROUP_INTEGER_SUMS: GroupAccumulator = {
  stateBytes: STATE_BYTES,
  add(scope, states, groups, [input]) {
    const { values, valid } = flatten(scope, input) as FixedVector;
    const column = [address(scope, values), storageCode(values), address(scope, valid)] as const;
    kernelsOf(scope).addIntegers(...column, address(scope, groups), groups.length, states.byteOffset);
  },
  pack: (scope, states) => packAsTheyAre(scope, states, STATE_BYTES),
  merge(scope, states, groups, { offsets, bytes, length }, first) {
    const into = [first, states.length / STATE_BYTES, states.byteOffset] as const;
    kernelsOf(scope).mergeIntegers(address(scope, bytes) + offsets[0], address(scope, groups), length, ...into);
  },
};

/** The sums in the states of `GROUP_INTEGER_SUMS`: modulo 2^64, and as float64. */
export function integerSumsIn(scope: Scope, states: Uint8Array): [wrapped: FixedVector, rounded: FixedVector] {
  const count = states.length / STATE_BYTES;
  const [wrapped, rounded] = [INT64, FLOAT64].map((type) => allocateFixed(scope, type, count));
  kernelsOf(scope).finishIntegers(states.byteOffset, count, wrapped.values.byteOffset, rounded.values.byteOffset);
  return [wrapped, rounded];
}
