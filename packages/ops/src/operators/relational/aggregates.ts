// Aggregates that pick or gather a group's values. Those that have a state of fixed width are in accumulated.ts.
import {
  allocateFixed,
  arrayTypeOf,
  clamp,
  type DataType,
  FLOAT64,
  type FlatVector,
  fixedVector,
  INT32,
  INT64,
  listVector,
  type Scope,
  type Vector,
  valueAt,
  vectorOf,
} from "@millrace/core";
import {
  address,
  castValues,
  compareValues,
  flatten,
  groupNumbers,
  kernelsOf,
  maskNaN,
  pickRows,
  type SortKey,
  slice,
  take,
} from "@millrace/kernels";
import type { Aggregate } from "../../graph/barrier.ts";
import { keyChanges, oneGroup, orderOf, sortableValues } from "../../graph/groups.ts";
import { countOfGroups, fixedExtremeOf } from "./accumulated.ts";
import { fixedOf } from "./shared.ts";

const flatOf = (scope: Scope, vector: Vector) => flatten(scope, vector) as FlatVector;

/** The rows with each group sorted by the keys. */
function orderWithin(scope: Scope, bounds: Int32Array, keys: readonly SortKey[]): Int32Array {
  return orderOf(scope, [{ values: fixedVector(INT32, groupNumbers(scope, bounds)) }, ...keys]);
}

const sortedWithin = (scope: Scope, values: FlatVector, bounds: Int32Array): FlatVector =>
  take(scope, values, orderWithin(scope, bounds, [{ values }]));

export const lastOf = (type: DataType): Aggregate => ({
  type,
  picks: "last",
  compute(scope, [values], bounds) {
    const rows = scope.allocate(Int32Array, bounds.length - 1);
    for (let group = 0; group < rows.length; group++) rows[group] = bounds[group + 1] - 1;
    return take(scope, values, rows);
  },
});

/** All the values. Any further inputs are keys that reorder them, each in its direction. */
export function listOfGroups(element: DataType, descending: readonly boolean[] = []): Aggregate {
  const type: DataType = { kind: "list", element };
  const compute: Aggregate["compute"] = (scope, [values, ...keys], bounds) => {
    const order = keys.map((key, at) => ({ values: flatOf(scope, key), descending: descending[at] }));
    return listVector(type, bounds, keys.length > 0 ? take(scope, values, orderWithin(scope, bounds, order)) : values);
  };
  return {
    type,
    compute,
    inPieces: {
      shrink: (_scope, inputs) => inputs,
      finish: (scope, kept) => compute(scope, kept, oneGroup(scope, kept[0])),
    },
  };
}

/** Byte arrays have no state of fixed width, so the row that holds the value is picked. */
const bytesExtremeOf = (type: DataType, end: "min" | "max"): Aggregate => ({
  type,
  picks: end,
  compute(scope, [given], bounds) {
    const values = flatOf(scope, given);
    const order = [{ values: sortableValues(scope, values), descending: end === "max" }];
    return take(scope, values, pickRows(scope, groupNumbers(scope, bounds), bounds.length - 1, order, "first"));
  },
});

export const extremeOf = (type: DataType, end: "min" | "max"): Aggregate =>
  (arrayTypeOf(type) ? fixedExtremeOf : bytesExtremeOf)(type, end);

export const distinctOfGroups: Aggregate = {
  type: INT64,
  compute(scope, [values], bounds) {
    const sorted = sortedWithin(scope, flatOf(scope, values), bounds);
    const isNew = keyChanges(scope, [sorted]);
    for (let group = 0; group < bounds.length; group++) isNew[bounds[group]] = 1;
    for (let row = 0, { valid } = sorted; valid && row < valid.length; row++) isNew[row] &= valid[row];
    return countOfGroups.compute(scope, [{ ...sorted, valid: isNew.subarray(0, sorted.length) }], bounds);
  },
  inPieces: {
    sorted: true,
    shrink(scope, [values]) {
      const { length } = values;
      if (length === 0) return [vectorOf(scope, INT64, []), values, values];
      const count = distinctOfGroups.compute(scope, [values], oneGroup(scope, values));
      return [count, slice(scope, values, 0, 1), slice(scope, values, length - 1, length)];
    },
    finish(scope, [counts, firsts, lasts]) {
      let total = 0n;
      for (let piece = 0; piece < counts.length; piece++) {
        const continues = piece > 0 && compareValues(firsts as FlatVector, piece, lasts as FlatVector, piece - 1) === 0;
        total += (valueAt(counts, piece) as bigint) - BigInt(continues);
      }
      return vectorOf(scope, INT64, [total]);
    },
  },
};

export const medianOfGroups: Aggregate = {
  type: FLOAT64,
  compute(scope, [given], bounds) {
    const { values, valid, length } = fixedOf(scope, castValues(scope, flatOf(scope, given), FLOAT64));
    const medians = allocateFixed(scope, FLOAT64, bounds.length - 1);
    const spare = scope.allocate(Float64Array, 2 * length);
    const groups = [address(scope, values), address(scope, valid), address(scope, bounds), medians.length] as const;
    kernelsOf(scope).groupMedians(...groups, spare.byteOffset, medians.values.byteOffset);
    scope.free(spare);
    return maskNaN(scope, medians);
  },
  inPieces: {
    sorted: true,
    selects: true,
    shrink(scope, [values], { start, total }) {
      const within = (rank: number) => clamp(rank - start, 0, values.length);
      return [slice(scope, values, within(Math.floor((total - 1) / 2)), within(Math.floor(total / 2) + 1))];
    },
    finish: (scope, middle) => medianOfGroups.compute(scope, middle, oneGroup(scope, middle[0])),
  },
};
