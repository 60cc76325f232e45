// Aggregates that pick or gather a group's values. Those that do arithmetic are in sums.ts.
import {
  allocateFixed,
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
  kernelsOf,
  maskNaN,
  type SortKey,
  sequence,
  slice,
  storageCode,
  take,
  validityOf,
} from "@millrace/kernels";
import type { Aggregate } from "../../graph/barrier.ts";
import { keyChanges, oneGroup, orderOf } from "../../graph/groups.ts";
import { fixedOf, sortableValues } from "./shared.ts";
import { sumOfGroups } from "./sums.ts";

const flatOf = (scope: Scope, vector: Vector) => flatten(scope, vector) as FlatVector;

/** The rows with each group sorted by the keys. */
function orderWithin(scope: Scope, bounds: Int32Array, keys: readonly SortKey[]): Int32Array {
  const groups = allocateFixed<Int32Array>(scope, INT32, keys[0].values.length);
  const numbers = groups.values;
  for (let group = 0, row = 0; group < bounds.length - 1; group++)
    while (row < bounds[group + 1]) numbers[row++] = group;
  return orderOf(scope, [{ values: groups }, ...keys]);
}

const sortedWithin = (scope: Scope, values: FlatVector, bounds: Int32Array): FlatVector =>
  take(scope, values, orderWithin(scope, bounds, [{ values }]));

/** How many rows of each group have their flag set. Without flags, all have. */
function countFlags(scope: Scope, flags: Uint8Array | null, bounds: Int32Array): Int32Array {
  const counts = scope.allocate(Int32Array, bounds.length - 1);
  for (let group = 0; group < counts.length; group++) {
    let count = flags ? 0 : bounds[group + 1] - bounds[group];
    for (let row = bounds[group], end = bounds[group + 1]; flags && row < end; row++) count += flags[row];
    counts[group] = count;
  }
  return counts;
}

const asInt64 = (scope: Scope, counts: Int32Array): Vector => castValues(scope, fixedVector(INT32, counts), INT64);

export const lastOf = (type: DataType): Aggregate => ({
  type,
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

export const extremeOf = (type: DataType, greatest: boolean): Aggregate => ({
  type,
  compute(scope, [given], bounds) {
    const kernels = kernelsOf(scope);
    const values = flatOf(scope, given);
    const key = sortableValues(scope, values);
    const rows = scope.allocate(Int32Array, bounds.length - 1);
    const groups = [address(scope, key.valid), address(scope, bounds), rows.length, rows.byteOffset] as const;
    if (key.layout === "bytes") {
      kernels.leastByteArrays(address(scope, key.offsets), address(scope, key.bytes), greatest ? -1 : 1, ...groups);
    } else {
      const [all, words] = [sequence(scope, key.length), scope.allocate(Float64Array, key.length)];
      kernels.orderWords(
        address(scope, key.values),
        storageCode(key.values),
        all.byteOffset,
        key.length,
        +greatest,
        words.byteOffset,
      );
      kernels.leastWords(words.byteOffset, ...groups);
      scope.free(words);
      scope.free(all);
    }
    return take(scope, values, rows);
  },
});

export const countOfGroups: Aggregate = {
  type: INT64,
  compute: (scope, [values], bounds) => asInt64(scope, countFlags(scope, validityOf(scope, values), bounds)),
  inPieces: {
    shrink: (scope, inputs) => [countOfGroups.compute(scope, inputs, oneGroup(scope, inputs[0]))],
    finish: (scope, kept) => sumOfGroups(INT64).compute(scope, kept, oneGroup(scope, kept[0])),
  },
};

export const distinctOfGroups: Aggregate = {
  type: INT64,
  compute(scope, [values], bounds) {
    const sorted = sortedWithin(scope, flatOf(scope, values), bounds);
    const isNew = keyChanges(scope, [sorted]);
    for (let group = 0; group < bounds.length; group++) isNew[bounds[group]] = 1;
    for (let row = 0, { valid } = sorted; valid && row < valid.length; row++) isNew[row] &= valid[row];
    return asInt64(scope, countFlags(scope, isNew, bounds));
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
    const { values, valid } = fixedOf(
      scope,
      castValues(scope, sortedWithin(scope, flatOf(scope, given), bounds), FLOAT64),
    );
    const counts = countFlags(scope, valid, bounds);
    const medians = allocateFixed<Float64Array>(scope, FLOAT64, counts.length);
    for (let group = 0; group < counts.length; group++) {
      const [low, high] = [
        values[bounds[group] + ((counts[group] - 1) >> 1)],
        values[bounds[group] + (counts[group] >> 1)],
      ];
      medians.values[group] = counts[group] === 0 ? Number.NaN : low === high ? low : low / 2 + high / 2;
    }
    return maskNaN(scope, medians);
  },
  inPieces: {
    sorted: true,
    shrink(scope, [values], { start, total }) {
      const within = (rank: number) => clamp(rank - start, 0, values.length);
      return [slice(scope, values, within(Math.floor((total - 1) / 2)), within(Math.floor(total / 2) + 1))];
    },
    finish: (scope, middle) => medianOfGroups.compute(scope, middle, oneGroup(scope, middle[0])),
  },
};
