import type { Scope } from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import { BAD_LEVELS, BAD_WIDTH, pageFailure, TOO_LONG } from "./damage.ts";

export const bitWidth = (largest: number): number => 32 - Math.clz32(largest);

/** Runs of repeated or bit-packed numbers: the encoding of levels and dictionary indices. */
export class HybridDecoder {
  readonly #state: Uint32Array;

  constructor(scope: Scope, bytes: Uint8Array, width: number) {
    if (!(width <= 32)) throw pageFailure(BAD_WIDTH);
    this.#state = scope.allocate(Uint32Array, 7);
    kernelsOf(scope).openHybrid(this.#state.byteOffset, bytes.byteOffset, bytes.length, width);
  }

  /** Every number is checked to be below `limit`, which is what makes it safe to index with. */
  read(scope: Scope, count: number, limit: number): Int32Array {
    const out = scope.allocate(Int32Array, count);
    const failure = kernelsOf(scope).decodeHybrid(this.#state.byteOffset, count, limit, out.byteOffset);
    if (failure) throw pageFailure(failure);
    return out;
  }

  /** One-bit levels as a validity mask, with the number that are valid. */
  readValidity(scope: Scope, count: number): readonly [valid: Uint8Array | null, present: number] {
    const valid = scope.allocate(Uint8Array, count);
    const present = kernelsOf(scope).decodeValidity(this.#state.byteOffset, count, valid.byteOffset);
    if (present < 0) throw pageFailure(BAD_LEVELS);
    return [present === count ? null : valid, present];
  }
}

/** Splits off a section that starts with its length in four bytes. */
export function splitPrefixed(bytes: Uint8Array): readonly [section: Uint8Array, rest: Uint8Array] {
  const length = bytes[0] + bytes[1] * 2 ** 8 + bytes[2] * 2 ** 16 + bytes[3] * 2 ** 24;
  if (!(length <= bytes.length - 4)) throw pageFailure(TOO_LONG);
  return [bytes.subarray(4, 4 + length), bytes.subarray(4 + length)];
}

/** Splits off levels in the retired BIT_PACKED encoding, which starts at each byte's high bit, as one run of ours. */
export function splitBitPacked(
  scope: Scope,
  bytes: Uint8Array,
  count: number,
  width: number,
): readonly [run: Uint8Array, rest: Uint8Array] {
  const length = Math.ceil((count * width) / 8);
  if (length > bytes.length) throw pageFailure(TOO_LONG);
  const groups = Math.ceil(count / 8);
  const run = scope.zeros(Uint8Array, 5 + groups * width);
  // The run's header, as a varint of five bytes.
  for (let at = 0; at < 5; at++) run[at] = (((2 * groups + 1) >>> (7 * at)) & 127) | (at < 4 ? 128 : 0);
  for (let bit = 0; bit < count * width; bit++) {
    const mirrored = bit + width - 1 - 2 * (bit % width);
    run[5 + (mirrored >>> 3)] |= ((bytes[bit >>> 3] >> (7 - (bit & 7))) & 1) << (mirrored & 7);
  }
  return [run, bytes.subarray(length)];
}
