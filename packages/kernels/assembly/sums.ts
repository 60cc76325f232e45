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
import { at32, F32, F64, I32, I64, isValid, TOUCH_ROWS, touchStates, U32, U64 } from "./shared";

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
const BINS: u32 = 6;
const SUM_BYTES: u32 = 56;

/** A bit for each slot of a sum, which is set where `comparison` of the bins' numbers held. */
function slotsWhere(comparison: v128): u32 {
  return i8x16.bitmask(comparison) & ((1 << BINS) - 1);
}

function addAt(total: usize, amount: i64): void {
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
function slotOf(sum: usize, bin: u32): u32 {
  return ctz(inline.always(slotsWhere(i8x16.eq(v128.load64_zero(sum), i8x16.splat(i8(bin))))));
}

function addToBin(sum: usize, bin: u32, amount: i64): void {
  const slot = inline.always(slotOf(sum, bin));
  if (slot < BINS) inline.always(addAt(sum + 8 + (slot << 3), amount));
  else insertBin(sum, bin, amount);
}

/** Adds digits, each with the number's sign, to `bin` and the two above it. */
function addDigits(sum: usize, bin: u32, low: i64, middle: i64, high: i64): void {
  // Most often the sum has all three bins already. They are then neighbours, and one search finds them.
  const slot = inline.always(slotOf(sum, bin + 2)) & 7;
  if ((u32(load<u64>(sum) >> (slot << 3)) & 0xffffff) === bin * 0x010101 + 0x0102) {
    inline.always(addAt(sum + (slot << 3) + 8, high));
    inline.always(addAt(sum + (slot << 3) + 16, middle));
    inline.always(addAt(sum + (slot << 3) + 24, low));
    return;
  }
  if (high) inline.always(addToBin(sum, bin + 2, high));
  if (middle) inline.always(addToBin(sum, bin + 1, middle));
  if (low) inline.always(addToBin(sum, bin, low));
}

function addSquare(sum: usize, bin: u32, low: u64, middle: u64, high: u64): void {
  const first = low * low;
  const second = (first >> DIGIT_BITS) + 2 * low * middle;
  const third = (second >> DIGIT_BITS) + 2 * low * high + middle * middle;
  const fourth = (third >> DIGIT_BITS) + 2 * middle * high;
  const fifth = (fourth >> DIGIT_BITS) + high * high;
  // The highest digit is often 0, and its bin absent, so it is added apart from the others.
  if (fifth >> DIGIT_BITS) inline.always(addToBin(sum, 2 * bin + 5, fifth >> DIGIT_BITS));
  inline.always(addDigits(sum, 2 * bin + 2, third & DIGIT_MASK, fourth & DIGIT_MASK, fifth & DIGIT_MASK));
  inline.always(addDigits(sum, 2 * bin, first & DIGIT_MASK, second & DIGIT_MASK, 0));
}

function addNonFinite(sum: usize, value: f64): void {
  if (!(value < 0)) addToBin(sum, PLUS_INFINITY, 1);
  if (!(value > 0)) addToBin(sum, MINUS_INFINITY, 1);
}

function addAs<T>(
  values: usize,
  valid: usize,
  groups: usize,
  folds: usize,
  count: u32,
  states: usize,
  stateBytes: u32,
  withSquares: bool,
): void {
  const recordBytes = 8 + (SUM_BYTES << u32(withSquares));
  for (let row: u32 = 0; row < count; row++) {
    if (row % TOUCH_ROWS === 0) touchStates(groups + (row << 2), min(TOUCH_ROWS, count - row), states, stateBytes);
    const group = at32(groups, row);
    if (i32(group) < 0 || !inline.always(isValid(valid, row))) continue;
    const fold: u32 = folds ? at32(folds, row) : 0;
    const record = states + group * stateBytes + fold * recordBytes;
    const value = load<T>(values + row * sizeof<T>());
    store<u64>(record, load<u64>(record) + 1);
    let bin = UNIT_BIN;
    let shift: u32 = 0;
    let magnitude: u64;
    let sign: i64;
    if (isFloat<T>()) {
      const bits = reinterpret<i64>(f64(value));
      const exponent = u32(bits >>> 52) & 2047;
      if (exponent === 2047) {
        addNonFinite(record + SUM_OFFSET, f64(value));
        continue;
      }
      const place = max<u32>(exponent, 1) + UNIT_BIN * DIGIT_BITS - 1075;
      bin = place / DIGIT_BITS;
      shift = place - bin * DIGIT_BITS;
      magnitude = (bits & ((1 << 52) - 1)) | (u64(exponent !== 0) << 52);
      sign = bits >> 63;
    } else {
      sign = isSigned<T>() ? i64(value) >> 63 : 0;
      magnitude = (i64(value) ^ sign) - sign;
    }
    const low = (magnitude << shift) & DIGIT_MASK;
    const middle = (magnitude >> (DIGIT_BITS - shift)) & DIGIT_MASK;
    const high = magnitude >> (2 * DIGIT_BITS - shift);
    // Small integers have one digit, and the slot of its bin is known without waiting for a search.
    if (!isFloat<T>() && magnitude <= DIGIT_MASK && load<u64>(record + SUM_OFFSET) === UNIT_BIN)
      inline.always(addAt(record + SUM_OFFSET + 8, i64(value)));
    else
      inline.always(
        addDigits(record + SUM_OFFSET, bin, (low ^ sign) - sign, (middle ^ sign) - sign, (high ^ sign) - sign),
      );
    if (withSquares) addSquare(record + SQUARES_OFFSET, bin, low, middle, high);
  }
}

/** With fewer consecutive rows of one group, adding them one by one is as fast. */
const LEAST_RUN: u32 = 4;
/** The totals of more digits might not be exact in f64. */
const MOST_RUN: u32 = 1 << 26;

/** What a digit in a bin is worth, or with a `sign` of -1 the inverse, in both lanes. */
function binWorth(bin: u32, sign: i32): v128 {
  return i64x2.splat(i64(1023 + sign * i32(DIGIT_BITS * (bin - UNIT_BIN))) << 52);
}

function hasNonZero(lanes: v128): bool {
  return v128.any_true(f64x2.abs(lanes));
}

function addLanes(sum: usize, bin: u32, totals: v128, seen: v128): void {
  if (inline.always(hasNonZero(seen)))
    inline.always(addToBin(sum, bin, i64(f64x2.extract_lane(totals, 0) + f64x2.extract_lane(totals, 1))));
}

/**
 * Adds f64 values to one record, two at a time. It finds the same digits as `addAs`, for the four bins from `top`
 * down. If a value has a digit below those, it adds nothing and returns false.
 */
function addRun(values: usize, valid: usize, start: u32, end: u32, top: u32, record: usize): bool {
  const worth = inline.always(binWorth(top, 1));
  const inverse = inline.always(binWorth(top, -1));
  const base = f64x2.splat(f64(DIGIT_MASK + 1));
  let totals0 = i64x2.splat(0);
  let totals1 = totals0;
  let totals2 = totals0;
  let totals3 = totals0;
  let seen0 = totals0;
  let seen1 = totals0;
  let seen2 = totals0;
  let seen3 = totals0;
  let lost = totals0;
  let rows: u32 = 0;
  for (let row = start; row < end; row += 2) {
    const first = u32(inline.always(isValid(valid, row)));
    const second = u32(row + 1 < end) & u32(inline.always(isValid(valid, row + 1)));
    const pair = v128.and(
      v128.load(values + (row << 3)),
      i64x2.replace_lane(i64x2.splat(-i64(first)), 1, -i64(second)),
    );
    const scaled = f64x2.mul(pair, inverse);
    const digit0 = f64x2.trunc(scaled);
    const rest1 = f64x2.mul(f64x2.sub(scaled, digit0), base);
    const digit1 = f64x2.trunc(rest1);
    const rest2 = f64x2.mul(f64x2.sub(rest1, digit1), base);
    const digit2 = f64x2.trunc(rest2);
    const rest3 = f64x2.mul(f64x2.sub(rest2, digit2), base);
    const digit3 = f64x2.trunc(rest3);
    // Scaling a far smaller value may round it to 0.
    lost = v128.or(lost, v128.or(f64x2.ne(rest3, digit3), f64x2.ne(f64x2.mul(scaled, worth), pair)));
    totals0 = f64x2.add(totals0, digit0);
    totals1 = f64x2.add(totals1, digit1);
    totals2 = f64x2.add(totals2, digit2);
    totals3 = f64x2.add(totals3, digit3);
    seen0 = v128.or(seen0, digit0);
    seen1 = v128.or(seen1, digit1);
    seen2 = v128.or(seen2, digit2);
    seen3 = v128.or(seen3, digit3);
    rows += first + second;
  }
  if (v128.any_true(lost)) return false;
  store<u64>(record, load<u64>(record) + rows);
  inline.always(addLanes(record + SUM_OFFSET, top, totals0, seen0));
  inline.always(addLanes(record + SUM_OFFSET, top - 1, totals1, seen1));
  inline.always(addLanes(record + SUM_OFFSET, top - 2, totals2, seen2));
  inline.always(addLanes(record + SUM_OFFSET, top - 3, totals3, seen3));
  return true;
}

/** The highest bin in which any f64 value, valid or not, has a digit. NaN is passed over. */
function topBin(values: usize, count: u32): u32 {
  let largest = f64x2.splat(0);
  let row: u32 = 0;
  for (; row + 1 < count; row += 2) largest = f64x2.pmax(largest, f64x2.abs(v128.load(values + (row << 3))));
  if (row < count) largest = f64x2.pmax(largest, f64x2.abs(v128.load64_zero(values + (row << 3))));
  const exponent = u32(max(i64x2.extract_lane(largest, 0), i64x2.extract_lane(largest, 1)) >> 52);
  return (exponent + UNIT_BIN * DIGIT_BITS - 1023) / DIGIT_BITS;
}

/** Adds f64 values to states of one plain sum. Runs of one group, which sorted rows consist of, take `addRun`. */
function addInRuns(values: usize, valid: usize, groups: usize, count: u32, states: usize): void {
  const top = topBin(values, count);
  // Beyond these, a bin's worth or its inverse is not a normal f64, or a value may be infinite.
  const canScale = top >= 8 && top <= 80 && count <= MOST_RUN;
  let done: u32 = 0;
  for (let start: u32 = 0, end: u32 = 0; canScale && start < count; start = end) {
    const group = at32(groups, start);
    while (++end < count && at32(groups, end) === group);
    if (end - start < LEAST_RUN || i32(group) < 0) continue;
    if (!addRun(values, valid, start, end, top, states + group * (8 + SUM_BYTES))) continue;
    if (start > done) addRows(values, valid, groups, done, start, states);
    done = end;
  }
  addRows(values, valid, groups, done, count, states);
}

function addRows(values: usize, valid: usize, groups: usize, start: u32, end: u32, states: usize): void {
  const validFrom: usize = valid ? valid + start : 0;
  addAs<f64>(values + (start << 3), validFrom, groups + (start << 2), 0, end - start, states, 8 + SUM_BYTES, false);
}

/** Adds each valid value to a record of its group's state: the first, or the one that `folds` numbers. */
export function addSums(
  values: usize,
  storage: u32,
  valid: usize,
  groups: usize,
  folds: usize,
  count: u32,
  states: usize,
  stateBytes: u32,
  withSquares: bool,
): void {
  if (storage === F64 && !folds && !withSquares) addInRuns(values, valid, groups, count, states);
  else if (storage === I32) addAs<i32>(values, valid, groups, folds, count, states, stateBytes, withSquares);
  else if (storage === U32) addAs<u32>(values, valid, groups, folds, count, states, stateBytes, withSquares);
  else if (storage === F32) addAs<f32>(values, valid, groups, folds, count, states, stateBytes, withSquares);
  else if (storage === I64) addAs<i64>(values, valid, groups, folds, count, states, stateBytes, withSquares);
  else if (storage === U64) addAs<u64>(values, valid, groups, folds, count, states, stateBytes, withSquares);
  else addAs<f64>(values, valid, groups, folds, count, states, stateBytes, withSquares);
}

// The packed form, which is part of the saved format. A record is its count in ULEB128 and then, unless that is 0,
// each sum: a byte that holds 8 * (width - 1) + the number of bins, the bins' numbers, and their totals in `width`
// bytes each. It is always shorter than the record, and no write reaches a total that is still to be read.

function packSum(sum: usize, out: usize): usize {
  const bins = load<u64>(sum);
  const used = u32(71 - clz(bins)) >> 3;
  let magnitudes: u64 = 0;
  for (let slot: u32 = 0; slot < used; slot++) {
    const total = load<i64>(sum + (slot << 3), 8);
    magnitudes |= total ^ (total >> 63);
  }
  const width = u32(72 - clz(magnitudes)) >> 3;
  store<u8>(out, ((width - 1) << 3) | used);
  store<u64>(out + 1, bins);
  out += 1 + used;
  for (let slot: u32 = 0; slot < used; slot++, out += width) store<i64>(out, load<i64>(sum + (slot << 3), 8));
  return out;
}

/** Packs states of `records` records each, in place, and writes where each starts and the last ends. */
export function packSums(states: usize, count: u32, records: u32, withSquares: bool, offsets: usize): void {
  let record = states;
  let out = states;
  store<u32>(offsets, 0);
  for (let group: u32 = 0; group < count; group++) {
    for (let left = records; left > 0; left--, record += 8 + (SUM_BYTES << u32(withSquares))) {
      let rows = load<u64>(record);
      for (; rows >= 128; rows >>= 7) store<u8>(out++, u32(rows) | 128);
      store<u8>(out++, u32(rows));
      if (rows === 0) continue;
      out = packSum(record + SUM_OFFSET, out);
      if (withSquares) out = packSum(record + SQUARES_OFFSET, out);
    }
    store<u32>(offsets + (group << 2), out - states, 4);
  }
}

/** Returns the address after the packed sum. */
function mergeSum(sum: usize, packed: usize): usize {
  const used = min<u32>(load<u8>(packed) & 7, BINS);
  const width = ((u32(load<u8>(packed)) >> 3) & 7) + 1;
  const unused = i64(64 - 8 * width);
  let total = packed + 1 + used;
  for (let slot: u32 = 0; slot < used; slot++, total += width)
    inline.always(addToBin(sum, load<u8>(packed + slot, 1), (load<i64>(total) << unused) >> unused));
  return total;
}

/** Adds the packed states of groups `first` up to `first + groupCount`. Returns 0 if one is malformed. */
export function mergePackedSums(
  offsets: usize,
  bytes: usize,
  groups: usize,
  count: u32,
  first: u32,
  groupCount: u32,
  states: usize,
  records: u32,
  withSquares: bool,
): bool {
  const recordBytes = 8 + (SUM_BYTES << u32(withSquares));
  for (let row: u32 = 0; row < count; row++) {
    const group = at32(groups, row) - first;
    if (group >= groupCount) continue;
    const end = bytes + at32(offsets, row + 1);
    let packed = bytes + at32(offsets, row);
    let record = states + group * records * recordBytes;
    for (let left = records; left > 0; left--, record += recordBytes) {
      let rows: u64 = 0;
      for (let shift: u64 = 0, byte: u64 = 128; byte >= 128; shift += 7) {
        if (packed >= end) return false;
        byte = load<u8>(packed++);
        rows |= (byte & 127) << shift;
      }
      if (rows === 0) continue;
      store<u64>(record, load<u64>(record) + rows);
      packed = mergeSum(record + SUM_OFFSET, packed);
      if (withSquares && packed >= end) return false;
      if (withSquares) packed = mergeSum(record + SQUARES_OFFSET, packed);
    }
    if (packed !== end) return false;
  }
  return true;
}
