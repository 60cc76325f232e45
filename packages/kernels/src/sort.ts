import type { Arena, FixedVector, FlatVector, Scope } from "@millrace/core";
import { sequence } from "./rows.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";
import { countValid } from "./validity.ts";

/** Sorting needs this much memory for each row, the result included. */
export const SORT_BYTES_PER_ROW = 25;

/** Whether the arena has room now for the arrays that sort this many rows: the order, the words, and their spare. */
export const hasRoomToSort = (arena: Arena, rows: number): boolean =>
  arena.canAllocate(4 * rows, 8 * rows, 12 * rows, rows);

export interface SortKey {
  readonly values: FlatVector;
  readonly descending?: boolean;
}

/** Moves missing rows to the end, keeping order on both sides. Returns the number of the others. */
function missingLast(order: Int32Array, valid: Uint8Array, spare: Int32Array): number {
  let present = 0;
  let missing = 0;
  for (let at = 0; at < order.length; at++) {
    const row = order[at];
    if (valid[row]) order[present++] = row;
    else spare[missing++] = row;
  }
  order.set(spare.subarray(0, missing), present);
  return present;
}

const isDense = (scope: Scope, { layout, valid, length }: FlatVector): boolean =>
  layout === "fixed" && (!valid || countValid(scope, valid) === length);

/** For keys of fixed width with none missing. Each later key sorts only the rows that tie so far, which are often few. */
function breakingTies(scope: Scope, keys: readonly SortKey[]): Int32Array {
  const kernels = kernelsOf(scope);
  const order = sequence(scope, keys[0].values.length);
  using temporary = scope.fork();
  const [words, spare] = [8, 12].map((bytes) => temporary.allocate(Uint8Array, bytes * order.length).byteOffset);
  const starts = temporary.zeros(Uint8Array, order.length).byteOffset;
  for (const { values: key, descending = false } of keys) {
    const { values } = key as FixedVector;
    const source = [address(temporary, values), storageCode(values)] as const;
    kernels.orderWords(...source, order.byteOffset, order.length, +descending, words);
    kernels.sortTies(starts, words, order.byteOffset, order.length, spare);
  }
  return order;
}

/** The rows in order of the keys, first key first. Stable, with missing values last in either direction. */
export function sortOrder(scope: Scope, keys: readonly SortKey[]): Int32Array {
  if (keys.length > 1 && keys.every(({ values }) => isDense(scope, values))) return breakingTies(scope, keys);
  const kernels = kernelsOf(scope);
  const order = sequence(scope, keys[0].values.length);
  const words = scope.allocate(Float64Array, order.length);
  const spare = scope.allocate(Int32Array, 3 * order.length);
  for (const { values: key, descending = false } of keys.toReversed()) {
    const count = key.valid ? missingLast(order, key.valid, spare) : order.length;
    const rows = [words.byteOffset, order.byteOffset, count, spare.byteOffset] as const;
    if (key.layout === "bytes") {
      kernels.sortByteArrays(address(scope, key.offsets), address(scope, key.bytes), 0, +descending, ...rows);
    } else {
      kernels.orderWords(
        address(scope, key.values),
        storageCode(key.values),
        order.byteOffset,
        count,
        +descending,
        words.byteOffset,
      );
      kernels.sortWords(...rows);
    }
  }
  scope.free(spare);
  scope.free(words);
  return order;
}

/** The rows by descending count, and ties by key. Counts are whole, and no key is missing. */
export function rankOrder(scope: Scope, keys: FlatVector, counts: Float64Array): Int32Array {
  const order = scope.allocate(Int32Array, keys.length);
  using temporary = scope.fork();
  const [words, spare] = [8, 12].map((bytes) => temporary.allocate(Uint8Array, bytes * keys.length).byteOffset);
  const source: readonly [offsets: number, keys: number, storage: number] =
    keys.layout === "bytes"
      ? [address(temporary, keys.offsets), address(temporary, keys.bytes), 0]
      : [0, address(temporary, keys.values), storageCode(keys.values)];
  kernelsOf(scope).rankKeys(address(temporary, counts), ...source, keys.length, words, spare, order.byteOffset);
  return order;
}

/** Negative, zero or positive as `sortOrder` would place row `i` of `a` against row `j` of `b`. */
export function compareValues(a: FlatVector, i: number, b: FlatVector, j: number, descending = false): number {
  const aMissing = a.valid?.[i] === 0;
  const bMissing = b.valid?.[j] === 0;
  if (aMissing || bMissing) return +aMissing - +bMissing;
  let order = 0;
  if (a.layout === "fixed" && b.layout === "fixed") {
    order = a.values[i] < b.values[j] ? -1 : +(a.values[i] > b.values[j]);
  } else if (a.layout === "bytes" && b.layout === "bytes") {
    let left = a.offsets[i];
    let right = b.offsets[j];
    while (order === 0 && left < a.offsets[i + 1] && right < b.offsets[j + 1])
      order = a.bytes[left++] - b.bytes[right++];
    order ||= a.offsets[i + 1] - left - (b.offsets[j + 1] - right);
  }
  return descending ? -order : order;
}
