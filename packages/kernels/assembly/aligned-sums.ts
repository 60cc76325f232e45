// Most sums of one column have the same bins in the same slots. A block's floats are then cut into digits for those
// slots side by side, and each row is added with no search and a few vector additions.
import { BLOCK_ROWS, LISTED } from "./shared-states";
import { addAt, binWorth, canScale, DIGIT_BITS, DIGIT_MASK, SQUARES_OFFSET, SUM_OFFSET } from "./shared-sums";

/** For each listed row: four i32 digits, highest first. */
const DIGITS = memory.data(16 * BLOCK_ROWS + 16, 16);
const SQUARE_BYTES: u32 = 36;
/** For each listed row: the eight i32 digits of its square, highest first, and then a zero. */
const SQUARES = memory.data(SQUARE_BYTES * BLOCK_ROWS, 16);
/** The base of digits, and a number that leaves a small whole one in its low bits when the two are added. */
const CONSTANTS = memory.data<f64>([f64(DIGIT_MASK + 1), 6755399441055744]);

function lowWords(first: v128, second: v128, pivot: v128): v128 {
  return v128.shuffle<u32>(f64x2.add(first, pivot), f64x2.add(second, pivot), 0, 4, 2, 6);
}

/** Cuts the listed values into digits for the four bins from `top` down. False if a value has a digit outside those. */
function cutAs<T>(values: usize, end: usize, top: u32): bool {
  const inverse = inline.always(binWorth(top, -1));
  const worth = inline.always(binWorth(top, 1));
  const base = v128.load64_splat(CONSTANTS);
  const pivot = v128.load64_splat(CONSTANTS, 8);
  let lost = i64x2.splat(0);
  let largest = lost;
  // The last of an odd number is taken twice.
  store<u32>(end, load<u32>(end - 8));
  for (let at = LISTED, out = DIGITS; at < end; at += 16, out += 32) {
    const first = values + load<u32>(at) * sizeof<T>();
    const second = values + load<u32>(at, 8) * sizeof<T>();
    const pair =
      sizeof<T>() === 8
        ? v128.load64_lane(second, v128.load64_zero(first), 1)
        : f64x2.promote_low_f32x4(v128.load32_lane(second, v128.load32_zero(first), 1));
    const scaled = f64x2.mul(pair, inverse);
    const digit0 = f64x2.trunc(scaled);
    const rest1 = f64x2.mul(f64x2.sub(scaled, digit0), base);
    const digit1 = f64x2.trunc(rest1);
    const rest2 = f64x2.mul(f64x2.sub(rest1, digit1), base);
    const digit2 = f64x2.trunc(rest2);
    const digit3 = f64x2.mul(f64x2.sub(rest2, digit2), base);
    // Scaling a far smaller value may round it to 0.
    lost = v128.or(lost, v128.or(f64x2.ne(digit3, f64x2.trunc(digit3)), f64x2.ne(f64x2.mul(scaled, worth), pair)));
    largest = f64x2.pmax(largest, f64x2.abs(scaled));
    const high = inline.always(lowWords(digit0, digit1, pivot));
    const low = inline.always(lowWords(digit2, digit3, pivot));
    v128.store(out, v128.shuffle<u64>(high, low, 0, 2));
    v128.store(out, v128.shuffle<u64>(high, low, 1, 3), 16);
  }
  return !v128.any_true(v128.or(lost, f64x2.ge(largest, base)));
}

/** Writes the low digit of a column of products, and returns what it carries. */
function settleDigit(total: i64, out: usize): i64 {
  store<u32>(out, u32(total & DIGIT_MASK));
  return total >> DIGIT_BITS;
}

/** A value's digits share its sign, so every product of two is positive. */
function squareDigits(rows: u32): void {
  for (let digits = DIGITS, out = SQUARES; digits < DIGITS + (rows << 4); digits += 16, out += SQUARE_BYTES) {
    const a = i64(load<i32>(digits));
    const b = i64(load<i32>(digits, 4));
    const c = i64(load<i32>(digits, 8));
    const d = i64(load<i32>(digits, 12));
    let carried = inline.always(settleDigit(d * d, out + 28));
    carried = inline.always(settleDigit(carried + 2 * c * d, out + 24));
    carried = inline.always(settleDigit(carried + c * c + 2 * b * d, out + 20));
    carried = inline.always(settleDigit(carried + 2 * (a * d + b * c), out + 16));
    carried = inline.always(settleDigit(carried + b * b + 2 * a * c, out + 12));
    carried = inline.always(settleDigit(carried + 2 * a * b, out + 8));
    store<u32>(out, u32(inline.always(settleDigit(carried + a * a, out + 4))));
  }
}

/** The bins in four of a sum's slots. */
function binsAt(slots: usize): v128 {
  return i32x4.extend_low_i16x8_u(v128.load8x8_u(slots));
}

/** The lanes whose digit needs no bin, or has the one that is expected. */
function fitting(held: v128, expected: v128, digits: usize): v128 {
  return v128.or(i32x4.eq(held, expected), i32x4.eq(v128.load(digits), i32x4.splat(0)));
}

function addPair(totals: usize, digits: usize): void {
  v128.store(totals, i64x2.add(v128.load(totals), v128.load32x2_s(digits)));
}

function addDigitsTo(record: usize, digits: usize): void {
  inline.always(addAt(record, 1));
  inline.always(addPair(record + SUM_OFFSET + 8, digits));
  inline.always(addPair(record + SUM_OFFSET + 24, digits + 8));
}

function addSumsAlone(end: usize, bins: v128): usize {
  let left = LISTED;
  for (let at = LISTED, digits = DIGITS; at < end; at += 8, digits += 16) {
    const record = load<usize>(at, 4);
    if (i32x4.bitmask(inline.always(fitting(inline.always(binsAt(record + SUM_OFFSET)), bins, digits))) === 15)
      inline.always(addDigitsTo(record, digits));
    else {
      store<u64>(left, load<u64>(at));
      left += 8;
    }
  }
  return left;
}

/** The sums of squares start at `squaresTop`, which leaves out a square's first digit if `skipped` is 1. */
function addWithSquares(end: usize, bins: v128, squaresTop: u32, skipped: u32): usize {
  const highBins = i32x4.sub(i32x4.splat(squaresTop), i32x4(0, 1, 2, 3));
  // Digits below the last slot are dropped, as long as that slot has its bin.
  const lowBins = i32x4.sub(i32x4.splat(squaresTop), i32x4(4, 5, 5, 5));
  let left = LISTED;
  let square = SQUARES + (skipped << 2);
  for (let at = LISTED, digits = DIGITS; at < end; at += 8, digits += 16, square += SQUARE_BYTES) {
    const record = load<usize>(at, 4);
    const sum = record + SQUARES_OFFSET;
    const last = inline.always(binsAt(sum + 4));
    let fits = inline.always(fitting(inline.always(binsAt(record + SUM_OFFSET)), bins, digits));
    fits = v128.and(fits, inline.always(fitting(inline.always(binsAt(sum)), highBins, square)));
    fits = v128.and(fits, inline.always(fitting(v128.shuffle<u32>(last, last, 0, 1, 1, 1), lowBins, square + 16)));
    if (i32x4.bitmask(fits) === 15 && !(skipped && load<u32>(square - 4))) {
      inline.always(addDigitsTo(record, digits));
      inline.always(addPair(sum + 8, square));
      inline.always(addPair(sum + 24, square + 8));
      inline.always(addPair(sum + 40, square + 16));
    } else {
      store<u64>(left, load<u64>(at));
      left += 8;
    }
  }
  return left;
}

/**
 * Adds the listed floats whose sums have the same slots for their digits as the first's. The others stay listed, and it
 * returns the new end of the list.
 */
export function addAligned(values: usize, width: u32, withSquares: bool, end: usize): usize {
  const first = load<usize>(LISTED, 4);
  const top = u32(load<u8>(first, SUM_OFFSET));
  if (!canScale(top) || !(width === 8 ? cutAs<f64>(values, end, top) : cutAs<f32>(values, end, top))) return end;
  const bins = i32x4.sub(i32x4.splat(top), i32x4(0, 1, 2, 3));
  if (!withSquares) return addSumsAlone(end, bins);
  const squaresTop = u32(load<u8>(first, SQUARES_OFFSET));
  const skipped = 2 * top + 1 - squaresTop;
  if (skipped > 1) return end;
  squareDigits(u32(end - LISTED) >> 3);
  return addWithSquares(end, bins, squaresTop, skipped);
}
