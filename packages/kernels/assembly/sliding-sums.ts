// Sums over window frames. A value that leaves the frame is subtracted, which is exact only if no digit was ever
// dropped. So where shared-sums.ts keeps six bins, this keeps them all. The results are rounded by the same code.
//
//   state: a record as in shared-sums.ts, whose sums are wide; the counts of both infinities; the totals of both sums
import { at32, F32, I32, I64, isValid, U32, U64 } from "./shared";
import {
  DIGIT_BITS,
  DIGIT_MASK,
  MINUS_INFINITY,
  PLUS_INFINITY,
  SQUARES_OFFSET,
  SUM_OFFSET,
  UNIT_BIN,
  WIDE_HIGH,
  WIDE_LOW,
  WIDE_TAG,
  WIDE_TOTALS,
} from "./shared-sums";
import { floatResult } from "./sum-results";

const INFINITIES: usize = 120;
const TOTALS: usize = 136;
const BINS: u32 = 88;
const SQUARE_TOTALS: usize = TOTALS + 8 * BINS;

// What `slideSums` reports.
const SAW_INFINITY: u32 = 1;
const OVERFLOWED: u32 = 2;

export function slidingStateBytes(): u32 {
  return u32(SQUARE_TOTALS) + 16 * BINS;
}

function add(total: usize, amount: i64): void {
  store<i64>(total, load<i64>(total) + amount);
}

/** Notes that the bins from `low` up to `high` are in use. */
function widen(sum: usize, low: u32, high: u32): void {
  if (low < load<u32>(sum + WIDE_LOW) || load<u32>(sum + WIDE_HIGH) === 0) store<u32>(sum + WIDE_LOW, low);
  if (high > load<u32>(sum + WIDE_HIGH)) store<u32>(sum + WIDE_HIGH, high);
}

function emptySum(sum: usize, totals: usize): void {
  for (let bin = load<u32>(sum + WIDE_LOW); bin < load<u32>(sum + WIDE_HIGH); bin++) store<i64>(totals + (bin << 3), 0);
  store<u32>(sum + WIDE_LOW, 0);
  store<u32>(sum + WIDE_HIGH, 0);
}

function empty(state: usize): void {
  store<i64>(state, 0);
  v128.store(state + INFINITIES, i64x2.splat(0));
  store<u64>(state + SUM_OFFSET, WIDE_TAG);
  inline.always(emptySum(state + SUM_OFFSET, state + TOTALS));
  inline.always(emptySum(state + SQUARES_OFFSET, state + SQUARE_TOTALS));
}

function countInfinity(state: usize, isNegative: bool, direction: i64): void {
  add(state + INFINITIES + (u32(isNegative) << 3), direction);
  let bins: u64 = load<i64>(state + INFINITIES, 8) > 0 ? MINUS_INFINITY : 0;
  if (load<i64>(state + INFINITIES) > 0) bins = (bins << 8) | PLUS_INFINITY;
  store<u64>(state + SUM_OFFSET, WIDE_TAG | bins);
}

function addSquare(state: usize, bin: u32, low: i64, middle: i64, high: i64, direction: i64): void {
  const totals = state + SQUARE_TOTALS + (bin << 4);
  const first = low * low;
  const second = (first >> DIGIT_BITS) + 2 * low * middle;
  const third = (second >> DIGIT_BITS) + 2 * low * high + middle * middle;
  const fourth = (third >> DIGIT_BITS) + 2 * middle * high;
  const fifth = (fourth >> DIGIT_BITS) + high * high;
  inline.always(add(totals, direction * (first & DIGIT_MASK)));
  inline.always(add(totals + 8, direction * (second & DIGIT_MASK)));
  inline.always(add(totals + 16, direction * (third & DIGIT_MASK)));
  inline.always(add(totals + 24, direction * (fourth & DIGIT_MASK)));
  inline.always(add(totals + 32, direction * (fifth & DIGIT_MASK)));
  inline.always(add(totals + 40, direction * (fifth >> DIGIT_BITS)));
  inline.always(widen(state + SQUARES_OFFSET, 2 * bin, 2 * bin + 6));
}

/** Adds some rows, or with a `direction` of -1 takes them out. */
function move<T>(state: usize, values: usize, valid: usize, row: u32, end: u32, direction: i64, squares: bool): void {
  for (; row < end; row++) {
    if (!inline.always(isValid(valid, row))) continue;
    const value = load<T>(values + row * sizeof<T>());
    inline.always(add(state, direction));
    if (value === 0) continue;
    let bin = UNIT_BIN;
    let shift: u32 = 0;
    let magnitude = u64(value < 0 && !isFloat<T>() ? -i64(value) : isFloat<T>() ? 0 : i64(value));
    if (isFloat<T>()) {
      const bits = reinterpret<u64>(abs(f64(value)));
      const exponent = u32(bits >> 52);
      if (exponent === 2047) {
        countInfinity(state, value < 0, direction);
        continue;
      }
      const place = max<u32>(exponent, 1) + UNIT_BIN * DIGIT_BITS - 1075;
      bin = place / DIGIT_BITS;
      shift = place - bin * DIGIT_BITS;
      magnitude = (bits & ((1 << 52) - 1)) | (u64(exponent !== 0) << 52);
    }
    const low = i64((magnitude << shift) & DIGIT_MASK);
    const middle = i64((magnitude >> (DIGIT_BITS - shift)) & DIGIT_MASK);
    const high = i64(magnitude >> (2 * DIGIT_BITS - shift));
    const factor = select<i64>(-direction, direction, value < 0);
    const totals = state + TOTALS + (bin << 3);
    inline.always(add(totals, factor * low));
    inline.always(add(totals + 8, factor * middle));
    inline.always(add(totals + 16, factor * high));
    inline.always(widen(state + SUM_OFFSET, bin, bin + 3));
    if (squares) addSquare(state, bin, low, middle, high, direction);
  }
}

function moveRows(
  state: usize,
  values: usize,
  storage: u32,
  valid: usize,
  start: u32,
  end: u32,
  direction: i64,
  squares: bool,
): void {
  if (storage === I32) move<i32>(state, values, valid, start, end, direction, squares);
  else if (storage === U32) move<u32>(state, values, valid, start, end, direction, squares);
  else if (storage === F32) move<f32>(state, values, valid, start, end, direction, squares);
  else if (storage === I64) move<i64>(state, values, valid, start, end, direction, squares);
  else if (storage === U64) move<u64>(state, values, valid, start, end, direction, squares);
  else move<f64>(state, values, valid, start, end, direction, squares);
}

/** Adds values to a state, which starts as zeros, or with a `direction` of -1 takes them out. */
export function moveSlidingSum(
  state: usize,
  values: usize,
  storage: u32,
  valid: usize,
  count: u32,
  direction: i32,
  squares: bool,
): void {
  moveRows(state, values, storage, valid, 0, count, direction, squares);
}

/** Writes the sum of integers modulo 2^64, and returns whether that is not the sum itself. */
function writeIntegerSum(state: usize, out: usize): bool {
  const totals = state + TOTALS + (UNIT_BIN << 3);
  const low = load<i64>(totals);
  const middle = load<i64>(totals, 8) + (low >> DIGIT_BITS);
  const high = load<i64>(totals, 16) + (middle >> DIGIT_BITS);
  store<i64>(out, (low & DIGIT_MASK) | ((middle & DIGIT_MASK) << DIGIT_BITS) | (high << (2 * DIGIT_BITS)));
  return (high << (2 * DIGIT_BITS)) >> (2 * DIGIT_BITS) !== high;
}

/**
 * Writes a result of sum-results.ts for each frame, or for a `result` of -1 its sum as i64. What `state` holds is
 * in every frame, and the frames must then overlap. It changes the state.
 */
export function slideSums(
  state: usize,
  values: usize,
  storage: u32,
  valid: usize,
  starts: usize,
  ends: usize,
  count: u32,
  result: i32,
  squares: bool,
  out: usize,
): u32 {
  store<u64>(state + SUM_OFFSET, load<u64>(state + SUM_OFFSET) | WIDE_TAG);
  store<u64>(state + SQUARES_OFFSET, WIDE_TAG);
  store<usize>(state + SUM_OFFSET + WIDE_TOTALS, state + TOTALS);
  store<usize>(state + SQUARES_OFFSET + WIDE_TOTALS, state + SQUARE_TOTALS);
  let report: u32 = 0;
  let start = at32(starts, 0);
  let end = start;
  for (let row: u32 = 0; row < count; row++, out += 8) {
    const nextStart = at32(starts, row);
    const nextEnd = at32(ends, row);
    if (row > 0 && nextStart === start && nextEnd === end) {
      store<u64>(out, load<u64>(out - 8));
      continue;
    }
    if (row > 0 && nextStart >= end) {
      empty(state);
      start = nextStart;
      end = nextStart;
    }
    if (nextEnd > end) inline.always(moveRows(state, values, storage, valid, end, nextEnd, 1, squares));
    if (nextStart > start) inline.always(moveRows(state, values, storage, valid, start, nextStart, -1, squares));
    start = nextStart;
    end = nextEnd;
    if (load<u8>(state + SUM_OFFSET)) report |= SAW_INFINITY;
    if (result >= 0) store<f64>(out, floatResult(state, result));
    else if (writeIntegerSum(state, out)) report |= OVERFLOWED;
  }
  return report;
}
