// The aggregates of sorted rows that follow from an accumulator's state: count, sum, mean, var, std, min and max.
import { type BytesVector, type DataType, FLOAT64, INT64, isFloat, type Scope, type Vector } from "@millrace/core";
import {
  accumulateSorted,
  countsIn,
  extremesIn,
  flatten,
  GROUP_COUNTS,
  GROUP_INTEGER_SUMS,
  GROUP_RANGES,
  type GroupAccumulator,
  GroupSums,
  integerSumsIn,
  maskNaN,
  mergePacked,
} from "@millrace/kernels";
import type { Aggregate } from "../../graph/barrier.ts";
import { oneGroup } from "../../graph/groups.ts";
import { checkedIntegerSums, infiniteValue } from "./shared.ts";

// Aggregates of one column share a state if they have the same accumulator.
const SUMS = new GroupSums();
const SUMS_AND_SQUARES = new GroupSums({ withSquares: true });

function fromStates(
  type: DataType,
  accumulator: GroupAccumulator,
  finish: (scope: Scope, states: Uint8Array) => Vector,
): Aggregate {
  const results = (scope: Scope, states: Uint8Array) => [finish(scope, states)];
  const packed = (scope: Scope, states: Uint8Array) => [accumulator.pack(scope, states)];
  return {
    type,
    accumulated: { accumulator, finish },
    compute: (scope, [values], bounds) => accumulateSorted(scope, accumulator, values, bounds, results)[0],
    inPieces: {
      shrink: (scope, [values]) => accumulateSorted(scope, accumulator, values, oneGroup(scope, values), packed),
      finish(scope, [pieces]) {
        const groups = scope.zeros(Int32Array, pieces.length);
        return mergePacked(scope, accumulator, flatten(scope, pieces) as BytesVector, groups, 1, results)[0];
      },
    },
  };
}

export const countOfGroups = fromStates(INT64, GROUP_COUNTS, (_scope, states) => countsIn(states));

/** An aggregate that needs no squares. */
const fromSums = (read: (sums: GroupSums) => Aggregate): Aggregate => ({
  ...read(SUMS),
  fromLargerState: read(SUMS_AND_SQUARES),
});

export function sumOfGroups(source: DataType): Aggregate {
  if (isFloat(source))
    return fromSums((sums) =>
      fromStates(FLOAT64, sums, (scope, states) => maskNaN(scope, sums.finish(scope, states, "sum"))),
    );
  return fromStates(INT64, GROUP_INTEGER_SUMS, (scope, states) => checkedIntegerSums(...integerSumsIn(scope, states)));
}

export function momentOfGroups(kind: "mean" | "var" | "std"): Aggregate {
  const read = (sums: GroupSums) =>
    fromStates(FLOAT64, sums, (scope, states) => {
      if (sums.hasInfinity(scope, states)) throw infiniteValue();
      return maskNaN(scope, sums.finish(scope, states, kind));
    });
  return kind === "mean" ? fromSums(read) : read(SUMS_AND_SQUARES);
}

export const fixedExtremeOf = (type: DataType, end: "min" | "max"): Aggregate =>
  fromStates(type, GROUP_RANGES, (scope, states) => extremesIn(scope, states, type, end));
