import type { FlatVector } from "@millrace/core";
import type { Weighted } from "@millrace/kernels";
import type { Block } from "../pool.ts";
import { wordsFor } from "../stream.ts";
import type { Resident, Workspace } from "../workspace.ts";

/** Where a batch's arrays start in its block, in words; 0 for one that it lacks. `width` is 0 for byte arrays. */
export const BATCH_PARAMETERS = ["rows", "width", "valuesAt", "validAt", "weightsAt", "offsetsAt"] as const;
type BatchParameters = Record<(typeof BATCH_PARAMETERS)[number], number>;

export const BATCH_CODE = /* wgsl */ `
  fn isValid(row: u32) -> bool {
    return p.validAt == 0 || extractBits(batch[p.validAt + row / 4], 8 * (row % 4), 8) != 0;
  }
  fn weightOf(row: u32) -> u32 {
    if (p.weightsAt == 0) { return 1; }
    return batch[p.weightsAt + row];
  }
  // The low and the high word.
  fn bitsOf(row: u32) -> vec2u {
    if (p.width == 4) { return vec2u(batch[p.valuesAt + row], 0); }
    return vec2u(batch[p.valuesAt + 2 * row], batch[p.valuesAt + 2 * row + 1]);
  }
  // The 32 bits that start at any bit of the array at \`start\`.
  fn wordAtBit(start: u32, bit: u32) -> u32 {
    let at = start + bit / 32;
    return (batch[at] >> (bit % 32)) | ((batch[at + 1] << 1) << (31 - bit % 32));
  }`;

/** Some rows of a vector, which fit in one block. */
export interface Piece {
  readonly start: number;
  readonly end: number;
}

/** Per row: a weight, an offset and validity, or a key's slot and record header. */
const ROW_OVERHEAD_BYTES = 20;

export const valueBytes = (vector: FlatVector, { start, end }: Piece): number =>
  vector.layout === "fixed"
    ? (end - start) * vector.values.BYTES_PER_ELEMENT
    : vector.offsets[end] - vector.offsets[start];

/** Splits rows into pieces of at most `bytes`. A row that is larger by itself makes a piece of its own. */
export function* piecesOf(vector: FlatVector, bytes: number): Generator<Piece> {
  for (let start = 0; start < vector.length; ) {
    let rows = vector.length - start;
    while (rows > 1 && valueBytes(vector, { start, end: start + rows }) + rows * ROW_OVERHEAD_BYTES > bytes)
      rows = Math.ceil(rows / 2);
    yield { start, end: start + rows };
    start += rows;
  }
}

export type Uploaded = Disposable & { readonly block: Block };

/** Puts arrays side by side in one block. `starts` are their positions in words, and 0 for those that are null. */
export async function uploadArrays(
  workspace: Workspace,
  arrays: readonly (ArrayBufferView | null | undefined)[],
  user?: Resident,
): Promise<Uploaded & { readonly starts: number[] }> {
  let words = 1;
  const starts = arrays.map((array) => {
    const start = array ? words : 0;
    words += wordsFor(array?.byteLength ?? 0);
    return start;
  });
  // `wordAtBit` reads one word ahead.
  const block = await workspace.allocate(4 * (words + 2), user);
  for (const [at, array] of arrays.entries()) if (array) await workspace.stream.write(block, starts[at], array);
  return { block, starts, [Symbol.dispose]: block[Symbol.dispose] };
}

export async function uploadBatch(
  workspace: Workspace,
  { values: vector, weights }: Weighted,
  { start, end }: Piece,
  user?: Resident,
): Promise<Uploaded & { readonly parameters: BatchParameters }> {
  const fixed = vector.layout === "fixed";
  const arrays = [
    fixed ? vector.values.subarray(start, end) : vector.bytes.subarray(vector.offsets[start], vector.offsets[end]),
    vector.valid?.subarray(start, end),
    weights?.subarray(start, end),
    fixed ? null : vector.offsets.subarray(start, end + 1),
  ];
  const uploaded = await uploadArrays(workspace, arrays, user);
  const [valuesAt, validAt, weightsAt, offsetsAt] = uploaded.starts;
  const width = fixed ? vector.values.BYTES_PER_ELEMENT : 0;
  return { ...uploaded, parameters: { rows: end - start, width, valuesAt, validAt, weightsAt, offsetsAt } };
}
