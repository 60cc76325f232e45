// A block is a batch in scratch: its arrays exactly as they lie in memory, so reading one parses nothing.
//   int32: the block's size, its rows, the number of arrays, then each array's size
//   the arrays, each padded to a multiple of 8 bytes
// A column starts with its validity, whose size is ABSENT if it has none. If that size is PACKED, the column is a
// dictionary's entries and then bit-packed indices, which for ids is a third of the bytes.
import {
  type ArrayType,
  arrayTypeOf,
  bytesOf,
  bytesVector,
  type DataType,
  type DictionaryVector,
  type FixedVector,
  fixedVector,
  listVector,
  type Scope,
  structVector,
  sumOf,
  type Vector,
} from "@millrace/core";
import { address, concat, countValid, flatten, kernelsOf, slice, take } from "@millrace/kernels";

const [ABSENT, PACKED] = [-1, -2];

const padded = (bytes: number): number => Math.ceil(bytes / 8) * 8;

function arraysOf(scope: Scope, vector: Vector): (ArrayBufferView | null)[] {
  switch (vector.layout) {
    case "fixed":
      return [vector.valid, vector.values];
    case "list":
      return [vector.valid, vector.offsets, ...arraysOf(scope, vector.elements)];
    case "struct":
      return [vector.valid, ...vector.fields.flatMap((field) => arraysOf(scope, field))];
    default:
      if (vector.layout === "dictionary") return arraysOf(scope, flatten(scope, vector));
      if (vector.offsets[0] !== 0) return arraysOf(scope, concat(scope, [vector]));
      return [vector.valid, vector.offsets, vector.bytes.subarray(0, vector.offsets[vector.length])];
  }
}

const PADDING = new Uint8Array(8);

const indexBits = ({ length }: Vector): number => 32 - Math.clz32(length);

/** Entries that vary in size are left out, since the reader could not tell how many of them it has room to spell out. */
const isWorthPacking = (column: Vector): column is DictionaryVector =>
  column.layout === "dictionary" &&
  column.dictionary.entries.layout === "fixed" &&
  2 * column.dictionary.entries.length <= column.length;

function packedArrays(scope: Scope, { dictionary: { entries }, indices }: DictionaryVector) {
  const bits = indexBits(entries);
  const packed = scope.allocate(Uint8Array, Math.ceil(indices.length / 8) * bits);
  kernelsOf(scope).pack(address(scope, indices), indices.length, bits, packed.byteOffset);
  return [PACKED, ...arraysOf(scope, entries), packed];
}

/** The pieces of a block, in order. Most are views of the vectors, so nothing is copied. */
export function encodeBlock(scope: Scope, columns: readonly Vector[]): Uint8Array[] {
  const arrays = columns.flatMap((column) =>
    isWorthPacking(column) ? packedArrays(scope, column) : arraysOf(scope, column),
  );
  const sizes = arrays.map((array) => (typeof array === "number" ? array : (array?.byteLength ?? ABSENT)));
  const header = new Int32Array(padded(4 * (3 + arrays.length)) / 4);
  const size = header.byteLength + sumOf(sizes, (bytes) => padded(Math.max(0, bytes)));
  header.set([size, columns[0].length, arrays.length]);
  header.set(sizes, 3);
  const pieces = [bytesOf(header)];
  for (const array of arrays) {
    if (typeof array === "number" || !array?.byteLength) continue;
    pieces.push(bytesOf(array));
    if (array.byteLength % 8 !== 0) pieces.push(PADDING.subarray(array.byteLength % 8));
  }
  return pieces;
}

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

/** A block that has been read. Its columns are views of its bytes. */
export class Block {
  readonly rows: number;
  readonly #columns: readonly (Vector | PackedColumn)[];

  constructor(bytes: Uint8Array, types: readonly DataType[]) {
    const buffer = bytes.buffer as ArrayBuffer;
    const [, rows, count] = new Int32Array(buffer, bytes.byteOffset, 3);
    const sizes = new Int32Array(buffer, bytes.byteOffset + 12, count);
    let index = 0;
    let address = bytes.byteOffset + padded(4 * (3 + count));
    const next = <T extends ArrayBufferView>(type: ArrayType<T>): T => {
      const size = Math.max(0, sizes[index++]);
      address += padded(size);
      return new type(buffer, address - padded(size), size / type.BYTES_PER_ELEMENT);
    };
    const vector = (type: DataType, length: number): Vector => {
      const mask = next(Uint8Array);
      const valid = sizes[index - 1] === ABSENT ? null : mask;
      if (type.kind === "struct") {
        const fields = type.fields.map((field) => vector(field.type, length));
        return structVector(type, length, fields, valid);
      }
      const arrayType = arrayTypeOf(type);
      if (arrayType) return fixedVector(type, next(arrayType), valid);
      const offsets = next(Int32Array);
      if (type.kind === "list") return listVector(type, offsets, vector(type.element, offsets[length]), valid);
      return bytesVector(type, offsets, next(Uint8Array), valid);
    };
    this.rows = rows;
    this.#columns = types.map((type) => {
      if (sizes[index] !== PACKED) return vector(type, rows);
      index++;
      return { entries: vector(type, 0) as FixedVector, indices: next(Uint8Array) };
    });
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
