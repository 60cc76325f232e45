/** Copies `rows` by `columns` bytes so that each column becomes a row. The strides are the distances between rows. */
export function transposeBytes(from: usize, fromStride: u32, rows: u32, columns: u32, to: usize, toStride: u32): void {
  // In tiles, so that both sides stay in the cache.
  for (let top: u32 = 0; top < rows; top += 64) {
    const height = min(64, rows - top);
    for (let column: u32 = 0; column < columns; column++) {
      let source = from + top * fromStride + column;
      let target = to + column * toStride + top;
      for (const end = target + height; target < end; target++) {
        store<u8>(target, load<u8>(source));
        source += fromStride;
      }
    }
  }
}

/** Takes one sample's calls from bytes that hold four each, as 32-bit counts of the first allele. */
export function unpackCalls(packed: usize, count: u32, sample: u32, values: usize, valid: usize): void {
  // PLINK's codes: both alleles the first, missing, one of each, both the second.
  const counts = i8x16(2, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
  const presence = i8x16(1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
  for (let at: u32 = 0; at < count; at += 8) {
    const codes = v128.and(i16x8.shr_u(v128.load64_zero(packed + at), sample << 1), i8x16.splat(3));
    const wide = i16x8.extend_low_i8x16_u(i8x16.swizzle(counts, codes));
    v128.store(values + (at << 2), i32x4.extend_low_i16x8_u(wide));
    v128.store(values + (at << 2), i32x4.extend_high_i16x8_u(wide), 16);
    v128.store64_lane(valid + at, i8x16.swizzle(presence, codes), 0);
  }
}
