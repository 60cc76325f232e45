// Choosing each row's result among several options, as CASE and coalesce do. The options will lie end to end, and a
// row's pick is its position among them all.

function fourFlags(bytes: usize): v128 {
  return i32x4.extend_low_i16x8_u(v128.load8x8_u(bytes));
}

function storeFourFlags(bytes: usize, flags: v128): void {
  const halves = i16x8.narrow_i32x4_u(flags, flags);
  v128.store32_lane(bytes, i8x16.narrow_i16x8_u(halves, halves), 0);
}

/**
 * Gives an option, which starts at `first`, the `live` rows that are valid and whose int32 flag, if there are any, is set.
 * Those are marked in `claimed`, and are no longer live. The option's `mask` is 0 if it has one row for all.
 */
export function claimRows(
  flags: usize,
  valid: usize,
  count: u32,
  first: u32,
  mask: u32,
  live: usize,
  claimed: usize,
  picks: usize,
): void {
  let positions = i32x4.add(i32x4.splat(first), v128.and(i32x4(0, 1, 2, 3), i32x4.splat(mask)));
  const step = i32x4.splat(4 & mask);
  for (let row: u32 = 0; row < count; row += 4, picks += 16) {
    const isLive = inline.always(fourFlags(live + row));
    let taken = valid ? v128.and(isLive, inline.always(fourFlags(valid + row))) : isLive;
    if (flags) taken = v128.and(taken, v128.load(flags + (row << 2)));
    v128.store(picks, v128.bitselect(positions, v128.load(picks), i32x4.neg(taken)));
    inline.always(storeFourFlags(live + row, v128.xor(isLive, taken)));
    inline.always(storeFourFlags(claimed + row, taken));
    positions = i32x4.add(positions, step);
  }
}
