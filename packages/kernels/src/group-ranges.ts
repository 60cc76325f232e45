import { allocateFixed, type DataType, type FixedVector, type Scope } from "@millrace/core";
import { plainAccumulator } from "./accumulators.ts";
import { kernelsOf, storageCode } from "./runtime.ts";

const STATE_BYTES = 16;

/** The least and greatest of fixed-width values. -0 is below 0. */
export const GROUP_RANGES = plainAccumulator(STATE_BYTES, { add: "addRanges", merge: "mergeRanges" });

/** One end of each state of `GROUP_RANGES`, whose values were of `type`. It is missing where there were none. */
export function extremesIn(scope: Scope, states: Uint8Array, type: DataType, end: "min" | "max"): FixedVector {
  const count = states.length / STATE_BYTES;
  const valid = scope.allocate(Uint8Array, count);
  const extremes = allocateFixed(scope, type, count, valid);
  const out = [storageCode(extremes.values), extremes.values.byteOffset, valid.byteOffset] as const;
  kernelsOf(scope).finishRanges(states.byteOffset, count, +(end === "max"), ...out);
  return extremes;
}
