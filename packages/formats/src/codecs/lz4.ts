// LZ4 blocks and the two framings around them. Each function says whether the input held exactly `out.length` bytes.
import { dataViewOf, type Scope } from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";

const FRAME_MAGIC = 0x184d2204;

/** Decodes a block to `out[from..]`, and returns where it ends, or -1. Matches may reach back before `from`. */
const block = (scope: Scope, input: Uint8Array, out: Uint8Array, from: number): number =>
  kernelsOf(scope).lz4Decompress(input.byteOffset, input.length, out.byteOffset, from, out.length);

export const decompressLz4Block = (scope: Scope, input: Uint8Array, out: Uint8Array): boolean =>
  block(scope, input, out, 0) === out.length;

/** Hadoop puts both sizes of each block before it. */
export function decompressHadoopLz4(scope: Scope, input: Uint8Array, out: Uint8Array): boolean {
  const view = dataViewOf(input);
  let [read, written] = [0, 0];
  while (read + 8 <= input.length) {
    const [end, next] = [written + view.getUint32(read), read + 8 + view.getUint32(read + 4)];
    if (next > input.length || block(scope, input.subarray(read + 8, next), out, written) !== end) return false;
    [read, written] = [next, end];
  }
  return read === input.length && written === out.length;
}

/** LZ4's own frame format, which Arrow files use. */
export function decompressLz4Frame(scope: Scope, input: Uint8Array, out: Uint8Array): boolean {
  const view = dataViewOf(input);
  if (input.length < 7 || view.getUint32(0, true) !== FRAME_MAGIC) return false;
  const flags = input[4];
  const [dictionaryId, contentSize, blockChecksum] = [flags & 1 ? 4 : 0, flags & 8 ? 8 : 0, flags & 16 ? 4 : 0];
  let written = 0;
  for (let read = 7 + contentSize + dictionaryId; written >= 0 && read + 4 <= input.length; ) {
    const header = view.getInt32(read, true);
    if (header === 0) return written === out.length;
    const stored = input.subarray(read + 4, read + 4 + (header & 0x7fffffff));
    if (header > 0) written = block(scope, stored, out, written);
    else if (stored.length > out.length - written) return false;
    else {
      out.set(stored, written);
      written += stored.length;
    }
    read += 4 + stored.length + blockChecksum;
  }
  return false;
}
