import { BINARY, type BytesVector, bytesVector, KiB, type Scope } from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import { damaged, endsEarly } from "./damage.ts";

const STATE_BYTES = 64;

/** Gives a page's next values, with no gaps for those that are missing. */
export type ByteArrayReader = (scope: Scope, count: number) => BytesVector;

/** Numbers in the DELTA_BINARY_PACKED encoding. */
export class DeltaDecoder {
  /** What follows the numbers. */
  readonly rest: Uint8Array;
  readonly count: number;
  readonly #state: number;

  constructor(scope: Scope, bytes: Uint8Array) {
    const kernels = kernelsOf(scope);
    const state = scope.allocate(Uint8Array, STATE_BYTES);
    this.#state = state.byteOffset;
    this.count = kernels.startDelta(this.#state, bytes.byteOffset, bytes.length);
    if (this.count < 0) throw damaged("a page's delta encoding has no valid header");
    const end = kernels.skipDelta(scope.copy(Uint8Array, state).byteOffset) >>> 0;
    if (end === 0) throw endsEarly();
    this.rest = bytes.subarray(end - bytes.byteOffset);
  }

  read(scope: Scope, count: number, width = 4): Uint8Array {
    const out = scope.allocate(Uint8Array, count * width);
    if (!kernelsOf(scope).decodeDelta(this.#state, count, width, out.byteOffset)) throw endsEarly();
    return out;
  }
}

function offsetsOf(scope: Scope, count: number, lengths: Uint8Array, more?: Uint8Array): Int32Array {
  const offsets = scope.allocate(Int32Array, count + 1);
  if (kernelsOf(scope).offsetsOfLengths(lengths.byteOffset, more?.byteOffset ?? 0, count, offsets.byteOffset) < 0)
    throw damaged("a value has an impossible length");
  return offsets;
}

/** DELTA_LENGTH_BYTE_ARRAY: all the lengths, then all the bytes. */
export function deltaLengthReader(pageScope: Scope, page: Uint8Array): ByteArrayReader {
  const lengths = new DeltaDecoder(pageScope, page);
  let unread = lengths.rest;
  return (scope, count) => {
    const offsets = offsetsOf(scope, count, lengths.read(scope, count));
    if (offsets[count] > unread.length) throw endsEarly();
    const values = bytesVector(BINARY, offsets, unread);
    unread = unread.subarray(offsets[count]);
    return values;
  };
}

/** DELTA_BYTE_ARRAY: each value is some of the one before, and then a suffix. */
export function deltaPrefixReader(pageScope: Scope, page: Uint8Array): ByteArrayReader {
  const prefixes = new DeltaDecoder(pageScope, page);
  const suffixes = new DeltaDecoder(pageScope, prefixes.rest);
  let unread = suffixes.rest;
  let last = pageScope.allocate(Uint8Array, 0);
  return (scope, count) => {
    const shared = prefixes.read(scope, count);
    const offsets = offsetsOf(scope, count, shared, suffixes.read(scope, count));
    // No value is longer than all the suffixes together.
    if (offsets[count] > count * suffixes.rest.length) throw damaged("a value has an impossible length");
    const bytes = scope.allocate(Uint8Array, offsets[count]);
    const from = [last.byteOffset, last.length, shared.byteOffset, unread.byteOffset, unread.length] as const;
    const consumed = kernelsOf(scope).joinPrefixes(...from, offsets.byteOffset, count, bytes.byteOffset);
    if (consumed < 0) throw damaged("a value's prefix or suffix is not there");
    unread = unread.subarray(consumed);
    if (count > 0) {
      pageScope.free(last);
      last = pageScope.copy(Uint8Array, bytes.subarray(offsets[count - 1]));
    }
    return bytesVector(BINARY, offsets, bytes);
  };
}

/** How much longer than its size suggests a value of a DELTA_BYTE_ARRAY page of this many levels can be. */
export function longestPrefix(owner: Scope, page: Uint8Array, levels: number): number {
  using scope = owner.fork();
  const prefixes = new DeltaDecoder(scope, page);
  let longest = 0;
  for (let left = Math.min(levels, prefixes.count); left > 0; left -= 8 * KiB) {
    const bytes = prefixes.read(scope, Math.min(left, 8 * KiB));
    const lengths = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
    for (let at = 0; at < lengths.length; at++) longest = Math.max(longest, lengths[at]);
    scope.free(bytes);
  }
  return longest;
}

/** No less than the longest value of a page in either delta encoding of byte arrays. Only its lengths need be given. */
export function longestDeltaValue(scope: Scope, head: Uint8Array, levels: number, hasPrefixes: boolean): number {
  // The first run of numbers is the prefixes' lengths, or else the values' own.
  const first = longestPrefix(scope, head, levels);
  return hasPrefixes ? first + longestPrefix(scope, new DeltaDecoder(scope, head).rest, levels) : first;
}
