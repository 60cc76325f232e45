// Text as the kernels take and give it: see kernels/assembly/shared-text.ts.
import { type BytesVector, bytesVector, type FlatVector, type Scope, STRING } from "@millrace/core";
import { address, checkOffset } from "@millrace/kernels";
import { maskOf } from "./term.ts";

/** The bytes of `rows` rows of text, which may be one row that stands for all. */
export function sizeOf(vector: FlatVector, rows = vector.length): number {
  const { offsets, length } = vector as BytesVector;
  return (offsets[length] - offsets[0]) * (length === 1 ? rows : 1);
}

/** The address of one or more operands. */
export function textsAt(scope: Scope, ...vectors: readonly FlatVector[]): number {
  const words = scope.allocate(Uint32Array, 4 * vectors.length);
  for (let at = 0; at < vectors.length; at++) {
    const vector = vectors[at] as BytesVector;
    words[4 * at] = address(scope, vector.offsets);
    words[4 * at + 1] = address(scope, vector.bytes);
    words[4 * at + 2] = address(scope, vector.valid);
    words[4 * at + 3] = maskOf(vector);
  }
  return words.byteOffset;
}

/** Text that a kernel writes as its result. */
export function writtenText(
  scope: Scope,
  rows: number,
  mostBytes: number,
  kernel: (result: number) => void,
): BytesVector {
  const text = bytesVector(
    STRING,
    scope.allocate(Int32Array, rows + 1),
    scope.allocate(Uint8Array, checkOffset(mostBytes)),
  );
  text.offsets[0] = 0;
  kernel(textsAt(scope, text));
  return text;
}

/** For a kernel that gives the size of its result when it is given none to write. */
export const measuredText = (scope: Scope, rows: number, kernel: (result: number) => number): BytesVector =>
  writtenText(scope, rows, kernel(0), kernel);
