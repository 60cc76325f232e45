import type { Scope } from "@millrace/core";
import { type Kernels, kernelsOf } from "@millrace/kernels";
import { damaged, endsEarly } from "./damage.ts";

export const bitWidth = (largest: number): number => 32 - Math.clz32(largest);

/** Runs of repeated or bit-packed numbers: the encoding of levels and dictionary indices. */
export class HybridDecoder {
  /** Laid out as in the kernel. */
  readonly #state: Uint32Array;
  readonly #address: number;
  readonly #kernels: Kernels;

  constructor(scope: Scope, bytes?: Uint8Array, width = 0) {
    this.#kernels = kernelsOf(scope);
    this.#state = scope.allocate(Uint32Array, 7);
    this.#address = this.#state.byteOffset;
    if (bytes) this.open(bytes.byteOffset, bytes.length, width);
  }

  /** Starts on these bytes of the arena. */
  open(address: number, size: number, width: number): void {
    if (!(width <= 32)) throw damaged("a page has an impossible bit width");
    const state = this.#state;
    state[0] = address;
    state[1] = address + size;
    state[2] = width;
    state[3] = 0;
  }

  /** Every number is checked to be below `limit`, which is what makes it safe to index with. */
  readInto(address: number, count: number, limit: number): void {
    const failure = this.#kernels.decodeHybrid(this.#address, count, limit, address);
    if (failure) throw failure === 1 ? endsEarly() : damaged("a dictionary index or level is out of range");
  }

  read(scope: Scope, count: number, limit: number): Int32Array {
    const out = scope.allocate(Int32Array, count);
    this.readInto(out.byteOffset, count, limit);
    return out;
  }

  /** One-bit levels as a validity mask. Returns the number that are valid. */
  readValidityInto(address: number, count: number): number {
    const present = this.#kernels.decodeValidity(this.#address, count, address);
    if (present < 0) throw damaged("a page's record of its nulls is incomplete");
    return present;
  }

  readValidity(scope: Scope, count: number): readonly [valid: Uint8Array | null, present: number] {
    const valid = scope.allocate(Uint8Array, count);
    const present = this.readValidityInto(valid.byteOffset, count);
    return [present === count ? null : valid, present];
  }
}

/** The length of a section that starts with it, in four bytes. */
export function prefixedLength(bytes: Uint8Array): number {
  const length = bytes[0] + bytes[1] * 2 ** 8 + bytes[2] * 2 ** 16 + bytes[3] * 2 ** 24;
  if (!(length <= bytes.length - 4)) throw damaged("part of a page is larger than the page");
  return length;
}

export function splitPrefixed(bytes: Uint8Array): readonly [section: Uint8Array, rest: Uint8Array] {
  const length = prefixedLength(bytes);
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
  if (length > bytes.length) throw damaged("part of a page is larger than the page");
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
