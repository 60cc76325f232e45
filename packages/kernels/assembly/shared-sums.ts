// Sums by group that do not depend on the order of the rows, by binning (Demmel and Nguyen, 2015).
//
// A number is cut into digits of 26 bits at fixed places, and each place is a bin. A sum keeps a 64-bit total for
// each of the six highest bins in which any of its numbers had a digit, and never carries between them. Which bins
// those are does not depend on order, and a bin that is among them at the end was never dropped, so its total is exact.
// Bins in which no number had a digit take no room, so 1e300 + 0.1 - 1e300 is 0.1.
//
//   sum:    a word with a byte for each bin's number, highest bin first and 0 for none; then the six totals
//   record: the count as u64, the sum of the values, and perhaps the sum of their squares
//
// A digit in bin b is worth 2^(26 (b - UNIT_BIN)). In a sum of squares it is worth 2^(26 (b - 2 UNIT_BIN)).

export const DIGIT_BITS: u32 = 26;
export const DIGIT_MASK: u64 = (1 << 26) - 1;
export const UNIT_BIN: u32 = 43;
/** Infinities are counted in two bins above all others. NaN is counted in both. */
export const PLUS_INFINITY: u32 = 255;
export const MINUS_INFINITY: u32 = 254;

export const SUM_OFFSET: usize = 8;
export const SQUARES_OFFSET: usize = 64;
/** A wide sum, of sliding-sums.ts, has this bit in its word. Then come its range of bins, and the address of bin 0. */
export const WIDE_TAG: u64 = u64(1) << 63;
export const WIDE_LOW: usize = 8;
export const WIDE_HIGH: usize = 12;
export const WIDE_TOTALS: usize = 16;
export const BINS: u32 = 6;
export const SUM_BYTES: u32 = 56;

/** A bit for each slot of a sum, which is set where `comparison` of the bins' numbers held. */
function slotsWhere(comparison: v128): u32 {
  return i8x16.bitmask(comparison) & ((1 << BINS) - 1);
}

export function addAt(total: usize, amount: i64): void {
  store<i64>(total, load<i64>(total) + amount);
}

function insertBin(sum: usize, bin: u32, amount: i64): void {
  const slot = popcnt(inline.always(slotsWhere(i8x16.gt_u(v128.load64_zero(sum), i8x16.splat(i8(bin))))));
  if (slot === BINS) return;
  const lower = load<u64>(sum) & (u64(-1) << (slot << 3));
  const bins = (load<u64>(sum) ^ lower) | (u64(bin) << (slot << 3)) | (lower << 8);
  store<u64>(sum, bins & (u64(-1) >> (64 - 8 * BINS)));
  if (lower) for (let at = BINS - 1; at > slot; at--) store<i64>(sum + (at << 3), load<i64>(sum + (at << 3)), 8);
  store<i64>(sum + (slot << 3), amount, 8);
}

/** The slot of a bin, or 32 if the sum does not have it. */
export function slotOf(sum: usize, bin: u32): u32 {
  return ctz(inline.always(slotsWhere(i8x16.eq(v128.load64_zero(sum), i8x16.splat(i8(bin))))));
}

export function addToBin(sum: usize, bin: u32, amount: i64): void {
  const slot = inline.always(slotOf(sum, bin));
  if (slot < BINS) inline.always(addAt(sum + 8 + (slot << 3), amount));
  else insertBin(sum, bin, amount);
}

/** What a digit in a bin is worth, or with a `sign` of -1 the inverse, in both lanes. */
export function binWorth(bin: u32, sign: i32): v128 {
  return i64x2.splat(i64(1023 + sign * i32(DIGIT_BITS * (bin - UNIT_BIN))) << 52);
}

/** Beyond these bins, a worth or its inverse is not a normal f64, or a value may be infinite. */
export function canScale(top: u32): bool {
  return top >= 8 && top <= 80;
}
