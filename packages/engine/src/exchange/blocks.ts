// A block is a batch in scratch: its arrays exactly as they lie in memory, so reading one parses nothing.
//   int32: the block's size, its rows, the number of arrays, then each array's size (-1 for no validity)
//   the arrays, each padded to a multiple of 8 bytes
import {
  type ArrayType,
  arrayTypeOf,
  bytesOf,
  bytesVector,
  type DataType,
  fixedVector,
  listVector,
  type Scope,
  structVector,
  type Vector,
} from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { concat, flatten } from "@millrace/kernels";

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

/** The pieces of a block, in order. Most are views of the vectors, so nothing is copied. */
export function encodeBlock(scope: Scope, columns: readonly Vector[]): Uint8Array[] {
  const arrays = columns.flatMap((column) => arraysOf(scope, column));
  const header = new Int32Array(padded(4 * (3 + arrays.length)) / 4);
  const size = arrays.reduce((total, array) => total + padded(array?.byteLength ?? 0), header.byteLength);
  header.set([size, columns[0].length, arrays.length, ...arrays.map((array) => array?.byteLength ?? -1)]);
  const pieces = [bytesOf(header)];
  for (const array of arrays) {
    if (!array?.byteLength) continue;
    pieces.push(bytesOf(array));
    if (array.byteLength % 8 !== 0) pieces.push(PADDING.subarray(array.byteLength % 8));
  }
  return pieces;
}

/** The vectors are views of `block`. */
export function decodeBlock(block: Uint8Array, types: readonly DataType[]): Batch {
  const buffer = block.buffer as ArrayBuffer;
  const [, rows, count] = new Int32Array(buffer, block.byteOffset, 3);
  const sizes = new Int32Array(buffer, block.byteOffset + 12, count);
  let index = 0;
  let address = block.byteOffset + padded(4 * (3 + count));
  const next = <T extends ArrayBufferView>(type: ArrayType<T>): T => {
    const size = Math.max(0, sizes[index++]);
    address += padded(size);
    return new type(buffer, address - padded(size), size / type.BYTES_PER_ELEMENT);
  };
  const vector = (type: DataType, length: number): Vector => {
    const mask = next(Uint8Array);
    const valid = sizes[index - 1] < 0 ? null : mask;
    if (type.kind === "struct")
      return structVector(
        type,
        length,
        type.fields.map((field) => vector(field.type, length)),
        valid,
      );
    const arrayType = arrayTypeOf(type);
    if (arrayType) return fixedVector(type, next(arrayType), valid);
    const offsets = next(Int32Array);
    if (type.kind === "list") return listVector(type, offsets, vector(type.element, offsets[length]), valid);
    return bytesVector(type, offsets, next(Uint8Array), valid);
  };
  return { rows, columns: types.map((type) => vector(type, rows)) };
}
