// Arithmetic, comparisons and logic for expressions. An operand comes with a mask for its row numbers: all ones, or 0
// for a constant, which has one row. `faults` receives the rows that the caller must settle, and their number is returned.
import { F32, F64, I32, I64, U32, U64 } from "./shared";

// `OPERATION` in ops/src/expressions/integers.ts uses the same numbers.
const ADD: u32 = 0;
const SUBTRACT: u32 = 1;
const MULTIPLY: u32 = 2;
const DIVIDE: u32 = 3;
const REMAINDER: u32 = 4;
const NEGATE: u32 = 5;
const ABS: u32 = 6;
const FLOOR: u32 = 7;
const CEIL: u32 = 8;
const NEAREST: u32 = 10;

function valueAt<T>(values: usize, row: u32): T {
  return load<T>(values + row * sizeof<T>());
}

function doublesFrom<T>(values: usize, count: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) store<f64>(out + (row << 3), f64(valueAt<T>(values, row)));
}

export function toDoubles(values: usize, storage: u32, count: u32, out: usize): void {
  if (storage === I32) doublesFrom<i32>(values, count, out);
  else if (storage === U32) doublesFrom<u32>(values, count, out);
  else if (storage === F32) doublesFrom<f32>(values, count, out);
  else if (storage === I64) doublesFrom<i64>(values, count, out);
  else doublesFrom<u64>(values, count, out);
}

function pairAt(values: usize, mask: u32, row: u32): v128 {
  return mask ? v128.load(values + (row << 3)) : v128.load64_splat(values);
}

/** Any other operation is the square root. */
export function combineDoubles(
  operation: u32,
  a: usize,
  aMask: u32,
  b: usize,
  bMask: u32,
  count: u32,
  out: usize,
): void {
  for (let row: u32 = 0; row < count; row += 2) {
    const left = inline.always(pairAt(a, aMask, row));
    const right = inline.always(pairAt(b, bMask, row));
    let result: v128;
    if (operation === ADD) result = f64x2.add(left, right);
    else if (operation === SUBTRACT) result = f64x2.sub(left, right);
    else if (operation === MULTIPLY) result = f64x2.mul(left, right);
    else if (operation === DIVIDE) result = f64x2.div(left, right);
    else if (operation === NEGATE) result = f64x2.neg(left);
    else if (operation === ABS) result = f64x2.abs(left);
    else if (operation === FLOOR) result = f64x2.floor(left);
    else if (operation === CEIL) result = f64x2.ceil(left);
    else if (operation === NEAREST) result = f64x2.nearest(left);
    else result = f64x2.sqrt(left);
    v128.store(out + (row << 3), result);
  }
}

/** Lists the rows whose f64 is not above 0, and returns their number. */
export function rowsNotPositive(values: usize, count: u32, out: usize): u32 {
  let listed: u32 = 0;
  for (let row: u32 = 0; row < count; row++)
    if (!(load<f64>(values + (row << 3)) > 0)) store<u32>(out + (listed++ << 2), row);
  return listed;
}

/** Adds, subtracts or multiplies two rows at a time, up to the first that may be a fault. Returns the rows done. */
function combinePairs(
  operation: u32,
  a: usize,
  aMask: u32,
  b: usize,
  bMask: u32,
  count: u32,
  low: i64,
  high: i64,
  width: u32,
  out: usize,
): u32 {
  const least = i64x2.splat(low);
  const greatest = i64x2.splat(high);
  let row: u32 = 0;
  for (; row + 2 <= count; row += 2) {
    const left = inline.always(pairAt(a, aMask, row));
    const right = inline.always(pairAt(b, bMask, row));
    let result: v128;
    let doubts: v128;
    if (operation === ADD) {
      result = i64x2.add(left, right);
      doubts = v128.and(v128.xor(left, result), v128.xor(right, result));
    } else if (operation === SUBTRACT) {
      result = i64x2.sub(left, right);
      doubts = v128.and(v128.xor(left, right), v128.xor(left, result));
    } else {
      result = i64x2.mul(left, right);
      doubts = v128.or(inline.always(beyondInt32(left)), inline.always(beyondInt32(right)));
    }
    if (i64x2.bitmask(v128.or(doubts, v128.or(i64x2.lt_s(result, least), i64x2.gt_s(result, greatest))))) break;
    if (width === 8) v128.store(out + (row << 3), result);
    else v128.store64_lane(out + (row << 2), v128.shuffle<u32>(result, result, 0, 2, 0, 2), 0);
  }
  return row;
}

/** Sets the sign of the lanes whose high half is more than the sign of their low one. */
function beyondInt32(pair: v128): v128 {
  return i32x4.ne(pair, i32x4.shr_s(i64x2.shl(pair, 32), 31));
}

/** Works on int64. A row is a fault if it divides by zero, or its result may lie outside `low` to `high`. */
export function combineIntegers(
  operation: u32,
  a: usize,
  aMask: u32,
  b: usize,
  bMask: u32,
  count: u32,
  low: i64,
  high: i64,
  width: u32,
  out: usize,
  faults: usize,
): u32 {
  let faulty: u32 = 0;
  let row = operation <= MULTIPLY ? combinePairs(operation, a, aMask, b, bMask, count, low, high, width, out) : 0;
  for (; row < count; row++) {
    const left = valueAt<i64>(a, row & aMask);
    const right = valueAt<i64>(b, row & bMask);
    let result = left;
    let isFault = false;
    if (operation === ADD) {
      result = left + right;
      isFault = ((left ^ result) & (right ^ result)) < 0;
    } else if (operation === SUBTRACT) {
      result = left - right;
      isFault = ((left ^ right) & (left ^ result)) < 0;
    } else if (operation === MULTIPLY) {
      result = left * right;
      isFault = abs(f64(left) * f64(right)) > 9.2e18;
    } else if (operation === DIVIDE || operation === REMAINDER) {
      isFault = right === 0 || left === i64.MIN_VALUE;
      if (!isFault) result = operation === DIVIDE ? left / right : left % right;
    } else if (operation === NEGATE || (operation === ABS && left < 0)) {
      result = -left;
      isFault = left === i64.MIN_VALUE;
    }
    if (width === 8) store<i64>(out + (row << 3), result);
    else store<i32>(out + (row << 2), i32(result));
    if (isFault || result < low || result > high) store<u32>(faults + (faulty++ << 2), row);
  }
  return faulty;
}

function isGreater<T>(left: v128, right: v128): v128 {
  if (isFloat<T>() || isSigned<T>() || sizeof<T>() === 4) return v128.gt<T>(left, right);
  const sign = i64x2.splat(i64.MIN_VALUE);
  return i64x2.gt_s(v128.xor(left, sign), v128.xor(right, sign));
}

/** Chooses among the three by the order of each lane. */
function compareLanes<T>(a: usize, b: usize, less: v128, equal: v128, greater: v128): v128 {
  const left = v128.load(a);
  const right = v128.load(b);
  const otherwise = v128.bitselect(equal, less, v128.eq<T>(left, right));
  return v128.bitselect(greater, otherwise, inline.always(isGreater<T>(left, right)));
}

/** The four rows of each operand that is a constant. */
const REPEATED = memory.data(64, 16);

function rowsOf<T>(values: usize, mask: u32, repeated: usize): usize {
  if (mask) return values;
  for (let at: usize = 0; at < 4; at++) store<T>(repeated + at * sizeof<T>(), load<T>(values));
  return repeated;
}

function compareAs<T>(a: usize, aMask: u32, b: usize, bMask: u32, count: u32, accepted: u32, out: usize): void {
  const less = i32x4.splat(accepted & 1);
  const equal = i32x4.splat((accepted >> 1) & 1);
  const greater = i32x4.splat((accepted >> 2) & 1);
  a = rowsOf<T>(a, aMask, REPEATED);
  b = rowsOf<T>(b, bMask, REPEATED + 32);
  for (const end = out + (count << 2); out < end; out += 16) {
    let flags = inline.always(compareLanes<T>(a, b, less, equal, greater));
    if (sizeof<T>() === 8)
      flags = v128.shuffle<u32>(
        flags,
        inline.always(compareLanes<T>(a + 16, b + 16, less, equal, greater)),
        0,
        2,
        4,
        6,
      );
    v128.store(out, flags);
    a += (4 * sizeof<T>()) & aMask;
    b += (4 * sizeof<T>()) & bMask;
  }
}

/** Writes 1 where the order is among the bits of `accepted`: 1 for less, 2 for equal and 4 for greater. */
export function compareNumbers(
  storage: u32,
  a: usize,
  aMask: u32,
  b: usize,
  bMask: u32,
  count: u32,
  accepted: u32,
  out: usize,
): void {
  if (storage === I32) compareAs<i32>(a, aMask, b, bMask, count, accepted, out);
  else if (storage === U32) compareAs<u32>(a, aMask, b, bMask, count, accepted, out);
  else if (storage === F32) compareAs<f32>(a, aMask, b, bMask, count, accepted, out);
  else if (storage === I64) compareAs<i64>(a, aMask, b, bMask, count, accepted, out);
  else if (storage === U64) compareAs<u64>(a, aMask, b, bMask, count, accepted, out);
  else if (storage === F64) compareAs<f64>(a, aMask, b, bMask, count, accepted, out);
}

/** As `compareNumbers`, for a uint64 and an int64. */
export function compareMixed(a: usize, aMask: u32, b: usize, bMask: u32, count: u32, accepted: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const left = valueAt<u64>(a, row & aMask);
    const right = valueAt<u64>(b, row & bMask);
    store<u32>(out + (row << 2), (accepted >> (i64(right) < 0 ? 2 : u32(left >= right) + u32(left > right))) & 1);
  }
}

/** Flips eight int32 flags where the 16-bit lanes are 1. */
function flip(flags: usize, lanes: v128): void {
  v128.store(flags, v128.xor(v128.load(flags), i32x4.extend_low_i16x8_u(lanes)));
  v128.store(flags, v128.xor(v128.load(flags, 16), i32x4.extend_high_i16x8_u(lanes)), 16);
}

/**
 * Takes one operand of AND or OR into account. A `live` row with the deciding value gets that result, is known, and is
 * no longer live. One with a missing value is unknown until another operand decides it.
 */
export function decideRows(
  flags: usize,
  valid: usize,
  count: u32,
  deciding: u32,
  live: usize,
  known: usize,
  out: usize,
): void {
  const ones = i8x16.splat(1);
  for (let row: u32 = 0; row < count; row += 16) {
    const at = flags + (row << 2);
    const low = i16x8.narrow_i32x4_s(v128.load(at), v128.load(at, 16));
    const values = i8x16.narrow_i16x8_s(low, i16x8.narrow_i32x4_s(v128.load(at, 32), v128.load(at, 48)));
    const isLive = v128.load(live + row);
    const isPresent = valid ? v128.load(valid + row) : ones;
    const decides = v128.and(v128.and(isLive, isPresent), i8x16.eq(values, i8x16.splat(i8(deciding))));
    const stays = v128.andnot(v128.load(known + row), v128.andnot(isLive, isPresent));
    v128.store(known + row, v128.or(stays, decides));
    v128.store(live + row, v128.xor(isLive, decides));
    flip(out + (row << 2), i16x8.extend_low_i8x16_u(decides));
    flip(out + (row << 2) + 32, i16x8.extend_high_i8x16_u(decides));
  }
}
