// Helpers for the kernels, which are the exports of every other file here. Kernels take raw addresses in the
// arena. A `valid` address of 0 means that nothing is missing. They may read and write up to 64 bytes past the
// end of an array, which the arena leaves as slack.

// How a fixed-width value is stored. `storageCode` in ../src/runtime.ts uses the same numbers.
export const I32: u32 = 0;
export const U32: u32 = 1;
export const F32: u32 = 2;
export const I64: u32 = 3;
export const U64: u32 = 4;
export const F64: u32 = 5;

export function isValid(valid: usize, row: usize): bool {
  return valid === 0 || load<u8>(valid + row) !== 0;
}

export function at32(array: usize, index: usize): u32 {
  return load<u32>(array + (index << 2));
}

/** Copies forwards in steps of 16, so it may overrun. The two sides must be 16 or more bytes apart. */
export function copyWide(to: usize, from: usize, length: usize): void {
  v128.store(to, v128.load(from));
  for (let at: usize = 16; at < length; at += 16) v128.store(to + at, v128.load(from + at));
}

/** The first `length` bytes, at most 8, as a little-endian word. */
export function loadPrefix(bytes: usize, length: u32): u64 {
  const word = load<u64>(bytes);
  return select<u64>(word, word & ((u64(1) << (u64(length) << 3)) - 1), length >= 8);
}

export function compareBytes(a: usize, aLength: u32, b: usize, bLength: u32): i32 {
  const shared = min(aLength, bLength);
  let at: u32 = 0;
  let differences = i8x16.bitmask(i8x16.ne(v128.load(a), v128.load(b)));
  while (differences === 0 && at + 16 < shared) {
    at += 16;
    differences = i8x16.bitmask(i8x16.ne(v128.load(a + at), v128.load(b + at)));
  }
  at += ctz(differences);
  return select<i32>(i32(load<u8>(a + at)) - i32(load<u8>(b + at)), aLength - bLength, at < shared);
}

export function equalBytes(a: usize, b: usize, length: u32): bool {
  let at: u32 = 0;
  for (; at + 16 < length; at += 16) if (v128.any_true(v128.xor(v128.load(a + at), v128.load(b + at)))) return false;
  return (i8x16.bitmask(i8x16.ne(v128.load(a + at), v128.load(b + at))) & ((1 << (length - at)) - 1)) === 0;
}

/** Writes a ULEB128 number, and returns the address after it. */
export function writeVarint(out: usize, value: u32): usize {
  for (; value >= 128; value >>= 7) store<u8>(out++, value | 128);
  store<u8>(out, value);
  return out + 1;
}

export const TOP_BIT: u64 = u64(1) << 63;

/** A word that compares, unsigned, as the value does. -0 is below 0, and NaN is above all. */
export function rangeWord<T>(value: T): u64 {
  if (!isFloat<T>()) return isSigned<T>() ? i64(value) ^ TOP_BIT : u64(value);
  const bits = reinterpret<i64>(abs(f64(value)) <= Infinity ? f64(value) : NaN);
  return bits ^ ((bits >> 63) | TOP_BIT);
}

/** Two values of i32, f32 or f64, as f64. */
export function loadPair<T>(values: usize): v128 {
  if (sizeof<T>() === 8) return v128.load(values);
  const narrow = v128.load64_zero(values);
  return isFloat<T>() ? f64x2.promote_low_f32x4(narrow) : f64x2.convert_low_i32x4_s(narrow);
}

export function largestLane(lanes: v128): u32 {
  const low = max<u32>(i32x4.extract_lane(lanes, 0), i32x4.extract_lane(lanes, 1));
  return max<u32>(low, max<u32>(i32x4.extract_lane(lanes, 2), i32x4.extract_lane(lanes, 3)));
}

/** A bit for each of 16 i32, set if it is negative. */
export function signBits(first: v128, second: v128, third: v128, fourth: v128): u64 {
  return i8x16.bitmask(i8x16.narrow_i16x8_s(i16x8.narrow_i32x4_s(first, second), i16x8.narrow_i32x4_s(third, fourth)));
}

/** The high 64 bits of a product. */
export function highProduct(a: u64, b: u64): u64 {
  const first = (a >> 32) * u64(u32(b)) + ((u64(u32(a)) * u64(u32(b))) >> 32);
  const second = u64(u32(a)) * (b >> 32) + u64(u32(first));
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

const POWERS_OF_FIVE = memory.data<u64>([
  1, 5, 25, 125, 625, 3125, 15625, 78125, 390625, 1953125, 9765625, 48828125, 244140625, 1220703125, 6103515625,
  30517578125, 152587890625, 762939453125, 3814697265625, 19073486328125, 95367431640625, 476837158203125,
  2384185791015625, 0x2a5a058fc295ed, 0xd3c21bcecceda1, 0x422ca8b0a00a425, 0x14adf4b7320334b9, 0x6765c793fa10079d,
]);

/** Up to the 27th, which is the last that fits. */
export function powerOfFive(exponent: i32): u64 {
  return load<u64>(POWERS_OF_FIVE + (exponent << 3));
}
