import {
  type Arena,
  allocateFixed,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  KiB,
  type Scope,
  sumOf,
} from "@millrace/core";
import { sequence, slice, take } from "./rows.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";
import { countValid } from "./validity.ts";

/** What a row takes in each array of a sort: the order, where ties start, the words, and their spare. */
const ARRAY_BYTES = { order: 4, starts: 1, words: 8, spare: 12 };

/** Sorting needs this much memory for each row, the result included. */
export const SORT_BYTES_PER_ROW = sumOf(Object.values(ARRAY_BYTES), (bytes) => bytes);

/** Whether the arena has room now to sort this many rows. */
export const hasRoomToSort = (arena: Arena, rows: number): boolean =>
  arena.canAllocate(...Object.values(ARRAY_BYTES).map((bytes) => bytes * rows));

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

/** The arrays that the kernels sort in. `starts` has a byte for each row, which is set where a run of ties starts. */
function sortingSpace(scope: Scope, starts: Uint8Array) {
  const [words, spare] = [ARRAY_BYTES.words, ARRAY_BYTES.spare].map(
    (bytes) => scope.allocate(Uint8Array, bytes * starts.length).byteOffset,
  );
  return { starts, words, spare };
}

type SortingSpace = ReturnType<typeof sortingSpace>;

/**
 * Sorts rows by a key. If `withinRuns`, it sorts each run of ties, and marks where the key changes. Byte arrays can only
 * be sorted as one run.
 */
function sortBy(scope: Scope, key: SortKey, order: Int32Array, space: SortingSpace, withinRuns: boolean): void {
  const { values, descending = false } = key;
  const kernels = kernelsOf(scope);
  const starts = space.starts.byteOffset;
  const rows = [space.words, order.byteOffset, order.length, space.spare] as const;
  if (values.layout === "bytes") {
    space.starts.fill(0);
    const source = [address(scope, values.offsets), address(scope, values.bytes)] as const;
    kernels.sortByteArrays(...source, 0, +descending, starts, ...rows);
    return;
  }
  const source = [address(scope, values.values), storageCode(values.values)] as const;
  kernels.orderWords(...source, order.byteOffset, order.length, +descending, space.words);
  if (withinRuns) kernels.sortTies(starts, ...rows);
  else kernels.sortWords(...rows);
}

/** The rows in order of the keys, first key first. Stable, with missing values last in either direction. */
export function sortOrder(scope: Scope, keys: readonly SortKey[]): Int32Array {
  const order = sequence(scope, keys[0].values.length);
  using temporary = scope.fork();
  const space = sortingSpace(temporary, temporary.allocate(Uint8Array, order.length));
  // Each later key then sorts only the rows that tie so far, which are often few.
  if (keys.length > 1 && keys.every(({ values }) => isDense(scope, values))) {
    space.starts.fill(0);
    for (const key of keys) sortBy(temporary, key, order, space, true);
    return order;
  }
  for (const key of keys.toReversed()) {
    const { valid } = key.values;
    const count = valid
      ? missingLast(order, valid, new Int32Array(scope.arena.buffer, space.spare, order.length))
      : order.length;
    sortBy(temporary, key, order.subarray(0, count), space, false);
  }
  return order;
}

/** Enough for V8 to start optimising every kernel of a sort, and few enough to take a millisecond or two. */
const REHEARSED_ROWS = 32 * KiB;
const rehearsed = new Set<FlatVector["layout"]>();

/**
 * For a caller that has this many rows so far, and will sort them later. V8 optimises a kernel in the background, but
 * never a call that has begun, so a first sort of millions of rows would run unoptimised from start to end.
 */
export function rehearseSort(arena: Arena, keys: FlatVector, heldRows: number): void {
  if (heldRows < 4 * REHEARSED_ROWS || keys.length < REHEARSED_ROWS / 4 || rehearsed.has(keys.layout)) return;
  if (!hasRoomToSort(arena, REHEARSED_ROWS)) return;
  rehearsed.add(keys.layout);
  using scope = arena.open("sorting");
  const values = slice(scope, keys, 0, Math.min(keys.length, REHEARSED_ROWS));
  for (let rows = 0; rows < REHEARSED_ROWS; rows += values.length, scope.reset()) sortOrder(scope, [{ values }]);
}

/** Each key once, in order, with the total of its counts, which are whole. No key is missing. */
export function totalsByKey(
  scope: Scope,
  keys: FlatVector,
  counts: Uint32Array | Float64Array,
): [keys: FlatVector, totals: FixedVector<Float64Array>] {
  using temporary = scope.fork();
  const order = sequence(temporary, keys.length);
  const starts = temporary.zeros(Uint8Array, keys.length);
  {
    using sorting = scope.fork();
    sortBy(sorting, { values: keys }, order, sortingSpace(sorting, starts), true);
  }
  starts[0] = 1;
  const totals = allocateFixed<Float64Array>(scope, FLOAT64, countValid(scope, starts));
  const given = [address(temporary, counts), counts.BYTES_PER_ELEMENT, keys.length] as const;
  kernelsOf(scope).addUpRuns(starts.byteOffset, order.byteOffset, ...given, totals.values.byteOffset);
  return [take(scope, keys, order.subarray(0, totals.length)), totals];
}

/** The rows by descending count, and ties by key. Counts are whole, and no key is missing. */
export function rankOrder(scope: Scope, keys: FlatVector, counts: Float64Array): Int32Array {
  const order = scope.allocate(Int32Array, keys.length);
  using temporary = scope.fork();
  const { starts, words, spare } = sortingSpace(temporary, temporary.zeros(Uint8Array, keys.length));
  const source: readonly [offsets: number, keys: number, storage: number] =
    keys.layout === "bytes"
      ? [address(temporary, keys.offsets), address(temporary, keys.bytes), 0]
      : [0, address(temporary, keys.values), storageCode(keys.values)];
  kernelsOf(scope).rankKeys(
    address(temporary, counts),
    ...source,
    keys.length,
    starts.byteOffset,
    words,
    spare,
    order.byteOffset,
  );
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
