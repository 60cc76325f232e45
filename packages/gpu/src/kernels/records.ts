import { allocateFixed, arrayTypeOf, bytesVector, type DataType, dataViewOf, type Scope } from "@millrace/core";
import type { Weighted } from "@millrace/kernels";
import { RECORD_HEADER_WORDS } from "./hash-shaders.ts";

/** Keys with their weights, and how many words their records took. */
type Records = Weighted & { readonly used: number };

function fixedRecords(scope: Scope, type: DataType, keyWords: number, words: Uint32Array): Records {
  const stride = RECORD_HEADER_WORDS + keyWords;
  const weights = scope.allocate(Uint32Array, Math.floor(words.length / stride));
  const values = allocateFixed(scope, type, weights.length);
  const keys = new Uint32Array(values.values.buffer, values.values.byteOffset, keyWords * weights.length);
  for (let row = 0, at = 0; row < weights.length; row++, at += stride) {
    weights[row] = words[at];
    keys[keyWords * row] = words[at + RECORD_HEADER_WORDS];
    if (keyWords === 2) keys[2 * row + 1] = words[at + RECORD_HEADER_WORDS + 1];
  }
  return { values, weights, used: stride * weights.length };
}

function byteRecords(scope: Scope, type: DataType, words: Uint32Array): Records {
  const weights = scope.allocate(Uint32Array, words.length >> 1);
  const offsets = scope.zeros(Int32Array, weights.length + 1);
  const bytes = scope.allocate(Uint8Array, words.byteLength);
  const view = dataViewOf(bytes);
  let count = 0;
  let used = 0;
  while (used + RECORD_HEADER_WORDS <= words.length) {
    const start = used + RECORD_HEADER_WORDS;
    const end = start + ((words[used + 1] + 3) >>> 2);
    if (end > words.length) break;
    // Whole words: the next key overwrites the padding.
    for (let at = start, to = offsets[count]; at < end; at++, to += 4) view.setUint32(to, words[at], true);
    offsets[count + 1] = offsets[count] + words[used + 1];
    weights[count++] = words[used];
    used = end;
  }
  return {
    values: bytesVector(type, offsets.subarray(0, count + 1), bytes),
    weights: weights.subarray(0, count),
    used,
  };
}

/** The whole records of a hash table at the start of `words`. */
export function parseRecords(scope: Scope, type: DataType, words: Uint32Array): Records {
  const width = arrayTypeOf(type)?.BYTES_PER_ELEMENT;
  return width ? fixedRecords(scope, type, width / 4, words) : byteRecords(scope, type, words);
}
