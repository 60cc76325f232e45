import { writeVarint } from "./shared";

/** 63 groups of eight: the longest packed run with a one-byte header. */
const BLOCK: u32 = 504;

function packSlowly(values: usize, count: u32, width: u32, out: usize): void {
  let pending: u64 = 0;
  let bits: u32 = 0;
  for (const end = values + (count << 2); values < end; values += 4) {
    pending |= u64(load<u32>(values)) << bits;
    bits += width;
    store<u64>(out, pending);
    out += bits >> 3;
    pending >>= bits & ~7;
    bits &= 7;
  }
}

/** Four values of up to 7 bits, side by side in each lane, from 16 values. */
function quads(values: usize, pairFactors: v128, quadFactors: v128): v128 {
  const low = i32x4.dot_i16x8_s(i16x8.narrow_i32x4_s(v128.load(values), v128.load(values, 16)), pairFactors);
  const high = i32x4.dot_i16x8_s(i16x8.narrow_i32x4_s(v128.load(values, 32), v128.load(values, 48)), pairFactors);
  return i32x4.dot_i16x8_s(i16x8.narrow_i32x4_s(low, high), quadFactors);
}

/** Packs pairs of groups, of up to 7 bits a value. */
function packNarrow(values: usize, end: usize, width: u32, out: usize): void {
  const pairFactors = i32x4.splat(1 | (0x10000 << width));
  const quadFactors = i32x4.splat(1 | (0x10000 << (2 * width)));
  const lowHalves = i64x2.splat(u32.MAX_VALUE);
  for (; values < end; values += 64, out += 2 * width) {
    const lanes = inline.always(quads(values, pairFactors, quadFactors));
    const groups = v128.or(v128.and(lanes, lowHalves), i64x2.shl(i64x2.shr_u(lanes, 32), 4 * width));
    v128.store64_lane(out, groups, 0);
    v128.store64_lane(out + width, groups, 1);
  }
}

/** For each half of a group: what shifts each value to its bit of a byte, and the shuffles that place the even and the odd ones. */
const PLACES = memory.data(2 * 48, 16);
let placedWidth: u32 = 0;

function describePlaces(width: u32): void {
  memory.fill(PLACES, 0x80, 2 * 48);
  for (let value: u32 = 0; value < 8; value++) {
    const half = PLACES + 48 * (value >> 2);
    const lane = (value & 3) << 2;
    const bit = (((value & 4) * width) & 7) + (value & 3) * width;
    store<u32>(half + lane, 1 << (bit & 7));
    for (let byte = bit >> 3; byte <= (bit + width - 1) >> 3; byte++)
      store<u8>(half + 16 + ((value & 1) << 4) + byte, lane + byte - (bit >> 3));
  }
  placedWidth = width;
}

function placeFour(values: usize, factors: v128, even: v128, odd: v128): v128 {
  const shifted = i32x4.mul(v128.load(values), factors);
  return v128.or(i8x16.swizzle(shifted, even), i8x16.swizzle(shifted, odd));
}

/** Packs groups of 8 to 25 bits a value. No two even values then share a byte, nor two odd ones. */
function packWide(values: usize, end: usize, width: u32, out: usize): void {
  if (width !== placedWidth) describePlaces(width);
  const lowFactors = v128.load(PLACES);
  const lowEven = v128.load(PLACES, 16);
  const lowOdd = v128.load(PLACES, 32);
  const highFactors = v128.load(PLACES, 48);
  const highEven = v128.load(PLACES, 64);
  const highOdd = v128.load(PLACES, 80);
  const half = width >> 1;
  // With an odd width, the halves share a byte.
  const sharedByte = i8x16.replace_lane(i8x16.splat(-1), 0, i8(half));
  for (; values < end; values += 32, out += width) {
    const low = inline.always(placeFour(values, lowFactors, lowEven, lowOdd));
    const high = inline.always(placeFour(values + 16, highFactors, highEven, highOdd));
    v128.store(out, low);
    v128.store(out + half, v128.or(high, i8x16.swizzle(low, sharedByte)));
  }
}

/** Packs values in groups of eight, padding the last with zeros. Returns the address after them. */
export function pack(values: usize, count: u32, width: u32, out: usize): usize {
  const quick = width < 8 ? count & ~15 : width <= 25 ? count & ~7 : 0;
  const end = values + (quick << 2);
  if (width < 8) packNarrow(values, end, width, out);
  else if (width <= 25) packWide(values, end, width, out);
  const last = out + ((count + 7) >> 3) * width;
  if (quick < count) {
    if (count & 7) memory.fill(last - width, 0, width);
    packSlowly(end, count - quick, width, out + (quick >> 3) * width);
  }
  return last;
}

/** How many of the first values are the same. */
function repeats<T>(values: usize, count: u32): u32 {
  const first = sizeof<T>() === 1 ? v128.load8_splat(values) : v128.load32_splat(values);
  for (let at: u32 = 0; at < count * sizeof<T>(); at += 16) {
    const differences = i8x16.bitmask(i8x16.ne(v128.load(values + at), first));
    if (differences) return min(count, (at + ctz(differences)) / sizeof<T>());
  }
  return count;
}

const WIDENED = memory.data(4 * BLOCK + 64, 16);

/** Copies up to a block of bytes as u32, and returns their address. */
function widened(bytes: usize, count: u32): usize {
  for (let at: u32 = 0; at < count; at += 8) {
    const halves = v128.load8x8_u(bytes + at);
    v128.store(at << 2, i32x4.extend_low_i16x8_u(halves), WIDENED);
    v128.store(at << 2, i32x4.extend_high_i16x8_u(halves), WIDENED + 16);
  }
  return WIDENED;
}

function encodeRuns<T>(values: usize, count: u32, width: u32, out: usize): u32 {
  const start = out;
  while (count > 0) {
    let taken = inline.always(repeats<T>(values, count));
    if (taken >= 64 || taken === count) {
      out = writeVarint(out, taken << 1);
      store<u32>(out, u32(load<T>(values)));
      out += (width + 7) >> 3;
    } else {
      taken = min(count, BLOCK);
      store<u8>(out, (((taken + 7) >> 3) << 1) | 1);
      out = pack(sizeof<T>() === 1 ? widened(values, taken) : values, taken, width, out + 1);
    }
    values += taken * sizeof<T>();
    count -= taken;
  }
  return u32(out - start);
}

/** Encodes u32 values as runs, and returns the bytes written: at most `count * (width + 1) / 8 + 48`. */
export function encodeHybrid(values: usize, count: u32, width: u32, out: usize): u32 {
  return encodeRuns<u32>(values, count, width, out);
}

/** As `encodeHybrid`, for values of one byte. */
export function encodeLevels(levels: usize, count: u32, width: u32, out: usize): u32 {
  return encodeRuns<u8>(levels, count, width, out);
}

/** Encodes validity bytes as one-bit levels, and returns the bytes written: at most `count / 7 + 16`. */
export function encodeValidity(valid: usize, count: u32, out: usize): u32 {
  const start = out;
  if (valid === 0) {
    out = writeVarint(out, count << 1);
    store<u8>(out++, 1);
    return u32(out - start);
  }
  for (let done: u32 = 0; done < count; done += BLOCK) {
    const taken = min(count - done, BLOCK);
    const groups = (taken + 7) >> 3;
    store<u8>(out++, (groups << 1) | 1);
    for (let at: u32 = 0; at < taken; at += 16) {
      const bits = i8x16.bitmask(i8x16.shl(v128.load(valid + done + at), 7));
      store<u16>(out + (at >> 3), bits & ((1 << min<u32>(16, taken - at)) - 1));
    }
    out += groups;
  }
  return u32(out - start);
}
