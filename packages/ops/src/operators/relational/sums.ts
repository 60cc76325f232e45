// The sum, mean and spread of each group of rows.
import {
  allocateFixed,
  type DataType,
  FLOAT64,
  fixedVector,
  INT64,
  isFloat,
  type Scope,
  type Vector,
} from "@millrace/core";
import { address, kernelsOf, maskNaN, storageCode } from "@millrace/kernels";
import type { Aggregate } from "../../graph/barrier.ts";
import { oneGroup } from "../../graph/groups.ts";
import { checkIntegerSum, fixedOf, infiniteValue } from "./shared.ts";

interface Sums {
  readonly counts: Float64Array;
  readonly sums: Float64Array;
  /** For integers: the sums modulo 2^64. */
  readonly wrapped: BigInt64Array;
  /** The sums of squared deviations from the mean, if they were asked for. */
  readonly squares: Float64Array;
}

function sumGroups(scope: Scope, vector: Vector, bounds: Int32Array, withSquares: boolean): Sums {
  const { values, valid } = fixedOf(scope, vector);
  const groups = bounds.length - 1;
  const [counts, sums, squares] = [0, 1, 2].map(() => scope.zeros(Float64Array, groups));
  const wrapped = scope.allocate(BigInt64Array, groups);
  const input = [
    address(scope, values),
    storageCode(values),
    address(scope, valid),
    address(scope, bounds),
    groups,
  ] as const;
  kernelsOf(scope).groupSums(
    ...input,
    counts.byteOffset,
    sums.byteOffset,
    wrapped.byteOffset,
    withSquares ? squares.byteOffset : 0,
  );
  return { counts, sums, wrapped, squares };
}

/** The sums of one group, from those of its pieces. */
function joinPieces(scope: Scope, kept: readonly Vector[]): Sums {
  const [counts, sums, wrapped, squares] = kept.map((part) => sumGroups(scope, part, oneGroup(scope, part), false));
  const mean = sums.sums[0] / counts.sums[0];
  const [pieceCounts, pieceSums] = kept.map((part) => fixedOf(scope, part).values);
  for (const [piece, count] of pieceCounts.entries())
    if (count > 0) squares.sums[0] += count * (pieceSums[piece] / count - mean) ** 2;
  return { counts: counts.sums, sums: sums.sums, wrapped: wrapped.wrapped, squares: squares.sums };
}

function fromSums(type: DataType, withSquares: boolean, finish: (scope: Scope, sums: Sums) => Vector): Aggregate {
  return {
    type,
    compute: (scope, [values], bounds) => finish(scope, sumGroups(scope, values, bounds, withSquares)),
    inPieces: {
      shrink(scope, [values]) {
        const { counts, sums, wrapped, squares } = sumGroups(scope, values, oneGroup(scope, values), withSquares);
        return [
          fixedVector(FLOAT64, counts),
          fixedVector(FLOAT64, sums),
          fixedVector(INT64, wrapped),
          fixedVector(FLOAT64, squares),
        ];
      },
      finish: (scope, kept) => finish(scope, joinPieces(scope, kept)),
    },
  };
}

export function sumOfGroups(source: DataType): Aggregate {
  if (isFloat(source)) return fromSums(FLOAT64, false, (scope, { sums }) => maskNaN(scope, fixedVector(FLOAT64, sums)));
  return fromSums(INT64, false, (_scope, { sums, wrapped }) => {
    for (let group = 0; group < sums.length; group++)
      if (Math.abs(sums[group]) > 2 ** 62) checkIntegerSum(wrapped[group], sums[group]);
    return fixedVector(INT64, wrapped);
  });
}

export const momentOfGroups = (kind: "mean" | "var" | "std"): Aggregate =>
  fromSums(FLOAT64, kind !== "mean", (scope, { counts, sums, squares }) => {
    const results = allocateFixed<Float64Array>(scope, FLOAT64, counts.length);
    for (let group = 0; group < counts.length; group++) {
      if (!Number.isFinite(sums[group])) throw infiniteValue();
      const variance = counts[group] > 1 ? squares[group] / (counts[group] - 1) : Number.NaN;
      results.values[group] =
        kind === "mean" ? sums[group] / counts[group] : kind === "var" ? variance : Math.sqrt(variance);
    }
    return maskNaN(scope, results);
  });
