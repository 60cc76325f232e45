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
import { dropMissing } from "./validity.ts";

/** Keys are added this many at a time, so that a batch of repeats does not make the table grow. */
const STEP = 4096;

const BUCKET_BYTES = 32;

const isNarrow = (type: DataType): boolean => arrayTypeOf(type)?.BYTES_PER_ELEMENT === 4;

/** Small tables are kept sparse, for fewer probes; large ones dense, for less memory. */
function bucketsFor(type: DataType, keys: number): number {
  const slots = keys * (keys <= 2 ** 12 ? 4 : keys <= 2 ** 20 ? 2 : 1.5);
  return Math.ceil(slots / (isNarrow(type) ? 4 : 2)) + 1;
}

/** Buckets are aligned, so that none straddles two cache lines. */
const firstBucket = (block: Uint8Array): number => Math.ceil(block.byteOffset / BUCKET_BYTES) * BUCKET_BYTES;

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
  readonly #isNarrow: boolean;
  #buckets: Uint8Array;
  /** Where byte arrays start in `#store`; null for fixed-width keys. */
  #offsets: Int32Array | null;
  #store: FixedArray | Uint8Array;
  /** Kept until an array moves, since serving probes one key at a time. */
  #addresses: Record<"buckets" | "count" | "offsets" | "store", number> | undefined;

  /** The memory of a table reserved for this many keys. `keyBytes` is the total length of byte arrays. */
  static bytesFor(type: DataType, keys: number, keyBytes: number): number {
    const width = arrayTypeOf(type)?.BYTES_PER_ELEMENT;
    return bucketsFor(type, keys) * BUCKET_BYTES + (width ? keys * width : keys * 4 + keyBytes);
  }

  constructor(arena: Arena, owner: string, type: DataType) {
    const arrayType = arrayTypeOf(type);
    this.type = type;
    this.#scope = arena.open(owner);
    this.#isNarrow = isNarrow(type);
    this.#buckets = this.#scope.zeros(Uint8Array, 2 * BUCKET_BYTES);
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
    this.#addresses = undefined;
    if (this.#offsets && keyBytes > this.#store.length) this.#store = scope.resize(this.#store, checkOffset(keyBytes));
    if (keys <= this.capacity) return;
    const old = this.#buckets;
    this.#buckets = scope.zeros(Uint8Array, (bucketsFor(this.type, keys) + 1) * BUCKET_BYTES);
    this.#use().rehash(firstBucket(old), old.length / BUCKET_BYTES - 1, +!this.#isNarrow);
    scope.free(old);
    if (this.#offsets) this.#offsets = scope.resize(this.#offsets, keys + 1);
    else this.#store = scope.resize(this.#store, keys);
    this.#addresses = undefined;
    this.capacity = keys;
  }

  /** Each key's number, adding those that are new. A missing key gives -1. */
  intern(scope: Scope, keys: FlatVector): Int32Array {
    const present = dropMissing(scope, keys);
    const numbers = scope.allocate(Int32Array, present.length);
    for (let start = 0, count = 0; start < present.length; start += count) {
      count = Math.min(Math.max(STEP, this.capacity - this.size), present.length - start);
      const bytes =
        present.layout === "bytes" ? this.keyBytes + present.offsets[start + count] - present.offsets[start] : 0;
      this.reserve(this.#grown(this.size + count, this.capacity), this.#grown(bytes, this.#store.length));
      this.#probe(scope, present, start, count, numbers, true);
    }
    return spreadNumbers(scope, numbers, present.length === keys.length ? null : keys.valid);
  }

  /** Each key's number, or -1 if it is missing or unknown. */
  find(scope: Scope, keys: FlatVector): Int32Array {
    const numbers = scope.allocate(Int32Array, keys.length);
    this.#probe(scope, keys, 0, keys.length, numbers, false);
    if (keys.valid) kernelsOf(scope).markMissing(address(scope, keys.valid), keys.length, numbers.byteOffset);
    return numbers;
  }

  /** Frees the buckets. Only `keys` may be used afterwards. */
  seal(): void {
    this.#scope.free(this.#buckets);
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  #grown(needed: number, held: number): number {
    return needed > held ? Math.max(needed, held * (this.bytes < MiB ? 4 : 2)) : held;
  }

  #use() {
    const kernels = kernelsOf(this.#scope);
    this.#addresses ??= {
      buckets: firstBucket(this.#buckets),
      count: this.#buckets.length / BUCKET_BYTES - 1,
      offsets: this.#offsets?.byteOffset ?? 0,
      store: this.#store.byteOffset,
    };
    const { buckets, count, offsets, store } = this.#addresses;
    kernels.useKeyTable(buckets, count, this.size, offsets, store);
    return kernels;
  }

  #probe(scope: Scope, keys: FlatVector, start: number, count: number, numbers: Int32Array, adding: boolean): void {
    const out = numbers.byteOffset + 4 * start;
    if (keys.layout === "bytes") {
      this.size = this.#use().probeWide(
        address(scope, keys.offsets) + 4 * start,
        address(scope, keys.bytes),
        count,
        +adding,
        out,
      );
    } else if (this.#isNarrow)
      this.size = this.#use().probeNarrow(address(scope, keys.values) + 4 * start, count, +adding, out);
    else this.size = this.#use().probeWide(0, address(scope, keys.values) + 8 * start, count, +adding, out);
  }
}

function spreadNumbers(scope: Scope, numbers: Int32Array, valid: Uint8Array | null): Int32Array {
  if (!valid) return numbers;
  const spread = scope.allocate(Int32Array, valid.length);
  kernelsOf(scope).expand32(numbers.byteOffset, address(scope, valid), valid.length, -1, spread.byteOffset);
  return spread;
}
