import {
  type Arena,
  arrayTypeOf,
  bytesVector,
  type DataType,
  type FixedArray,
  type FlatVector,
  fixedVector,
  MiB,
  type Scope,
} from "@millrace/core";
import { checkOffset } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";

/** Keys are added this many at a time, so that a batch of repeats does not make the table grow. */
const STEP = 4096;

/** Small tables are kept sparse, for fewer probes; large ones dense, for less memory. */
const slotsFor = (keys: number): number => Math.ceil(keys * (keys <= 2 ** 15 ? 4 : keys <= 2 ** 20 ? 2 : 1.5)) + 1;
const slotWidth = (type: DataType): number => (arrayTypeOf(type)?.BYTES_PER_ELEMENT === 4 ? 8 : 16);

/**
 * Numbers distinct keys in their order of arrival. Counting, vocabulary lookup, joins and the Parquet writer's
 * dictionaries are all this table beside arrays indexed by those numbers. Keys are compared by their bits.
 */
export class KeyTable implements Disposable {
  readonly type: DataType;
  size = 0;
  /** The keys that fit before the table has to grow. */
  capacity = 0;
  readonly #scope: Scope;
  readonly #slotWidth: number;
  #slots: Uint8Array;
  /** Where byte arrays start in `#store`; null for fixed-width keys. */
  #offsets: Int32Array | null;
  #store: FixedArray | Uint8Array;

  /** The memory of a table reserved for this many keys. `keyBytes` is the total length of byte arrays. */
  static bytesFor(type: DataType, keys: number, keyBytes: number): number {
    const width = arrayTypeOf(type)?.BYTES_PER_ELEMENT;
    return slotsFor(keys) * slotWidth(type) + (width ? keys * width : keys * 4 + keyBytes);
  }

  constructor(arena: Arena, owner: string, type: DataType) {
    const arrayType = arrayTypeOf(type);
    this.type = type;
    this.#scope = arena.open(owner);
    this.#slotWidth = slotWidth(type);
    this.#slots = this.#scope.zeros(Uint8Array, this.#slotWidth);
    this.#offsets = arrayType ? null : this.#scope.zeros(Int32Array, 1);
    this.#store = arrayType ? this.#scope.allocate(arrayType, 0) : this.#scope.allocate(Uint8Array, 0);
  }

  get bytes(): number {
    return this.#scope.bytes;
  }

  /** The bytes of the keys themselves. */
  get keyBytes(): number {
    return this.#offsets ? this.#offsets[this.size] : this.size * this.#store.BYTES_PER_ELEMENT;
  }

  /** The keys by number. The vector is valid until the next change. */
  keys(): FlatVector {
    return this.#offsets
      ? bytesVector(this.type, this.#offsets.subarray(0, this.size + 1), this.#store as Uint8Array)
      : fixedVector(this.type, (this.#store as FixedArray).subarray(0, this.size));
  }

  /** Makes room for this many keys in all, and for byte arrays of this total length. */
  reserve(keys: number, keyBytes = 0): void {
    const scope = this.#scope;
    if (this.#offsets && keyBytes > this.#store.length) this.#store = scope.resize(this.#store, checkOffset(keyBytes));
    if (keys <= this.capacity) return;
    const [old, width] = [this.#slots, this.#slotWidth];
    this.#slots = scope.zeros(Uint8Array, slotsFor(keys) * width);
    kernelsOf(scope).rehash(old.byteOffset, old.length / width, width, this.#slots.byteOffset, slotsFor(keys));
    scope.free(old);
    if (this.#offsets) this.#offsets = scope.resize(this.#offsets, keys + 1);
    else this.#store = scope.resize(this.#store, keys);
    this.capacity = keys;
  }

  /** Each key's number, adding those that are new. A missing key gives -1. */
  intern(scope: Scope, keys: FlatVector): Int32Array {
    const numbers = scope.allocate(Int32Array, keys.length);
    for (let start = 0; start < keys.length; start += STEP) {
      const count = Math.min(STEP, keys.length - start);
      const bytes = keys.layout === "bytes" ? this.keyBytes + keys.offsets[start + count] - keys.offsets[start] : 0;
      const grown = (needed: number, held: number) =>
        needed > held ? Math.max(needed, held * (this.bytes < MiB ? 4 : 2)) : held;
      this.reserve(grown(this.size + count, this.capacity), grown(bytes, this.#store.length));
      this.#probe(scope, keys, start, count, numbers, true);
    }
    return numbers;
  }

  /** Each key's number, or -1 if it is missing or unknown. */
  find(scope: Scope, keys: FlatVector): Int32Array {
    const numbers = scope.allocate(Int32Array, keys.length);
    this.#probe(scope, keys, 0, keys.length, numbers, false);
    return numbers;
  }

  /** Frees the slots. Only `keys` may be used afterwards. */
  seal(): void {
    this.#scope.free(this.#slots);
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  #probe(scope: Scope, keys: FlatVector, start: number, count: number, numbers: Int32Array, adding: boolean): void {
    const kernels = kernelsOf(scope);
    const slots = this.#slots.byteOffset;
    const slotCount = this.#slots.length / this.#slotWidth;
    const store = this.#store.byteOffset;
    const valid = keys.valid ? address(scope, keys.valid) + start : 0;
    const out = numbers.byteOffset + 4 * start;
    const fixed = keys.layout === "fixed";
    const values = fixed
      ? address(scope, keys.values) + start * keys.values.BYTES_PER_ELEMENT
      : address(scope, keys.bytes);
    if (this.#slotWidth === 8) {
      this.size = kernels.probeNarrow(slots, slotCount, this.size, adding ? store : 0, values, valid, count, out);
      return;
    }
    const offsets = fixed ? 0 : address(scope, keys.offsets) + 4 * start;
    const offsetStore = this.#offsets?.byteOffset ?? 0;
    this.size = kernels.probeWide(
      slots,
      slotCount,
      this.size,
      offsetStore,
      store,
      +adding,
      offsets,
      values,
      valid,
      count,
      out,
    );
  }
}
