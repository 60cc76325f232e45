// Numbers in cells. Digits are read sixteen at a time, since a loop over them would mistake where each number ends.
import { highProduct, powerOfFive } from "./shared";
import { digitAt, LOOSE, MINUS, ODD, PARSED, PLUS } from "./shared-cells";

/** In memory, because V8 would rebuild a constant on every turn of a loop. */
const ZEROS = memory.data<u32>([0x30303030, 0x30303030, 0x30303030, 0x30303030], 16);
const NINES = memory.data<u32>([0x09090909, 0x09090909, 0x09090909, 0x09090909], 16);
const LANE_PLACES = memory.data<i8>([-16, -15, -14, -13, -12, -11, -10, -9, -8, -7, -6, -5, -4, -3, -2, -1], 16);
/** Multiplying a pair of digits by this leaves their value in the high byte. */
const PAIR_FACTORS = memory.data<u16>([2561, 2561, 2561, 2561, 2561, 2561, 2561, 2561], 16);
const HUNDREDS = memory.data<u16>([100, 1, 100, 1, 100, 1, 100, 1], 16);
const TEN_THOUSANDS = memory.data<u16>([10000, 1, 10000, 1, 10000, 1, 10000, 1], 16);

const TOO_LARGE = u64.MAX_VALUE;

function digitLanes(at: usize): v128 {
  return i8x16.sub(v128.load(at), v128.load(ZEROS));
}

function digitBits(at: usize): u32 {
  return i8x16.bitmask(i8x16.le_u(inline.always(digitLanes(at)), v128.load(NINES)));
}

/** A bit for each place that has no digit. Places past the cell, or its first 32 bytes, have none. */
function nonDigits(at: usize, size: u32): u64 {
  const digits = inline.always(digitBits(at)) | (inline.always(digitBits(at + 16)) << 16);
  return ~u64(digits) | (u64(-1) << min<u32>(size, 32));
}

/** The value of up to 16 bytes that are all digits, but for any at `point`. */
function shortValue(at: usize, size: u32, point: u32): u64 {
  const places = i8x16.add(v128.load(LANE_PLACES), i8x16.splat(i8(size - u32(point < size))));
  const pastPoint = i8x16.ge_s(places, i8x16.splat(i8(min(point, size))));
  // The digits move to the last lanes. A place below 0 gives a 0.
  const digits = i8x16.swizzle(inline.always(digitLanes(at)), i8x16.sub(places, pastPoint));
  const pairs = i16x8.shr_u(i16x8.mul(digits, v128.load(PAIR_FACTORS)), 8);
  const fours = i32x4.dot_i16x8_s(pairs, v128.load(HUNDREDS));
  const eights = i64x2.extract_lane(i32x4.dot_i16x8_s(i16x8.narrow_i32x4_u(fours, fours), v128.load(TEN_THOUSANDS)), 0);
  return u64(u32(eights)) * 100_000_000 + (eights >>> 32);
}

/** As `shortValue`, for up to 32 bytes. It may be `TOO_LARGE`. */
function digitsValue(at: usize, size: u32, point: u32): u64 {
  if (size <= 16) return inline.always(shortValue(at, size, point));
  const headSize = size - 16;
  const head = inline.always(shortValue(at, headSize, point));
  const tail = inline.always(shortValue(at + headSize, 16, point - headSize));
  const hasPoint = point - headSize < 16;
  const value = head * select<u64>(1_000_000_000_000_000, 10_000_000_000_000_000, hasPoint) + tail;
  return head > select<u64>(18446, 1844, hasPoint) || value < tail ? TOO_LARGE : value;
}

export function parseInteger(at: usize, end: usize, isSigned: bool, point: u32, out: usize): u32 {
  const isNegative = u32(load<u8>(at)) === MINUS;
  const size = u32(ctz(inline.always(nonDigits(at, u32(end - at))) >> u64(isNegative)));
  at += usize(isNegative);
  if (size - 1 >= 20) return ODD;
  if (u32(!isSigned) & u32(isNegative)) return ODD;
  const value = inline.always(digitsValue(at, size, size));
  if (isSigned ? i64(value) < 0 : value === TOO_LARGE) return ODD;
  store<u64>(out, select<u64>(0 - value, value, isNegative));
  if (at + size === end) return select<u32>(LOOSE, PARSED, u32(size > 1) & u32(digitAt(at) === 0));
  if (u32(load<u8>(at + size)) !== point) return ODD;
  for (at += size + 1; at < end; at++) if (digitAt(at) !== 0) return ODD;
  return LOOSE;
}

const POWERS_OF_TEN = memory.data<f64>([
  1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
  1e21, 1e22,
]);

const POWER_STEP: i32 = 28;
const LEAST_POWER: i32 = -280;
/** The highest 64 bits of every `POWER_STEP`th power of ten, from the least up to its inverse. */
const LARGE_POWERS = memory.data<u64>([
  0xe858ad248f5c22c9, 0xea9c227723ee8bcb, 0xece53cec4a314ebd, 0xef340a98172aace4, 0xf18899b1bc3f8ca1,
  0xf3e2f893dec3f126, 0xf64335bcf065d37d, 0xf8a95fcf88747d94, 0xfb158592be068d2e, 0xfd87b5f28300ca0d,
  0x8000000000000000, 0x813f3978f8940984, 0x82818f1281ed449f, 0x83c7088e1aab65db, 0x850fadc09923329e,
  0x865b86925b9bc5c2, 0x87aa9aff79042286, 0x88fcf317f22241e2, 0x8a5296ffe33cc92f, 0x8bab8eefb6409c1a,
]);

/**
 * The float nearest to `digits * 10^exponent`, or NaN if that is too close to call. Each of two products is cut to 64
 * bits, which leaves the last less than 4 short.
 */
function nearestFloat(digits: u64, exponent: i32): f64 {
  const step = (exponent - LEAST_POWER) / POWER_STEP;
  const large = LEAST_POWER + POWER_STEP * step;
  const small = powerOfFive(exponent - large);
  const first = inline.always(highProduct(digits << clz(digits), small << clz(small)));
  const product = inline.always(highProduct(first << clz(first), load<u64>(LARGE_POWERS + (step << 3))));
  // The factor is log2(10) times 2^16.
  const power = ((large * 217706) >> 16) + exponent - large + 65 - i32(clz(digits) + clz(small) + clz(first));
  // Converting a u64 branches on its top bit, which nothing could foresee.
  const half = i64(product >> 1);
  return f64(half) === f64(half + 3) ? f64(half) * reinterpret<f64>(u64(1024 + power) << 52) : NaN;
}

const NO_EXPONENT: i32 = i32.MAX_VALUE;

/** What follows an `e`, of up to three digits. */
function exponentAt(at: usize, end: usize, needsSign: bool): i32 {
  const sign = u32(load<u8>(at));
  const isSigned = sign === MINUS || sign === PLUS;
  at += usize(isSigned);
  if ((needsSign && !isSigned) || end - at - 1 > 2) return NO_EXPONENT;
  let size: u32 = 0;
  for (; at < end; at++) {
    if (digitAt(at) > 9) return NO_EXPONENT;
    size = 10 * size + digitAt(at);
  }
  return sign === MINUS ? -size : size;
}

/** The float nearest to `digits * 10^exponent`, or NaN if that is too close to call. */
function scaled(digits: u64, exponent: i32, isLong: bool): f64 {
  const isExact = u32(abs(exponent) <= 22) & u32(digits >> 53 === 0);
  // Whether the digits of a long number fit a float is a toss-up, so those all start the same way.
  if (isLong || !isExact) {
    const nearest = digits === 0 ? 0 : inline.always(nearestFloat(digits, exponent));
    if (!Number.isNaN(nearest) || !isExact) return nearest;
  }
  const power = load<f64>(POWERS_OF_TEN + (abs(exponent) << 3));
  return exponent <= 0 ? f64(i64(digits)) / power : f64(i64(digits)) * power;
}

export function parseDecimal(at: usize, end: usize, point: u32, out: usize): u32 {
  const isNegative = u32(load<u8>(at)) === MINUS;
  const stops = inline.always(nonDigits(at, u32(end - at))) >> u64(isNegative);
  at += usize(isNegative);
  const wholeSize = u32(ctz(stops));
  if (u32(wholeSize - 1 >= 16) | (u32(wholeSize > 1) & u32(digitAt(at) === 0))) return ODD;
  // It may be an id that a float would round.
  if (wholeSize === 16) if (shortValue(at, 16, 16) >> 53 !== 0) return ODD;
  const hasFraction = u32(((stops >> wholeSize) & 2) === 0) & u32(u32(load<u8>(at + wholeSize)) === point);
  let size = wholeSize;
  let exponent = 0;
  if (hasFraction) {
    size = u32(ctz(stops & (stops - 1)));
    exponent = wholeSize + 1 - size;
  }
  const digits = inline.always(digitsValue(at, size, wholeSize));
  if (at + size < end) {
    if ((load<u8>(at + size) | 32) !== 101) return ODD;
    // With no point and no sign, as in 12e4, it may be a hex key.
    const written = inline.always(exponentAt(at + size + 1, end, !hasFraction));
    exponent += written;
    if (written === NO_EXPONENT || abs(exponent) >= -LEAST_POWER) return ODD;
  }
  if (digits === TOO_LARGE) return ODD;
  const value = inline.always(scaled(digits, exponent, size > 16));
  store<u64>(out, reinterpret<u64>(value) | (u64(isNegative) << 63));
  return Number.isNaN(value) ? ODD : PARSED;
}
