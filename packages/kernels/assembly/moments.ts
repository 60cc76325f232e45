// Exact sums and sums of squares. A number is a 64-bit magnitude times a power of 256. Each power has a bin of
// eight 64-bit cells, which take 32-bit pieces times a weight, so nothing overflows below a total weight of 2^31:
//   0, 1: the low and high half of the magnitude, signed
//   2, 3: low * low     4, 5: low * high     6, 7: high * high     (each product as its low and high half)
// A float's bin is (its exponent + 1) / 8, so that infinities have the last to themselves.
import { at32, F32, F64, I32, I64, isValid, loadPair, U32, U64 } from "./shared";
import { addAt } from "./shared-sums";
import { countValid } from "./validity";

const LAST_BIN: u32 = 256;
const BINS = memory.data((LAST_BIN + 1) * 64, 64);

export function momentBins(): usize {
  return BINS;
}

function addTo(cells: usize, amounts: v128): void {
  v128.store(cells, i64x2.add(v128.load(cells), amounts));
}

function addAs<T>(values: usize, weights: usize, valid: usize, count: u32): u32 {
  let total: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    if (!inline.always(isValid(valid, row))) continue;
    const source = values + row * sizeof<T>();
    let cells = BINS;
    let magnitude: u64;
    let sign: i64;
    if (isFloat<T>()) {
      const fractionBits: u64 = sizeof<T>() === 4 ? 23 : 52;
      const bits = sizeof<T>() === 4 ? i64(load<i32>(source)) : load<i64>(source);
      const exponent = u32(bits >>> fractionBits) & (sizeof<T>() === 4 ? 255 : 2047);
      magnitude = bits & ((1 << fractionBits) - 1);
      magnitude = exponent ? (magnitude | (1 << fractionBits)) << ((exponent + 1) & 7) : magnitude << 2;
      cells += ((exponent + 1) & ~7) << 3;
      sign = bits >> 63;
    } else {
      const value = i64(load<T>(source));
      sign = isSigned<T>() ? value >> 63 : 0;
      magnitude = (value ^ sign) - sign;
    }
    const weight = weights ? at32(weights, row) : 1;
    const factor = i32x4.splat(weight);
    total += weight;
    if (sizeof<T>() === 4) {
      store<i64>(cells, load<i64>(cells) + magnitude * ((u64(weight) ^ sign) - sign));
      inline.always(addTo(cells + 16, i64x2.extmul_low_i32x4_u(i64x2.splat(magnitude * magnitude), factor)));
    } else {
      const low = magnitude & 0xffffffff;
      const high = magnitude >> 32;
      const signs = i64x2.splat(sign);
      const halves = i64x2.extmul_low_i32x4_u(i64x2.splat(magnitude), factor);
      inline.always(addTo(cells, i64x2.sub(v128.xor(halves, signs), signs)));
      inline.always(addTo(cells + 16, i64x2.extmul_low_i32x4_u(i64x2.splat(low * low), factor)));
      inline.always(addTo(cells + 32, i64x2.extmul_low_i32x4_u(i64x2.splat(low * high), factor)));
      inline.always(addTo(cells + 48, i64x2.extmul_low_i32x4_u(i64x2.splat(high * high), factor)));
    }
  }
  return total;
}

/** Neighbouring values mostly share a bin, and would wait on each other's stores. A block's sums are kept in registers. */
const BLOCK: u32 = 128;
const WIDENED = memory.data(8 * BLOCK, 16);
/** With fewer values, the extra bins that blocks fill take longer to read than they save. */
const LEAST_BLOCKED: u32 = 32 * BLOCK;
/** Adding it to a whole f64 below 2^52 leaves that number in the low bits. */
const PIVOT: f64 = 4503599627370496;
/** That, and the base of digits. In memory, because V8 would rebuild a constant on every turn of a loop. */
const CONSTANTS = memory.data<f64>([PIVOT, 16777216]);

/** The powers of two just above the block's largest magnitude, and its least other than 0. NaN is passed over. */
let largestPower: i32 = 0;
let leastPower: i32 = 0;

/** Copies a block as f64, with 0 for missing values, and finds its powers. */
function widenBlock<T>(values: usize, valid: usize): void {
  let largest = f64x2.splat(0);
  let least = f64x2.splat(Infinity);
  for (let row: u32 = 0; row < BLOCK; row += 2) {
    let pair = inline.always(loadPair<T>(values + row * sizeof<T>()));
    if (valid) {
      const flags = i16x8.extend_low_i8x16_s(i8x16.neg(v128.load32_zero(valid + row)));
      pair = v128.and(pair, i64x2.extend_low_i32x4_s(i32x4.extend_low_i16x8_s(flags)));
    }
    v128.store(row << 3, pair, WIDENED);
    if (!isFloat<T>()) continue;
    const magnitudes = f64x2.abs(pair);
    largest = f64x2.pmax(largest, magnitudes);
    least = f64x2.pmin(least, v128.or(magnitudes, f64x2.eq(pair, f64x2.splat(0))));
  }
  largestPower = i32(max(i64x2.extract_lane(largest, 0), i64x2.extract_lane(largest, 1)) >> 52) - 1022;
  leastPower = i32(min(i64x2.extract_lane(least, 0), i64x2.extract_lane(least, 1)) >> 52) - 1022;
}

function addProduct(totals: v128, first: v128, second: v128, pivot: v128): v128 {
  return i64x2.add(totals, f64x2.add(f64x2.mul(first, second), pivot));
}

/** Adds the totals of `addProduct`, times `2^shift`, to the squares of a bin. */
function addSquares(bin: u32, totals: v128, shift: u64): void {
  const total = u64(i64x2.extract_lane(totals, 0) + i64x2.extract_lane(totals, 1)) - BLOCK * reinterpret<u64>(PIVOT);
  addAt(BINS + (bin << 6) + 16, (total << shift) & 0xffffffff);
  addAt(BINS + (bin << 6) + 24, total >> (32 - shift));
}

function sumLanes(totals: v128): f64 {
  return f64x2.extract_lane(totals, 0) + f64x2.extract_lane(totals, 1);
}

/**
 * Cuts the widened values into digits of 24 bits: three for an 8-byte type, and otherwise two. `scale` makes the
 * highest, which goes in `bin`, a value's whole part. It adds nothing and returns false if a value is NaN.
 */
function addBlock<T>(bin: u32, scale: f64): bool {
  const scales = f64x2.splat(scale);
  const pivot = v128.load64_splat(CONSTANTS);
  const base = v128.load64_splat(CONSTANTS, 8);
  const zero = f64x2.splat(0);
  let highs = zero;
  let middles = zero;
  let lows = zero;
  let highSquares = zero;
  let middleSquares = zero;
  let lowSquares = zero;
  let highsByMiddles = zero;
  let highsByLows = zero;
  let middlesByLows = zero;
  for (let at: usize = 0; at < 8 * BLOCK; at += 16) {
    const scaled = f64x2.mul(v128.load(at, WIDENED), scales);
    const high = f64x2.trunc(scaled);
    const rest = f64x2.mul(f64x2.sub(scaled, high), base);
    const middle = sizeof<T>() === 8 ? f64x2.trunc(rest) : rest;
    highs = f64x2.add(highs, high);
    middles = f64x2.add(middles, middle);
    highSquares = inline.always(addProduct(highSquares, high, high, pivot));
    middleSquares = inline.always(addProduct(middleSquares, middle, middle, pivot));
    highsByMiddles = inline.always(addProduct(highsByMiddles, high, middle, pivot));
    if (sizeof<T>() < 8) continue;
    const low = f64x2.mul(f64x2.sub(rest, middle), base);
    lows = f64x2.add(lows, low);
    lowSquares = inline.always(addProduct(lowSquares, low, low, pivot));
    highsByLows = inline.always(addProduct(highsByLows, high, low, pivot));
    middlesByLows = inline.always(addProduct(middlesByLows, middle, low, pivot));
  }
  if (v128.any_true(f64x2.ne(highs, highs))) return false;
  // A bin's squares are worth 2^16 times those of the one below, and each product of two digits counts twice.
  addAt(BINS + (bin << 6), i64(sumLanes(highs)));
  addSquares(bin, highSquares, 0);
  addSquares(bin - 2, highsByMiddles, 9);
  addAt(BINS + ((bin - 3) << 6), i64(sumLanes(middles)));
  addSquares(bin - 3, middleSquares, 0);
  if (sizeof<T>() < 8) return true;
  addSquares(bin - 3, highsByLows, 1);
  addSquares(bin - 5, middlesByLows, 9);
  addAt(BINS + ((bin - 6) << 6), i64(sumLanes(lows)));
  addSquares(bin - 6, lowSquares, 0);
  return true;
}

/** Adds the widened values, unless their bits do not all lie within the digits. A magnitude is worth `2^(8 bin - bias)`. */
function tryAddBlock<T>(): bool {
  if (!isFloat<T>()) return addBlock<T>(3, 1.0 / 16777216);
  const bias = sizeof<T>() === 4 ? 151 : 1076;
  const bin = ((largestPower + bias + 7) >> 3) - 3;
  const highPower = 8 * bin - bias;
  // The lower digits have 24 bits for the 24 of f32, and 48 for the 53 of f64.
  const leastFitting = sizeof<T>() === 4 ? highPower : highPower + 5;
  // Within these bounds, every digit has a bin of finite values in either type.
  const fits = largestPower >= -64 && largestPower <= 100 && leastPower >= leastFitting;
  return fits && addBlock<T>(bin, reinterpret<f64>(i64(1023 - highPower) << 52));
}

function addInBlocks<T>(values: usize, valid: usize, count: u32): u32 {
  for (let row: u32 = 0; row < count; row += BLOCK) {
    const block = values + row * sizeof<T>();
    const flags: usize = valid ? valid + row : 0;
    const isWhole = row + BLOCK <= count;
    if (isWhole) widenBlock<T>(block, flags);
    if (!(isWhole && tryAddBlock<T>())) addAs<T>(block, 0, flags, min(BLOCK, count - row));
  }
  return valid ? countValid(valid, count) : count;
}

/** The first bin from `bin` on that has seen a value other than 0, or -1. */
export function nextMomentBin(bin: u32): i32 {
  for (; bin <= LAST_BIN; bin++) {
    const cells = BINS + (bin << 6);
    if (v128.any_true(v128.or(v128.load(cells, 16), v128.load(cells, 48)))) return bin;
  }
  return -1;
}

/** Adds the valid values to the bins, and returns the weight added. */
export function addMoments(values: usize, storage: u32, weights: usize, valid: usize, count: u32): u32 {
  if (!weights && count >= LEAST_BLOCKED) {
    if (storage === I32) return addInBlocks<i32>(values, valid, count);
    if (storage === F32) return addInBlocks<f32>(values, valid, count);
    if (storage === F64) return addInBlocks<f64>(values, valid, count);
  }
  if (storage === I32) return addAs<i32>(values, weights, valid, count);
  if (storage === U32) return addAs<u32>(values, weights, valid, count);
  if (storage === F32) return addAs<f32>(values, weights, valid, count);
  if (storage === I64) return addAs<i64>(values, weights, valid, count);
  if (storage === U64) return addAs<u64>(values, weights, valid, count);
  return addAs<f64>(values, weights, valid, count);
}
