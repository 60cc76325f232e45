import { type BytesVector, bytesVector, type Scope, STRING } from "@millrace/core";
import { address, checkOffset, kernelsOf } from "@millrace/kernels";
import { strict, type Term } from "./term.ts";
import { sizeOf } from "./text-operands.ts";

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const CASE_BIT = 0x20;
const MOST_REMEMBERED = 16_384;

const firstLetter = (upper: boolean) => (upper ? 0x61 : 0x41);

/** Each character becomes one character, whatever its neighbours are, as in SQL. */
function otherCase(bytes: Uint8Array, upper: boolean): Uint8Array {
  const character = decoder.decode(bytes);
  // Bytes that are not UTF-8 stay as they are.
  if (character.includes("\ufffd")) return bytes.slice();
  if (character === (upper ? "ß" : "İ")) return encoder.encode(upper ? "ẞ" : "i");
  const changed = upper ? character.toUpperCase() : character.toLowerCase();
  return encoder.encode(changed.length === character.length ? changed : character);
}

/** For lower and upper case: the result for each character that has been met, by its bytes as one number. */
const remembered = [new Map<number, Uint8Array>(), new Map<number, Uint8Array>()];

function changeAnyCase(scope: Scope, vector: BytesVector, upper: boolean): BytesVector {
  const { bytes, offsets, length } = vector;
  const [known, first] = [remembered[+upper], firstLetter(upper)];
  // A character of two bytes may become one of three.
  const out = scope.allocate(Uint8Array, checkOffset(2 * sizeOf(vector)));
  const ends = scope.zeros(Int32Array, length + 1);
  for (let row = 0, to = 0; row < length; ends[++row] = to) {
    for (let at = offsets[row], end = offsets[row + 1]; at < end; ) {
      const start = at;
      let key = bytes[at++];
      if (key < 0x80) {
        out[to++] = key >= first && key < first + 26 ? key ^ CASE_BIT : key;
        continue;
      }
      while (at < end && at < start + 4 && (bytes[at] & 0xc0) === 0x80) key = (key << 8) | bytes[at++];
      if (known.size > MOST_REMEMBERED) known.clear();
      const changed = known.get(key) ?? known.set(key, otherCase(bytes.subarray(start, at), upper)).get(key)!;
      for (let next = 0; next < changed.length; next++) out[to++] = changed[next];
    }
  }
  return bytesVector(STRING, ends, out);
}

export const changeCase = (term: Term, upper: boolean): Term =>
  strict<BytesVector>(STRING, [term], (scope, [vector]) => {
    const { bytes, offsets } = vector;
    const kernels = kernelsOf(scope);
    const out = scope.allocate(Uint8Array, sizeOf(vector));
    if (!kernels.changeAsciiCase(address(scope, bytes) + offsets[0], out.length, firstLetter(upper), out.byteOffset))
      return changeAnyCase(scope, vector, upper);
    const shifted = scope.allocate(Int32Array, offsets.length);
    kernels.shiftOffsets(address(scope, offsets), offsets.length, -offsets[0], shifted.byteOffset);
    return bytesVector(STRING, shifted, out);
  });
