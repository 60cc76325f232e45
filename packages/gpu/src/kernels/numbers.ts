import type { FixedArray, FixedVector } from "@millrace/core";
import type { Weighted } from "@millrace/kernels";
import type { Batch } from "../stream.ts";
import { batchOf, piecesOf, widthOf } from "./batch.ts";

const [UNSIGNED, SIGNED, FLOAT] = [0, 1, 2];

/** The parameter `format`. */
export function formatOf(values: FixedArray): number {
  if (values instanceof Float32Array || values instanceof Float64Array) return FLOAT;
  return values instanceof Int32Array || values instanceof BigInt64Array ? SIGNED : UNSIGNED;
}

export function numberBatches(numbers: Weighted<FixedVector>, batchBytes: number): Batch<"width" | "format">[] {
  const { values } = numbers;
  const parameters = { width: widthOf(values), format: formatOf(values.values) };
  return piecesOf(values, batchBytes).map((piece) => batchOf(numbers, piece, parameters));
}

/** Undoes `rankOf`, for a number of the same type as those of `sample`. */
export function numberOfRank(rank: bigint, sample: FixedArray): number | bigint {
  const format = formatOf(sample);
  const isNarrow = sample.BYTES_PER_ELEMENT === 4;
  const aligned = format === UNSIGNED ? rank : rank - 2n ** 63n;
  if (format !== FLOAT) return isNarrow ? Number(aligned >> 32n) : aligned;
  const view = new DataView(new ArrayBuffer(8));
  view.setBigUint64(0, aligned < 0n ? 2n ** 63n - aligned : aligned);
  return isNarrow ? view.getFloat32(0) : view.getFloat64(0);
}

/** Numbers are handled as bits. WGSL has nothing of 64 bits, and drivers may flush small floats to zero. */
export const NUMBER_CODE = /* wgsl */ `
  const UNSIGNED = ${UNSIGNED}u;
  const FLOAT = ${FLOAT}u;
  const SIGN = 0x80000000u;

  fn isLess(a: vec2u, b: vec2u) -> bool {
    return a.y < b.y || (a.y == b.y && a.x < b.x);
  }
  fn negated(a: vec2u) -> vec2u {
    return vec2u(0 - a.x, ~a.y + u32(a.x == 0));
  }
  fn leftAligned(bits: vec2u) -> vec2u {
    return select(bits, vec2u(0, bits.x), p.width == 4);
  }
  fn isNaN(bits: vec2u) -> bool {
    let infinity = vec2u(0, select(0x7ff00000u, 0x7f800000u, p.width == 4));
    return p.format == FLOAT && isLess(infinity, leftAligned(bits) & vec2u(~0u, ~SIGN));
  }
  // An unsigned number that orders as the value does. The two zeros get the same one.
  fn rankOf(bits: vec2u) -> vec2u {
    var aligned = leftAligned(bits);
    if (p.format == UNSIGNED) { return aligned; }
    if (p.format == FLOAT && aligned.y >= SIGN) { aligned = negated(vec2u(aligned.x, aligned.y ^ SIGN)); }
    return vec2u(aligned.x, aligned.y ^ SIGN);
  }`;
