import type { FixedArray, Scope } from "@millrace/core";
import { address, kernelsOf } from "./runtime.ts";

export type WordsKind = "values" | "offsets";

/** At least 256 bytes of words, without the bytes in which they all agree. Undefined if that saves less than a quarter. */
export function narrowWords(scope: Scope, words: FixedArray, kind: WordsKind): Uint8Array | undefined {
  const [kernels, from] = [kernelsOf(scope), address(scope, words)];
  const out = scope.allocate(Uint8Array, words.byteLength);
  const size =
    kind === "offsets"
      ? kernels.narrowOffsets(from, words.byteLength, out.byteOffset)
      : kernels.narrowWords(from, words.byteLength, words.BYTES_PER_ELEMENT, out.byteOffset);
  if (size > 0) return scope.shorten(out, size);
  scope.free(out);
  return undefined;
}

/** Fills `words`, a new array of the size that was narrowed, from the address of what that gave. */
export function widenWords(scope: Scope, narrowed: number, words: FixedArray, kind: WordsKind): void {
  const kernels = kernelsOf(scope);
  (kind === "offsets" ? kernels.widenOffsets : kernels.widenWords)(narrowed, words.byteLength, words.byteOffset);
}
