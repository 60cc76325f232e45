import { allocateFixed, bytesOf, type FixedVector, FLOAT32, type Scope } from "@millrace/core";
import type { UserKernel } from "@millrace/kernels";
import type { Workspace } from "../workspace.ts";

/** Has the card's thread apply a user's function. Call it within an operation. */
export async function applyUserFunction(
  { stream, batchBytes }: Workspace,
  scope: Scope,
  { values, valid }: FixedVector<Float32Array>,
  { name, apply }: UserKernel,
): Promise<FixedVector> {
  const mapped = allocateFixed<Float32Array>(scope, FLOAT32, values.length, valid);
  mapped.values.set(values);
  // Missing rows hold arbitrary bits, on which a function's loop might never end.
  for (let row = 0; valid && row < values.length; row++) if (!valid[row]) mapped.values[row] = 1;
  const mostRows = batchBytes / Float32Array.BYTES_PER_ELEMENT;
  for (let start = 0; start < values.length; start += mostRows) {
    const piece = mapped.values.subarray(start, start + mostRows);
    await stream.map({ name, source: String(apply), rows: piece.length }, bytesOf(piece));
  }
  return mapped;
}
