// Strings as Polars keeps them. A view has 16 bytes: a length, and then the value if it fits, or else its first four
// bytes, the number of its buffer, and its offset there. The buffers may lie outside the arena, beyond a kernel's reach.
import { type BytesVector, bytesOf, bytesVector, type DataType, dataViewOf, type Scope } from "@millrace/core";
import { checkOffset } from "@millrace/kernels";
import { check, type Rows } from "./stored-rows.ts";

const VIEW_BYTES = 16;
const LONGEST_INLINE = 12;
/** A shorter value is copied word by word, which is quicker than making a view of it. */
const LEAST_SET_BYTES = 128;

function offsetsOfViews(scope: Scope, views: DataView, buffers: readonly DataView[], valid: Uint8Array | null) {
  const offsets = scope.zeros(Int32Array, views.byteLength / VIEW_BYTES + 1);
  let total = 0;
  for (let row = 0, at = 0; at < views.byteLength; offsets[++row] = total, at += VIEW_BYTES) {
    const length = valid?.[row] === 0 ? 0 : views.getUint32(at, true);
    if (length > LONGEST_INLINE) {
      const room = buffers[views.getUint32(at + 8, true)]?.byteLength ?? 0;
      check(views.getUint32(at + 12, true) + length <= room, "a view points outside its values");
    }
    total += length;
  }
  checkOffset(total);
  return offsets;
}

function copyValue(from: DataView, start: number, length: number, to: DataView, target: number): void {
  let done = 0;
  for (; done + 4 <= length; done += 4) to.setInt32(target + done, from.getInt32(start + done, true), true);
  for (; done < length; done++) to.setUint8(target + done, from.getUint8(start + done));
}

export function viewValues(scope: Scope, type: DataType, rows: Rows, valid: Uint8Array | null): BytesVector {
  const { data, start, length } = rows;
  const views = dataViewOf(bytesOf(data.values).subarray(VIEW_BYTES * start, VIEW_BYTES * (start + length)));
  check(views.byteLength === VIEW_BYTES * length);
  const buffers = data.variadicBuffers.map(dataViewOf);
  const offsets = offsetsOfViews(scope, views, buffers, valid);
  const bytes = scope.allocate(Uint8Array, offsets[length]);
  const out = dataViewOf(bytes);
  for (let row = 0, at = 0; row < length; row++, at += VIEW_BYTES) {
    const size = offsets[row + 1] - offsets[row];
    const buffer = views.getUint32(at + 8, true);
    const first = views.getUint32(at + 12, true);
    if (size <= LONGEST_INLINE) copyValue(views, at + 4, size, out, offsets[row]);
    else if (size < LEAST_SET_BYTES) copyValue(buffers[buffer], first, size, out, offsets[row]);
    else bytes.set(data.variadicBuffers[buffer].subarray(first, first + size), offsets[row]);
  }
  return bytesVector(type, offsets, bytes, valid?.includes(0) ? valid : null);
}
