// Adding values to the sums of shared-sums.ts.
import { addAligned } from "./aligned-sums";
import { at32, F32, F64, I32, I64, isValid, U32, U64 } from "./shared";
import { BLOCK_ROWS, LISTED, listRecords } from "./shared-states";
import {
  addAt,
  addToBin,
  binWorth,
  canScale,
  DIGIT_BITS,
  DIGIT_MASK,
  MINUS_INFINITY,
  PLUS_INFINITY,
  SQUARES_OFFSET,
  SUM_BYTES,
  SUM_OFFSET,
  slotOf,
  UNIT_BIN,
} from "./shared-sums";

/**
 * Adds digits, each with the number's sign, to `bin` and the two above it, if the sum has those bins side by side, as
 * it most often does. Low digits that are 0 need no bin: adding them changes nothing, wherever that is.
 */
function tryAddDigits(sum: usize, bin: u32, low: i64, middle: i64, high: i64): bool {
  const slot = inline.always(slotOf(sum, bin + 2)) & 7;
  const needed = select<u32>(0xffffff, select<u32>(0xffff, 0xff, middle !== 0), low !== 0);
  if ((u32(load<u64>(sum) >> (slot << 3)) ^ (bin * 0x010101 + 0x0102)) & needed) return false;
  const totals = sum + (slot << 3);
  store<i64>(totals, load<i64>(totals, 8) + high, 8);
  store<i64>(totals, load<i64>(totals, 16) + middle, 16);
  store<i64>(totals, load<i64>(totals, 24) + low, 24);
  return true;
}

function addDigits(sum: usize, bin: u32, low: i64, middle: i64, high: i64): void {
  if (inline.always(tryAddDigits(sum, bin, low, middle, high))) return;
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

/** Adds any value to a record. Unless `isThorough`, it makes no call, and returns false if it would have to. */
function addValue<T>(value: T, record: usize, isThorough: bool, withSquares: bool): bool {
  let bin = UNIT_BIN;
  let shift: u32 = 0;
  let magnitude: u64;
  let sign: i64;
  if (isFloat<T>()) {
    const bits = reinterpret<i64>(f64(value));
    const exponent = u32(bits >>> 52) & 2047;
    if (exponent - 1 >= 2046) {
      if (value === 0) return true;
      if (!isThorough) return false;
      if (exponent === 2047) {
        addNonFinite(record + SUM_OFFSET, f64(value));
        return true;
      }
    }
    const place = (isThorough ? max<u32>(exponent, 1) : exponent) + UNIT_BIN * DIGIT_BITS - 1075;
    // A division by 26, exact for every place.
    bin = (place * 20165) >> 19;
    shift = place - bin * DIGIT_BITS;
    magnitude = (bits & ((1 << 52) - 1)) | (u64(!isThorough || exponent !== 0) << 52);
    sign = bits >> 63;
  } else {
    sign = isSigned<T>() ? i64(value) >> 63 : 0;
    magnitude = (i64(value) ^ sign) - sign;
    // Small integers have one digit, and the slot of its bin is known without a search.
    if (!isThorough && magnitude <= DIGIT_MASK && load<u64>(record, SUM_OFFSET) === UNIT_BIN) {
      inline.always(addAt(record + SUM_OFFSET + 8, i64(value)));
      return true;
    }
  }
  const low = (magnitude << shift) & DIGIT_MASK;
  const rest = magnitude >> (DIGIT_BITS - shift);
  const middle = rest & DIGIT_MASK;
  const high = rest >> DIGIT_BITS;
  const sum = record + SUM_OFFSET;
  const unit = sign | 1;
  if (!isThorough) return inline.always(tryAddDigits(sum, bin, low * unit, middle * unit, high * unit));
  inline.always(addDigits(sum, bin, low * unit, middle * unit, high * unit));
  if (withSquares) addSquare(record + SQUARES_OFFSET, bin, low, middle, high);
  return true;
}

/** Adds listed rows up to the first that needs a call, around which V8 would keep the loop's variables in memory. */
function addUsual<T>(values: usize, at: usize, end: usize): usize {
  for (; at < end; at += 8) {
    const record = load<usize>(at, 4);
    if (!inline.always(addValue<T>(load<T>(values + load<u32>(at) * sizeof<T>()), record, false, false))) break;
    inline.always(addAt(record, 1));
  }
  return at;
}

/** Where sums differ in their bins, `addAligned` is tried ever more seldom, down to once in this many rows. */
const MOST_PAUSE: u32 = 32 * BLOCK_ROWS;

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
  let pause: u32 = 0;
  let nextAligned: u32 = 0;
  for (let start: u32 = 0; start < count; start += BLOCK_ROWS) {
    const last = min(count, start + BLOCK_ROWS);
    let end = listRecords(groups, valid, folds, start, last, states, stateBytes, recordBytes);
    if (isFloat<T>() && end > LISTED && start >= nextAligned) {
      const listed = end - LISTED;
      end = addAligned(values, sizeof<T>(), withSquares, end);
      pause = end - LISTED > listed >> 2 ? min(2 * pause + BLOCK_ROWS, MOST_PAUSE) : 0;
      nextAligned = start + pause;
    }
    for (let at = LISTED; at < end; at += 8) {
      if (!withSquares) at = addUsual<T>(values, at, end);
      if (at === end) break;
      const record = load<usize>(at, 4);
      inline.always(addAt(record, 1));
      inline.always(addValue<T>(load<T>(values + load<u32>(at) * sizeof<T>()), record, true, withSquares));
    }
  }
}

/** With fewer consecutive rows of one group, adding them one by one is as fast. */
const LEAST_RUN: u32 = 4;
/** The totals of more digits might not be exact in f64. */
const MOST_RUN: u32 = 1 << 26;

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

/** Whether any of a few rows, evenly spread, starts a run. */
function showsRuns(groups: usize, count: u32): bool {
  for (let row: u32 = 0; row + LEAST_RUN <= count; row += (count >> 5) + 1)
    if (at32(groups, row) === at32(groups, row + LEAST_RUN - 1) && at32(groups, row) === at32(groups, row + 1))
      return true;
  return false;
}

/** Adds f64 values to states of one plain sum. Runs of one group, which sorted rows consist of, take `addRun`. */
function addInRuns(values: usize, valid: usize, groups: usize, count: u32, states: usize): void {
  const top = topBin(values, count);
  const takesRuns = canScale(top) && count <= MOST_RUN;
  let done: u32 = 0;
  for (let start: u32 = 0, end: u32 = 0; takesRuns && start < count; start = end) {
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
  if (storage === F64 && !folds && !withSquares && showsRuns(groups, count))
    addInRuns(values, valid, groups, count, states);
  else if (storage === I32) addAs<i32>(values, valid, groups, folds, count, states, stateBytes, withSquares);
  else if (storage === U32) addAs<u32>(values, valid, groups, folds, count, states, stateBytes, withSquares);
  else if (storage === F32) addAs<f32>(values, valid, groups, folds, count, states, stateBytes, withSquares);
  else if (storage === I64) addAs<i64>(values, valid, groups, folds, count, states, stateBytes, withSquares);
  else if (storage === U64) addAs<u64>(values, valid, groups, folds, count, states, stateBytes, withSquares);
  else addAs<f64>(values, valid, groups, folds, count, states, stateBytes, withSquares);
}
