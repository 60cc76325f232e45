// A block is a batch in scratch: its arrays as they lie in memory, less the bytes in which their values all agree.
//   int32: the block's size, its rows, the number of sizes, then each array's size
//   the plain arrays and then the narrowed ones, each padded to a multiple of 8 bytes
// A narrowed array has three sizes: NARROWED, its size in memory, and its size here.
// A column starts with its validity, whose size is ABSENT if it has none. If that size is PACKED, the column is a
// dictionary's entries and then bit-packed indices, which for ids is a third of the bytes.
import {
  type ArrayType,
  arrayTypeOf,
  type BytesVector,
  bytesOf,
  bytesVector,
  type DataType,
  type DictionaryVector,
  type FixedArray,
  type FixedVector,
  fixedVector,
  KiB,
  listVector,
  type Scope,
  structVector,
  sumOf,
  type Vector,
} from "@millrace/core";
import {
  address,
  countValid,
  flatten,
  kernelsOf,
  narrowWords,
  offsetsFromZero,
  slice,
  take,
  type WordsKind,
  widenWords,
} from "@millrace/kernels";

const [ABSENT, PACKED, NARROWED] = [-1, -2, -3];
/** A smaller array would save less than the calls that narrow and widen it cost. */
const LEAST_NARROWED_BYTES = 4 * KiB;
const PADDING = new Uint8Array(8);

const padded = (bytes: number): number => Math.ceil(bytes / 8) * 8;

const fromFirstByte = (scope: Scope, { type, offsets, bytes, valid }: BytesVector): BytesVector =>
  bytesVector(type, offsetsFromZero(scope, offsets), bytes.subarray(offsets[0]), valid);

/** Collects the arrays of a block. Most stay views of the vectors, so they are not copied. */
class BlockParts {
  readonly #scope: Scope;
  readonly #leastNarrowedBytes: number;
  readonly #sizes: number[] = [];
  readonly #plain: Uint8Array[] = [];
  readonly #narrowed: Uint8Array[] = [];
  savedBytes = 0;

  constructor(scope: Scope, columns: readonly Vector[], leastNarrowedBytes: number) {
    this.#scope = scope;
    this.#leastNarrowedBytes = leastNarrowedBytes;
    for (const column of columns) {
      if (isWorthPacking(column)) this.#addPacked(column);
      else this.#addVector(column);
    }
  }

  pieces(rows: number): Uint8Array[] {
    const header = new Int32Array(padded(4 * (3 + this.#sizes.length)) / 4);
    const pieces = [bytesOf(header), ...this.#plain, ...this.#narrowed];
    header.set([sumOf(pieces, ({ length }) => length), rows, this.#sizes.length]);
    header.set(this.#sizes, 3);
    return pieces;
  }

  #addPacked({ dictionary: { entries }, indices }: DictionaryVector): void {
    const [scope, bits] = [this.#scope, indexBits(entries)];
    const packed = scope.allocate(Uint8Array, Math.ceil(indices.length / 8) * bits);
    kernelsOf(scope).pack(address(scope, indices), indices.length, bits, packed.byteOffset);
    this.#sizes.push(PACKED);
    this.#addVector(entries);
    this.#addPlain(packed);
  }

  #addVector(given: Vector): void {
    const flat = given.layout === "dictionary" ? flatten(this.#scope, given) : given;
    const vector = flat.layout === "bytes" && flat.offsets[0] !== 0 ? fromFirstByte(this.#scope, flat) : flat;
    if (vector.valid) this.#addPlain(vector.valid);
    else this.#sizes.push(ABSENT);
    if (vector.layout === "fixed") this.#addWords(vector.values, "values");
    else if (vector.layout === "struct") for (const field of vector.fields) this.#addVector(field);
    else {
      this.#addWords(vector.offsets, "offsets");
      if (vector.layout === "list") this.#addVector(vector.elements);
      else this.#addPlain(vector.bytes.subarray(0, vector.offsets[vector.length]));
    }
  }

  #addWords(words: FixedArray, kind: WordsKind): void {
    const narrowed = words.byteLength >= this.#leastNarrowedBytes ? narrowWords(this.#scope, words, kind) : undefined;
    if (narrowed) {
      this.#sizes.push(NARROWED, words.byteLength, narrowed.length);
      appendPadded(this.#narrowed, narrowed);
      this.savedBytes += words.byteLength - narrowed.length;
    } else this.#addPlain(words);
  }

  #addPlain(array: ArrayBufferView): void {
    this.#sizes.push(array.byteLength);
    appendPadded(this.#plain, bytesOf(array));
  }
}

function appendPadded(pieces: Uint8Array[], bytes: Uint8Array): void {
  if (bytes.length > 0) pieces.push(bytes);
  if (bytes.length % 8 !== 0) pieces.push(PADDING.subarray(bytes.length % 8));
}

const indexBits = ({ length }: Vector): number => 32 - Math.clz32(length);

/** Entries that vary in size are left out, since the reader could not tell how many of them it has room to spell out. */
const isWorthPacking = (column: Vector): column is DictionaryVector =>
  column.layout === "dictionary" &&
  column.dictionary.entries.layout === "fixed" &&
  2 * column.dictionary.entries.length <= column.length;

/** The pieces of a block, in order, and how much larger it will be once it has been read. */
export function narrowedBlock(scope: Scope, columns: readonly Vector[]): { pieces: Uint8Array[]; savedBytes: number } {
  const parts = new BlockParts(scope, columns, LEAST_NARROWED_BYTES);
  return { pieces: parts.pieces(columns[0].length), savedBytes: parts.savedBytes };
}

/** With nothing narrowed. Saved workflows know rows in memory by a hash of these bytes, which must therefore not change. */
export const encodeBlock = (scope: Scope, columns: readonly Vector[]): Uint8Array[] =>
  new BlockParts(scope, columns, Number.POSITIVE_INFINITY).pieces(columns[0].length);

interface PackedColumn {
  readonly entries: FixedVector;
  readonly indices: Uint8Array;
}

function unpack(scope: Scope, { entries, indices: packed }: PackedColumn, start: number, rows: number): Vector {
  const indices = scope.allocate(Int32Array, rows);
  kernelsOf(scope).unpack(packed.byteOffset, start, rows, indexBits(entries), indices.byteOffset);
  const { type, values, valid } = take(scope, entries, indices);
  // A dictionary has an entry for missing rows even where there are none.
  return fixedVector(type, values, valid && countValid(scope, valid) < rows ? valid : null);
}

function narrowedBytesIn(sizes: Int32Array): number {
  let bytes = 0;
  for (let at = sizes.indexOf(NARROWED); at >= 0; at = sizes.indexOf(NARROWED, at + 3)) bytes += padded(sizes[at + 2]);
  return bytes;
}

/** A block that has been read. Its columns lie in the scope that its bytes do, and its narrowed bytes are given back. */
export class Block {
  readonly rows: number;
  readonly #columns: readonly (Vector | PackedColumn)[];

  constructor(scope: Scope, bytes: Uint8Array, types: readonly DataType[]) {
    const buffer = bytes.buffer as ArrayBuffer;
    const [blockSize, rows, count] = new Int32Array(buffer, bytes.byteOffset, 3);
    const sizes = new Int32Array(buffer, bytes.byteOffset + 12, count);
    let index = 0;
    let address = bytes.byteOffset + padded(4 * (3 + count));
    const plainBytes = blockSize - narrowedBytesIn(sizes);
    let narrowed = bytes.byteOffset + plainBytes;
    const next = <T extends ArrayBufferView>(type: ArrayType<T>): T => {
      const size = Math.max(0, sizes[index++]);
      address += padded(size);
      return new type(buffer, address - padded(size), size / type.BYTES_PER_ELEMENT);
    };
    const nextWords = <T extends FixedArray>(type: ArrayType<T>, kind: WordsKind): T => {
      if (sizes[index] !== NARROWED) return next(type);
      const words = scope.allocate(type, sizes[index + 1] / type.BYTES_PER_ELEMENT);
      widenWords(scope, narrowed, words, kind);
      narrowed += padded(sizes[index + 2]);
      index += 3;
      return words;
    };
    const vector = (type: DataType, length: number): Vector => {
      const mask = next(Uint8Array);
      const valid = sizes[index - 1] === ABSENT ? null : mask;
      if (type.kind === "struct") {
        const fields = type.fields.map((field) => vector(field.type, length));
        return structVector(type, length, fields, valid);
      }
      const arrayType = arrayTypeOf(type);
      if (arrayType) return fixedVector(type, nextWords(arrayType, "values"), valid);
      const offsets = nextWords(Int32Array, "offsets");
      if (type.kind === "list") return listVector(type, offsets, vector(type.element, offsets[length]), valid);
      return bytesVector(type, offsets, next(Uint8Array), valid);
    };
    this.rows = rows;
    this.#columns = types.map((type) => {
      if (sizes[index] !== PACKED) return vector(type, rows);
      index++;
      return { entries: vector(type, 0) as FixedVector, indices: next(Uint8Array) };
    });
    if (plainBytes < blockSize) scope.shorten(bytes, plainBytes);
  }

  /** Whether spelling its rows out takes more memory than it has. */
  get isPacked(): boolean {
    return this.#columns.some((column) => "entries" in column);
  }

  /** Some of its rows, with no dictionaries. */
  slice(scope: Scope, start: number, end: number): Vector[] {
    return this.#columns.map((column) =>
      "entries" in column ? unpack(scope, column, start, end - start) : slice(scope, column, start, end),
    );
  }
}
