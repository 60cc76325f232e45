import type { Scope } from "@millrace/core";
import { address, kernelsOf } from "./runtime.ts";

/** The low half of the XXH64 of some arrays, end to end. It is several times as fast as Node's CRC-32. */
export function checksumOf(scope: Scope, pieces: readonly Uint8Array[]): number {
  const kernels = kernelsOf(scope);
  const state = scope.allocate(Uint8Array, kernels.xxhashStateBytes()).byteOffset;
  kernels.xxhashStart(state);
  for (const piece of pieces) kernels.xxhashAdd(state, address(scope, piece), piece.length);
  return kernels.xxhashLow(state) >>> 0;
}
