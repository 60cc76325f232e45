import { allocateFixed, type DataType, type FixedVector, type Scope } from "@millrace/core";
import { type GroupAccumulator, packAsTheyAre } from "./accumulators.ts";
import { flatten } from "./rows.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";

const STATE_BYTES = 16;

/** The least and greatest of fixed-width values. -0 is below 0. */
export const GROUP_RANGES: GroupAccumulator = {
  stateBytes: STATE_BYTES,
  add(scope, states, groups, [input]) {
    const { values, valid } = flatten(scope, input) as FixedVector;
    const column = [address(scope, values), storageCode(values), address(scope, valid)] as const;
    kernelsOf(scope).addRanges(...column, address(scope, groups), groups.length, states.byteOffset);
  },
  pack: (scope, states) => packAsTheyAre(scope, states, STATE_BYTES),
  merge(scope, states, groups, { offsets, bytes, length }, first) {
    const into = [first, states.length / STATE_BYTES, states.byteOffset] as const;
    kernelsOf(scope).mergeRanges(address(scope, bytes) + offsets[0], address(scope, groups), length, ...into);
  },
};

/** One end of each state of `GROUP_RANGES`, whose values were of `type`. It is missing where there were none. */
export function extremesIn(scope: Scope, states: Uint8Array, type: DataType, end: "min" | "max"): FixedVector {
  const count = states.length / STATE_BYTES;
  const valid = scope.allocate(Uint8Array, count);
  const extremes = allocateFixed(scope, type, count, valid);
  const out = [storageCode(extremes.values), extremes.values.byteOffset, valid.byteOffset] as const;
  kernelsOf(scope).finishRanges(states.byteOffset, count, +(end === "max"), ...out);
  return extremes;
}
