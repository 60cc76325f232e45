import type { FlatVector, Scope } from "@millrace/core";
import { nonZeroRows } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";

/** That is 16 bits each, which lets through about one in 200 of other keys. */
const KEYS_PER_WORD = 4;

const keyArguments = (scope: Scope, keys: FlatVector): [offsets: number, keys: number, width: number, count: number] =>
  keys.layout === "bytes"
    ? [address(scope, keys.offsets), address(scope, keys.bytes), 0, keys.length]
    : [0, address(scope, keys.values), keys.values.BYTES_PER_ELEMENT, keys.length];

/**
 * A Bloom filter of some keys, by their bits. It stays in the processor's cache where their `KeyTable` would not, and so
 * turns other keys away in a fraction of the time.
 */
export class KeyFilter {
  readonly #words: BigInt64Array;

  constructor(scope: Scope, keys: FlatVector) {
    this.#words = scope.zeros(BigInt64Array, 1 + Math.floor(keys.length / KEYS_PER_WORD));
    kernelsOf(scope).addToFilter(...keyArguments(scope, keys), this.#words.byteOffset, this.#words.length);
  }

  /** The rows whose keys it may have. */
  candidates(scope: Scope, keys: FlatVector): Int32Array {
    const flags = scope.allocate(Uint8Array, keys.length);
    const { byteOffset, length } = this.#words;
    kernelsOf(scope).testFilter(...keyArguments(scope, keys), byteOffset, length, flags.byteOffset);
    return nonZeroRows(scope, flags);
  }
}
