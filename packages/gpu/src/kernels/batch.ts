import { type FlatVector, valueBytesIn } from "@millrace/core";
import type { Weighted } from "@millrace/kernels";
import type { Block } from "../pool.ts";
import type { Batch } from "../stream.ts";

/** The arrays of a vector with weights. Its shaders also take `width`, which is 0 for byte arrays. */
export const VECTOR_ARRAYS = ["values", "valid", "weights", "offsets"] as const;

export const BITS_CODE = /* wgsl */ `
  // The 32 bits that start at any bit of the array at \`start\`.
  fn wordAtBit(start: u32, bit: u32) -> u32 {
    let at = start + bit / 32;
    return (batch[at] >> (bit % 32)) | ((batch[at + 1] << 1) << (31 - bit % 32));
  }`;

export const VECTOR_CODE = /* wgsl */ `
  fn isValid(row: u32) -> bool {
    return p.validAt == 0 || extractBits(batch[p.validAt + row / 4], 8 * (row % 4), 8) != 0;
  }
  // A dictionary may have entries that no row uses.
  fn isCounted(row: u32) -> bool { return isValid(row) && weightOf(row) != 0; }
  fn weightOf(row: u32) -> u32 {
    if (p.weightsAt == 0) { return 1; }
    return batch[p.weightsAt + row];
  }
  // The low and the high word.
  fn bitsAt(start: u32, row: u32) -> vec2u {
    if (p.width == 4) { return vec2u(batch[start + row], 0); }
    return vec2u(batch[start + 2 * row], batch[start + 2 * row + 1]);
  }`;

/** What `Weighted.held` is on this device: a word for each value. */
export interface HeldWeights {
  readonly total: number;
  readonly block: Block;
}

/** Some rows of a vector, which fit in one batch. */
export interface Piece {
  readonly start: number;
  readonly end: number;
}

/** Per row: a weight, an offset and validity, or a key's slots and record header. */
const ROW_OVERHEAD_BYTES = 24;

/** Splits rows into pieces of at most `bytes`. A row that is larger by itself makes a piece of its own. */
export function piecesOf(vector: FlatVector, bytes: number): Piece[] {
  const pieces: Piece[] = [];
  for (let start = 0; start < vector.length; ) {
    let rows = vector.length - start;
    while (rows > 1 && valueBytesIn(vector, start, start + rows) + rows * ROW_OVERHEAD_BYTES > bytes)
      rows = Math.ceil(rows / 2);
    pieces.push({ start, end: start + rows });
    start += rows;
  }
  return pieces;
}

export const widthOf = (vector: FlatVector): number =>
  vector.layout === "fixed" ? vector.values.BYTES_PER_ELEMENT : 0;

export function batchOf<Parameter extends string>(
  { values: vector, weights, held }: Weighted,
  { start, end }: Piece,
  parameters: Record<Parameter, number>,
): Batch<Parameter> {
  const fixed = vector.layout === "fixed";
  const arrays = [
    fixed ? vector.values.subarray(start, end) : vector.bytes.subarray(vector.offsets[start], vector.offsets[end]),
    vector.valid?.subarray(start, end),
    held
      ? { block: (held as HeldWeights).block, word: start, byteLength: 4 * (end - start) }
      : weights?.subarray(start, end),
    fixed ? null : vector.offsets.subarray(start, end + 1),
  ];
  return { rows: end - start, arrays, parameters };
}
