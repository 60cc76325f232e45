import {
  type Arena,
  arrayTypeOf,
  bytesOf,
  bytesVector,
  type DataType,
  type FixedArray,
  type FixedVector,
  type FlatVector,
  fixedVector,
  MiB,
  type Scope,
} from "@millrace/core";
import { checkOffset } from "./rows.ts";
import { address, CACHE_LINE, kernelsOf, storageCode, toCacheLine } from "./runtime.ts";

/** The room for new keys that `internSome` needs to make headway: a block of the kernels. */
export const KEY_STEP = 512;

/** Room is made for the bytes of this many keys at a time, so that a batch of repeats does not make the table grow. */
const BYTES_STEP = 16384;

export const isNarrow = (type: DataType): boolean => arrayTypeOf(type)?.BYTES_PER_ELEMENT === 4;

/** Small tables are kept sparse, so that keys are in their home buckets; large ones dense, for fewer cache misses. */
export function bucketBytes(type: DataType, keys: number): number {
  const slots = Math.max(Math.min(keys, 2 ** 12) * 4, Math.min(keys, 2 ** 17) * 2, keys * 1.4);
  return (Math.ceil(slots / 4) + 1) * (isNarrow(type) ? 32 : 64);
}

/** Buckets are aligned, so that none straddles two cache lines. */
const firstBucket = (block: Uint8Array): number => block.byteOffset + toCacheLine(block);

/**
 * Numbers distinct keys in their order of arrival. Counting, vocabulary lookup, joins and the Parquet writer's
 * dictionaries are all this table beside arrays indexed by those numbers. Keys are compared by their bits.
 *
 * While its keys are whole numbers in a narrow range, as many ids are, the buckets' memory holds a direct index instead.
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
  /** Unset while fixed-width keys are only in the buckets. */
  #hasStore: boolean;
  /** Set while it is a direct index: the key of the first slot. */
  #firstKey: number | undefined;
  /** Whether the keys might fit a direct index. They are tried once after each growth. */
  #mayBeDense = false;
  /** Set while its keys are only listed. The buckets' memory is then held, but never touched. */
  #isUnhashed = false;
  /** Kept until an array moves, since serving probes one key at a time. */
  #addresses: Record<"buckets" | "bytes" | "offsets" | "store", number> | undefined;

  /** The memory of a table reserved for this many keys. `keyBytes` is the total length of byte arrays. */
  static bytesFor(type: DataType, keys: number, keyBytes: number): number {
    const width = arrayTypeOf(type)?.BYTES_PER_ELEMENT;
    return bucketBytes(type, keys) + (width ? keys * width : keys * 4 + keyBytes);
  }

  /** As `bytesFor`, for a table that `isForLookups`. */
  static lookupBytesFor(type: DataType, keys: number, keyBytes: number): number {
    return arrayTypeOf(type) ? bucketBytes(type, keys) : KeyTable.bytesFor(type, keys, keyBytes);
  }

  /** One that `isForLookups` saves a quarter of its memory, by listing fixed-width keys only if `keys` is called. */
  constructor(arena: Arena, owner: string, type: DataType, isForLookups = false) {
    const arrayType = arrayTypeOf(type);
    this.#hasStore = !(isForLookups && arrayType);
    this.type = type;
    this.#scope = arena.open(owner);
    this.#isNarrow = isNarrow(type);
    this.#buckets = this.#scope.zeros(Uint8Array, bucketBytes(type, 0) + CACHE_LINE);
    this.#offsets = arrayType ? null : this.#scope.zeros(Int32Array, 1);
    this.#store = arrayType ? this.#scope.allocate(arrayType, 0) : this.#scope.allocate(Uint8Array, 0);
  }

  /** A table that is filled by `list`, and hashes its keys only if it is probed. */
  static unhashed(arena: Arena, owner: string, type: DataType): KeyTable {
    const table = new KeyTable(arena, owner, type);
    table.#isUnhashed = true;
    return table;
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
    if (!this.#hasStore) this.#recoverKeys();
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
    if (this.#firstKey !== undefined && !this.#hasStore) this.#recoverKeys();
    const old = this.#buckets;
    this.#buckets = scope.allocate(Uint8Array, bucketBytes(this.type, keys) + CACHE_LINE);
    if (!this.#isUnhashed) this.#moveKeysFrom(old);
    scope.free(old);
    if (this.#offsets) this.#offsets = scope.resize(this.#offsets, keys + 1);
    else if (this.#hasStore) this.#store = scope.resize(this.#store, keys);
    this.#addresses = undefined;
    this.capacity = keys;
  }

  /** Each key's number, adding those that are new. A missing key gives -1. */
  intern(scope: Scope, keys: FlatVector): Int32Array {
    const numbers = scope.allocate(Int32Array, keys.length);
    for (let done = 0; done < keys.length; ) {
      const end = keys.layout === "bytes" ? Math.min(keys.length, done + BYTES_STEP) : keys.length;
      const bytes = keys.layout === "bytes" ? this.keyBytes + keys.offsets[end] - keys.offsets[done] : 0;
      const count = this.size + Math.min(KEY_STEP, end - done);
      this.reserve(this.#grown(count, this.capacity), this.#grown(bytes, this.#store.length));
      done += this.#probe(scope, keys, done, end - done, numbers, true);
    }
    return numbers;
  }

  /** Adds keys to an `unhashed` table. If any repeat, `size` falls at the first probe, and the table is of no use. */
  list(scope: Scope, keys: FlatVector): void {
    const { size, keyBytes } = this;
    if (keys.layout === "fixed") {
      this.reserve(size + keys.length);
      bytesOf(this.#store).set(bytesOf(keys.values), keyBytes);
    } else {
      const [start, end] = [keys.offsets[0], keys.offsets[keys.length]];
      this.reserve(size + keys.length, keyBytes + end - start);
      bytesOf(this.#store).set(keys.bytes.subarray(start, end), keyBytes);
      const target = this.#offsets!.byteOffset + 4 * size;
      kernelsOf(scope).shiftOffsets(address(scope, keys.offsets), keys.length + 1, keyBytes - start, target);
    }
    this.size += keys.length;
  }

  /** As `intern`, for as many of the first keys as fit without growing. The bytes of all must have been reserved. */
  internSome(scope: Scope, keys: FlatVector): Int32Array {
    const numbers = scope.allocate(Int32Array, keys.length);
    return numbers.subarray(0, this.#probe(scope, keys, 0, keys.length, numbers, true));
  }

  /** Each key's number, or -1 if it is missing or unknown. */
  find(scope: Scope, keys: FlatVector): Int32Array {
    const numbers = scope.allocate(Int32Array, keys.length);
    this.#probe(scope, keys, 0, keys.length, numbers, false);
    return numbers;
  }

  /** Makes `find` quicker if it can. A table that `isForLookups` calls it once it has all its keys. */
  optimise(): void {
    const { arena } = this.#scope;
    if (this.#hasStore || !this.#mayBeDense || !arena.canAllocate(this.capacity * this.#store.BYTES_PER_ELEMENT))
      return;
    this.#recoverKeys();
    this.#indexIfDense();
    this.#store = this.#scope.resize(this.#store, 0);
    [this.#hasStore, this.#addresses] = [false, undefined];
  }

  /** Frees the buckets. Only `keys` may be used afterwards. */
  seal(): void {
    if (!this.#hasStore) this.#recoverKeys();
    this.#scope.free(this.#buckets);
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  #moveKeysFrom(old: Uint8Array): void {
    this.#buckets.fill(0);
    this.#mayBeDense = !this.#offsets && this.#firstKey === undefined;
    if (this.#firstKey === undefined) this.#use().rehash(firstBucket(old), old.length - CACHE_LINE, +!this.#isNarrow);
    else this.#fill(this.#firstKeyFor(this.#store as FixedArray, this.size));
  }

  #hashListed(): void {
    this.#isUnhashed = false;
    this.#buckets.fill(0);
    this.#fill(undefined);
    this.size = kernelsOf(this.#scope).keyTableSize();
  }

  #recoverKeys(): void {
    this.#store = this.#scope.resize(this.#store, this.capacity);
    const { byteOffset } = this.#store;
    if (this.#firstKey === undefined) this.#use().recoverKeys(+!this.#isNarrow, byteOffset);
    else this.#use().listDirectKeys(storageCode(this.#store as FixedArray), byteOffset);
    this.#hasStore = true;
    this.#addresses = undefined;
  }

  /** Where a direct index for the first `count` of these keys would start, if they fit one. */
  #firstKeyFor(keys: FixedArray, count: number, scope = this.#scope): number | undefined {
    const bytes = this.#buckets.length - CACHE_LINE;
    const first = kernelsOf(scope).directIndexStart(
      storageCode(this.#store as FixedArray),
      address(scope, keys),
      count,
      bytes,
    );
    return Number.isNaN(first) ? undefined : first;
  }

  #indexIfDense(): void {
    this.#mayBeDense = false;
    const first = this.#firstKeyFor(this.#store as FixedArray, this.size);
    if (first === undefined) return;
    this.#buckets.fill(0);
    this.#fill(first);
  }

  /** Enters the stored keys into buckets that are all zeros: as a direct index from `firstKey`, or else by hash. */
  #fill(firstKey: number | undefined): void {
    this.#firstKey = firstKey;
    if (firstKey === undefined) this.#use().hashListedKeys(+!this.#isNarrow);
    else this.#use().fillDirectIndex(storageCode(this.#store as FixedArray), this.#store.byteOffset);
  }

  #grown(needed: number, held: number): number {
    return needed > held ? Math.max(needed, held * (this.bytes < MiB ? 4 : 2)) : held;
  }

  #use() {
    const kernels = kernelsOf(this.#scope);
    this.#addresses ??= {
      buckets: firstBucket(this.#buckets),
      bytes: this.#buckets.length - CACHE_LINE,
      offsets: this.#offsets?.byteOffset ?? 0,
      store: this.#hasStore ? this.#store.byteOffset : 0,
    };
    const { buckets, bytes, offsets, store } = this.#addresses;
    if (this.#firstKey === undefined) kernels.useKeyTable(buckets, bytes, this.size, this.capacity, offsets, store);
    else kernels.useDirectIndex(buckets, bytes, this.#firstKey, this.size);
    return kernels;
  }

  /** Returns how many keys it got through. */
  #probe(scope: Scope, keys: FlatVector, start: number, count: number, numbers: Int32Array, adding: boolean): number {
    if (this.#isUnhashed) this.#hashListed();
    if (this.#mayBeDense && adding) {
      if (this.#hasStore && this.size > 0) this.#indexIfDense();
      // Recovering the keys takes time, so the first that are given decide whether `optimise` will.
      else if (!this.#hasStore && this.size === 0)
        this.#mayBeDense = this.#firstKeyFor((keys as FixedVector).values, keys.length, scope) !== undefined;
    }
    if (this.#firstKey === undefined) return this.#probeBuckets(scope, keys, start, count, numbers, adding);
    if (adding && !this.#hasStore) this.#recoverKeys();
    const { values, valid } = keys as FixedVector;
    const kernels = this.#use();
    const done = kernels.probeDirect(
      storageCode(this.#store as FixedArray),
      address(scope, values) + start * values.BYTES_PER_ELEMENT,
      valid ? address(scope, valid) + start : 0,
      count,
      adding ? this.capacity : 0,
      this.#store.byteOffset,
      numbers.byteOffset + 4 * start,
    );
    if (adding) this.size = kernels.directIndexSize();
    if (done === count || this.size === this.capacity) return done;
    // The next key is out of range.
    this.#buckets.fill(0);
    this.#fill(undefined);
    return done + this.#probeBuckets(scope, keys, start + done, count - done, numbers, adding);
  }

  #probeBuckets(scope: Scope, keys: FlatVector, start: number, count: number, numbers: Int32Array, adding: boolean) {
    const out = numbers.byteOffset + 4 * start;
    const valid = keys.valid ? address(scope, keys.valid) + start : 0;
    const kernels = this.#use();
    let done: number;
    if (keys.layout === "bytes") {
      const offsets = address(scope, keys.offsets) + 4 * start;
      done = kernels.probeWide(offsets, address(scope, keys.bytes), valid, count, +adding, out);
    } else if (this.#isNarrow)
      done = kernels.probeNarrow(address(scope, keys.values) + 4 * start, valid, count, +adding, out);
    else done = kernels.probeWide(0, address(scope, keys.values) + 8 * start, valid, count, +adding, out);
    if (adding) this.size = kernels.keyTableSize();
    return done;
  }
}
