// Putting rows in order, and finding the groups among them.
import { bytesOf, type FixedVector, type FlatVector, type Scope, type Vector } from "@millrace/core";
import {
  address,
  canonicalKeys,
  kernelsOf,
  nonZeroRows,
  type SortKey,
  sequence,
  sortOrder,
  storageCode,
} from "@millrace/kernels";

/** Keys that are too wide to pack mostly show it in this many rows. */
const TRIAL_ROWS = 64;

/** Writes the keys of the first rows of `order` as one word each. False if their ranges do not fit it together. */
function pack(scope: Scope, keys: readonly SortKey[], order: Int32Array, packed: Float64Array, spare: number): boolean {
  const kernels = kernelsOf(scope);
  const { length, byteOffset: words } = packed;
  bytesOf(packed).fill(0);
  let bits = 0;
  for (const { values: key, descending = false } of keys) {
    const { values, valid } = key as FixedVector;
    const source = address(scope, values);
    if (values instanceof BigInt64Array && !valid && !descending) bits += kernels.packIntegers(source, length, words);
    else if (values instanceof Int32Array && !valid && !descending)
      bits += kernels.packNarrowIntegers(source, length, words);
    else {
      kernels.orderWords(source, storageCode(values), order.byteOffset, length, +descending, spare);
      bits += kernels.packWords(spare, address(scope, valid), length, words);
    }
    if (bits > 64) return false;
  }
  return true;
}

/** As `sortOrder`. Fixed-width keys whose ranges fit one word together, as ids and times do, are sorted in one go. */
export function orderOf(scope: Scope, keys: readonly SortKey[]): Int32Array {
  const { length, valid } = keys[0].values;
  if ((keys.length === 1 && !valid) || keys.some(({ values }) => values.layout !== "fixed"))
    return sortOrder(scope, keys);
  const order = sequence(scope, length);
  {
    using temporary = scope.fork();
    const packed = temporary.allocate(Float64Array, length);
    const spare = temporary.allocate(Int32Array, 3 * length).byteOffset;
    const tried = length > 16 * TRIAL_ROWS ? [packed.subarray(0, TRIAL_ROWS), packed] : [packed];
    if (tried.every((words) => pack(temporary, keys, order, words, spare))) {
      kernelsOf(scope).sortWords(packed.byteOffset, order.byteOffset, length, spare);
      return order;
    }
  }
  scope.free(order);
  return sortOrder(scope, keys);
}

/** Sets the flag of each row in which any key differs from the row `distance` before. Missing equals missing. */
export function markDifferences(scope: Scope, keys: readonly FlatVector[], distance: number, flags: Uint8Array): void {
  const kernels = kernelsOf(scope);
  for (const key of keys.map((given) => canonicalKeys(scope, given))) {
    const rows = [address(scope, key.valid), key.length, distance, flags.byteOffset] as const;
    if (key.layout === "fixed") kernels.markChanges(address(scope, key.values), key.values.BYTES_PER_ELEMENT, ...rows);
    else kernels.markByteChanges(address(scope, key.offsets), address(scope, key.bytes), ...rows);
  }
}

/** A byte for each row, and one past the last: 1 where a run of equal keys starts or the rows end. */
export function keyChanges(scope: Scope, keys: readonly FlatVector[]): Uint8Array {
  const { length } = keys[0];
  const changes = scope.zeros(Uint8Array, length + 1);
  markDifferences(scope, keys, 1, changes);
  changes[0] = changes[length] = 1;
  return changes;
}

/** The bounds that make one group of all the rows. */
export const oneGroup = (scope: Scope, { length }: Vector): Int32Array =>
  scope.copy(Int32Array, Int32Array.of(0, length));

/** Where each run of equal keys starts, and where the last ends. */
export const groupBounds = (scope: Scope, keys: readonly FlatVector[]): Int32Array =>
  nonZeroRows(scope, keyChanges(scope, keys));
