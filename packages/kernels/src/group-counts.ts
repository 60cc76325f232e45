import { allocateFixed, type FixedVector, FLOAT64, fixedVector, INT64, type Scope } from "@millrace/core";
import { type GroupAccumulator, packAsTheyAre } from "./accumulators.ts";
import { address, kernelsOf } from "./runtime.ts";
import { validityOf } from "./validity.ts";

const STATE_BYTES = 8;

/** The counts in the states of `GROUP_COUNTS`. They are float64, which is exact up to 2^53. */
export const countsIn = ({ buffer, byteOffset, length }: Uint8Array): FixedVector<Float64Array> =>
  fixedVector(FLOAT64, new Float64Array(buffer, byteOffset, length / STATE_BYTES));

/** The same counts as int64. */
export function integerCountsIn(scope: Scope, states: Uint8Array): FixedVector {
  const counts = allocateFixed(scope, INT64, states.length / STATE_BYTES);
  kernelsOf(scope).wholeNumbers(states.byteOffset, counts.length, counts.values.byteOffset);
  return counts;
}

/** Counts the values, of any type, that are not missing. Only a row whose value is missing may have the group -1. */
export const GROUP_COUNTS: GroupAccumulator = {
  stateBytes: STATE_BYTES,
  add(scope, states, groups, [values]) {
    const valid = address(scope, validityOf(scope, values));
    kernelsOf(scope).addWeights(address(scope, groups), 0, valid, groups.length, states.byteOffset);
  },
  pack: (scope, states) => packAsTheyAre(scope, states, STATE_BYTES),
  merge(scope, states, groups, { offsets, bytes, length }, first) {
    const counts = countsIn(states).values;
    const added = scope.copy(Float64Array, bytes.subarray(offsets[0], offsets[length]));
    for (let row = 0; row < length; row++) {
      const group = groups[row] - first;
      if (group >= 0 && group < counts.length) counts[group] += added[row];
    }
  },
};
