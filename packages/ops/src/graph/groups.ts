// Putting rows in order, and finding the groups among them.
import { BINARY, bytesOf, bytesVector, type FlatVector, KiB, type Scope, type Vector } from "@millrace/core";
import {
  address,
  canonicalKeys,
  kernelsOf,
  nonZeroRows,
  rankFew,
  type SortKey,
  sequence,
  slice,
  sortOrder,
  storageCode,
} from "@millrace/kernels";

/** Values that sort as they should. Only decimals need changing: they are bytes in two's complement. */
export function sortableValues(scope: Scope, values: FlatVector): FlatVector {
  if (values.layout !== "bytes" || values.type.kind !== "decimal") return values;
  const first = values.offsets[0];
  const offsets = scope.copy(Int32Array, values.offsets);
  const bytes = scope.copy(Uint8Array, values.bytes.subarray(first, offsets[values.length]));
  for (let row = 0; row <= values.length; row++) offsets[row] -= first;
  for (let row = 0; row < values.length; row++) if (offsets[row] < offsets[row + 1]) bytes[offsets[row]] ^= 0x80;
  return bytesVector(BINARY, offsets, bytes, values.valid);
}

/** Keys that are too wide to pack, or strings that hardly repeat, mostly show it in this many rows. */
const TRIAL_ROWS = { numbers: 64, strings: 2 * KiB };

/** Appends a key's first rows to their words, and returns the bits that took: more than 64 if it cannot. */
function packKey(
  scope: Scope,
  { values: key, descending = false }: SortKey,
  order: Int32Array,
  words: number,
  spare: Int32Array,
) {
  const kernels = kernelsOf(scope);
  const { length } = order;
  if (key.layout === "bytes") {
    const isRanked = rankFew(scope, slice(scope, key, 0, length), descending, spare.subarray(0, length));
    return isRanked ? kernels.packNarrowIntegers(spare.byteOffset, length, words) : Number.POSITIVE_INFINITY;
  }
  const { values, valid } = key;
  const source = address(scope, values);
  if (values instanceof BigInt64Array && !valid && !descending) return kernels.packIntegers(source, length, words);
  if (values instanceof Int32Array && !valid && !descending) return kernels.packNarrowIntegers(source, length, words);
  kernels.orderWords(source, storageCode(values), order.byteOffset, length, +descending, spare.byteOffset);
  return kernels.packWords(spare.byteOffset, address(scope, valid), length, words);
}

/** Writes the keys of the first rows of `order` as one word each. False if their ranges do not fit it together. */
function pack(scope: Scope, keys: readonly SortKey[], order: Int32Array, packed: Float64Array, spare: Int32Array) {
  bytesOf(packed).fill(0);
  let bits = 0;
  for (const key of keys) {
    bits += packKey(scope, key, order.subarray(0, packed.length), packed.byteOffset, spare);
    if (bits > 64) return false;
  }
  return true;
}

/**
 * As `sortOrder`. Keys whose ranges fit one word together, as ids and times do, are sorted in one go. Strings count as
 * their ranks, if few are distinct.
 */
export function orderOf(scope: Scope, keys: readonly SortKey[]): Int32Array {
  const { length, valid } = keys[0].values;
  const hasStrings = keys.some(({ values }) => values.layout === "bytes");
  const trialRows = hasStrings ? TRIAL_ROWS.strings : TRIAL_ROWS.numbers;
  const isLarge = length > 16 * trialRows;
  if (hasStrings ? !isLarge : keys.length === 1 && !valid) return sortOrder(scope, keys);
  const order = sequence(scope, length);
  {
    using temporary = scope.fork();
    const packed = temporary.allocate(Float64Array, length);
    const spare = temporary.allocate(Int32Array, 3 * length);
    const tried = isLarge ? [packed.subarray(0, trialRows), packed] : [packed];
    if (tried.every((words) => pack(temporary, keys, order, words, spare))) {
      kernelsOf(scope).sortWords(packed.byteOffset, order.byteOffset, length, spare.byteOffset);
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
