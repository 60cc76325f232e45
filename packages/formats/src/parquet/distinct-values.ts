import {
  type Arena,
  allocateFixed,
  arrayTypeOf,
  type DataType,
  type FixedVector,
  type FlatVector,
  isInteger,
  KiB,
  type Scope,
} from "@millrace/core";
import { address, countValid, KeyTable, kernelsOf, scatter, sequence } from "@millrace/kernels";

const LEAST_RANGE = 4 * KiB;
/** An array this many times longer than the values given is still quicker to clear than they are to hash. */
const RANGE_PER_VALUE = 64;

/** The low halves of whole numbers with none missing, and the bits that the largest needs. */
function narrowed(scope: Scope, vector: FlatVector): { values: ArrayBufferView; bits: number } | undefined {
  const { type, length, valid } = vector;
  if (!isInteger(type) || (valid && countValid(scope, valid) < length)) return undefined;
  const { values } = vector as FixedVector;
  const source = address(scope, values);
  if (values.BYTES_PER_ELEMENT === 4) return { values, bits: kernelsOf(scope).bitsUsed(source, length) };
  const halves = scope.allocate(Int32Array, length);
  return { values: halves, bits: kernelsOf(scope).narrowBits(source, length, halves.byteOffset) };
}

/**
 * Numbers a chunk's values in order of arrival. While they are small whole numbers, as ids and counts are, an array
 * indexed by value does that. The first that is not moves them to a hash table.
 */
export class DistinctValues implements Disposable {
  readonly #type: DataType;
  readonly #scope: Scope;
  readonly #mostRange: number;
  #table: KeyTable | undefined;
  /** By value, and -1 for those not yet seen. Values that were adopted are entered only when others follow. */
  #numbers: Int32Array;
  #values: Int32Array;
  #size = 0;
  #given = 0;
  /** The most that any value so far has needed. */
  #bits = 0;

  /** The array may take up to `mostArrayBytes`. */
  constructor(arena: Arena, owner: string, type: DataType, mostArrayBytes: number) {
    this.#mostRange = mostArrayBytes / 4;
    this.#type = type;
    this.#scope = arena.open(owner);
    this.#numbers = this.#scope.allocate(Int32Array, 0);
    this.#values = this.#scope.allocate(Int32Array, 0);
  }

  get size(): number {
    return this.#table?.size ?? this.#size;
  }

  /** The bytes of the values themselves. */
  get valueBytes(): number {
    return this.#table?.keyBytes ?? this.#size * (arrayTypeOf(this.#type)?.BYTES_PER_ELEMENT ?? 0);
  }

  get heldBytes(): number {
    return this.#table?.bytes ?? this.#scope.bytes;
  }

  /** By number. The vector is valid until the next change. */
  values(scope: Scope): FlatVector {
    if (this.#table) return this.#table.keys();
    const narrow = this.#values.subarray(0, this.#size);
    if (this.#size === 0 && !arrayTypeOf(this.#type)) return this.#hash(0).keys();
    const vector = allocateFixed(scope, this.#type, narrow.length);
    if (vector.values.BYTES_PER_ELEMENT === 4) (vector.values as Int32Array).set(narrow);
    else kernelsOf(scope).widen(narrow.byteOffset, 0, narrow.length, vector.values.byteOffset);
    return vector;
  }

  /** Each value's number, or -1 if it is missing. About `expected` values will be distinct in all, if that is known. */
  intern(scope: Scope, values: FlatVector, expected = 0): Int32Array {
    const numbers = this.#table ? undefined : this.#internSmall(scope, values, expected);
    return numbers ?? (this.#table ?? this.#hash(expected)).intern(scope, values);
  }

  /**
   * As `intern`, for first values that are likely all to differ, as a dictionary's entries do. A bit for each possible
   * value shows that, at a fraction of the cost. Undefined if they do not, or are not small whole numbers.
   */
  adopt(scope: Scope, values: FlatVector): Int32Array | undefined {
    const narrow = this.size === 0 && !this.#table ? narrowed(scope, values) : undefined;
    if (!narrow) return undefined;
    const words = Math.ceil(2 ** narrow.bits / 32);
    if (!this.#affords(words, values.length)) return undefined;
    const bitmap = scope.zeros(Int32Array, words);
    const areDistinct = kernelsOf(scope).areDistinct(address(scope, narrow.values), values.length, bitmap.byteOffset);
    scope.free(bitmap);
    if (!areDistinct) return undefined;
    // Missing values may have come first, and left an array. An empty one says that these have yet to be entered.
    this.#numbers = this.#scope.resize(this.#numbers, 0);
    this.#values = this.#scope.copy(Int32Array, narrow.values);
    this.#size = this.#given = values.length;
    this.#bits = narrow.bits;
    return sequence(scope, values.length);
  }

  [Symbol.dispose](): void {
    this.#table?.[Symbol.dispose]();
    this.#scope[Symbol.dispose]();
  }

  #internSmall(scope: Scope, values: FlatVector, expected: number): Int32Array | undefined {
    const { length } = values;
    const narrow = narrowed(scope, values);
    if (!narrow) return undefined;
    this.#given += length;
    this.#bits = Math.max(this.#bits, narrow.bits);
    if (!this.#cover(scope, 2 ** this.#bits, Math.max(this.#given, expected))) return undefined;
    const room = Math.min(this.#size + length, this.#numbers.length) + 1;
    if (room > this.#values.length) this.#values = this.#scope.resize(this.#values, Math.max(room, 2 * this.#size));
    const numbers = scope.allocate(Int32Array, length);
    const [source, added] = [address(scope, narrow.values), this.#values.byteOffset + 4 * this.#size];
    this.#size += kernelsOf(scope).renumber(
      source,
      length,
      this.#numbers.byteOffset,
      this.#size,
      added,
      numbers.byteOffset,
    );
    return numbers;
  }

  /** Whether an array of this many words pays for this many values. */
  #affords(words: number, given: number): boolean {
    return words <= Math.min(this.#mostRange, Math.max(LEAST_RANGE, RANGE_PER_VALUE * given));
  }

  /** Grows the array to this length, unless that would not pay. */
  #cover(scope: Scope, range: number, given: number): boolean {
    const covered = this.#numbers.length;
    if (range <= covered) return true;
    if (!this.#affords(range, given)) return false;
    this.#numbers = this.#scope.resize(this.#numbers, range);
    const { buffer, byteOffset } = this.#numbers;
    new Uint8Array(buffer, byteOffset + 4 * covered, 4 * (range - covered)).fill(255);
    if (covered === 0 && this.#size > 0) scatter(scope, sequence(scope, this.#size), this.#values, this.#numbers);
    return true;
  }

  #hash(expected: number): KeyTable {
    using scope = this.#scope.fork();
    const earlier = this.#size > 0 ? this.values(scope) : undefined;
    this.#scope.reset();
    this.#table = new KeyTable(scope.arena, scope.owner, this.#type);
    // Growing to them step by step would cost as much as hashing them.
    this.#table.reserve(Math.max(expected, this.#size));
    if (earlier) this.#table.intern(scope, earlier);
    return this.#table;
  }
}
