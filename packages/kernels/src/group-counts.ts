import {
  allocateFixed,
  type DictionaryVector,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  fixedVector,
  INT64,
  type Scope,
  type Vector,
} from "@millrace/core";
import { type GroupAccumulator, packAsTheyAre } from "./accumulators.ts";
import { gather, nonZeroRows, take } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";
import { validityOf } from "./validity.ts";

const STATE_BYTES = 8;

/** Adds each valid row's weight, or 1, to its group's count. Returns the weight of the other rows. */
export function addWeights(
  scope: Scope,
  counts: BigInt64Array | Uint8Array,
  groups: Int32Array,
  weights: Uint32Array | null,
  valid: Uint8Array | null = null,
): number {
  const rows = [address(scope, groups), address(scope, weights), address(scope, valid), groups.length] as const;
  return kernelsOf(scope).addWeights(...rows, counts.byteOffset);
}

/** The entries of a dictionary that some rows use, with their places in it and the number of rows that use each. */
export interface CountedEntries {
  readonly values: FlatVector;
  readonly weights: Uint32Array;
  readonly places: Int32Array;
}

export function countEntries(scope: Scope, { dictionary: { entries }, indices }: DictionaryVector): CountedEntries {
  const counts = scope.zeros(Uint32Array, entries.length);
  kernelsOf(scope).histogram(address(scope, indices), indices.length, counts.byteOffset, entries.length);
  const places = nonZeroRows(scope, counts);
  return { values: take(scope, entries, places), weights: gather(scope, counts, places), places };
}

/** The same counts as float64, which overwrite them. */
export function intoFloatCounts(scope: Scope, counts: BigInt64Array): FixedVector<Float64Array> {
  const { buffer, byteOffset, length } = counts;
  kernelsOf(scope).countsToFloats(byteOffset, length);
  return fixedVector(FLOAT64, new Float64Array(buffer, byteOffset, length));
}

export const totalOf = (scope: Scope, counts: Float64Array): number =>
  kernelsOf(scope).sumCounts(address(scope, counts), counts.length);

/**
 * Takes counts as a run of values that starts at rank `first`, and finds some ascending ranks in it: the row that has
 * each, and the rank at which that row starts. Ranks past its end are left out.
 */
export function locateRanks(scope: Scope, counts: Float64Array, ranks: Float64Array, first = 0) {
  const [rows, starts] = [scope.allocate(Int32Array, ranks.length), scope.allocate(Float64Array, ranks.length)];
  const given = [address(scope, counts), counts.length, first, address(scope, ranks), ranks.length] as const;
  const found = kernelsOf(scope).locateRanks(...given, rows.byteOffset, starts.byteOffset);
  return { rows: rows.subarray(0, found), starts: starts.subarray(0, found) };
}

/** A copy of float64 counts as int64. */
export function countsAsIntegers(scope: Scope, counts: Vector): FixedVector<BigInt64Array> {
  const { values, length } = counts as FixedVector<Float64Array>;
  const integers = allocateFixed<BigInt64Array>(scope, INT64, length);
  kernelsOf(scope).wholeNumbers(address(scope, values), length, integers.values.byteOffset);
  return integers;
}

/** Adds each row's float64 count to its group's. */
export function addCounts(scope: Scope, totals: BigInt64Array, groups: Int32Array, counts: Vector): void {
  const added = countsAsIntegers(scope, counts).values.byteOffset;
  kernelsOf(scope).mergeCounts(added, address(scope, groups), groups.length, 0, totals.length, totals.byteOffset);
}

/** The counts in the states of `GROUP_COUNTS`. */
export const countsIn = ({ buffer, byteOffset, length }: Uint8Array): FixedVector<BigInt64Array> =>
  fixedVector(INT64, new BigInt64Array(buffer, byteOffset, length / STATE_BYTES));

/** Counts the values, of any type, that are not missing. Only a row whose value is missing may have the group -1. */
export const GROUP_COUNTS: GroupAccumulator = {
  stateBytes: STATE_BYTES,
  add(scope, states, groups, [values]) {
    addWeights(scope, states, groups, null, validityOf(scope, values));
  },
  pack: (scope, states) => packAsTheyAre(scope, states, STATE_BYTES),
  merge(scope, states, groups, { offsets, bytes, length }, first) {
    const into = [first, states.length / STATE_BYTES, states.byteOffset] as const;
    kernelsOf(scope).mergeCounts(address(scope, bytes) + offsets[0], address(scope, groups), length, ...into);
  },
};
