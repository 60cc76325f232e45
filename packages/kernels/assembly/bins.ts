// Putting numbers into ordered bins: by their bits, to narrow a search, or by given boundaries.
import { F32, I32, I64, U32, U64 } from "./shared";

/** Two values as f64. */
function loadPair<T>(values: usize): v128 {
  if (isFloat<T>()) return sizeof<T>() === 8 ? v128.load(values) : f64x2.promote_low_f32x4(v128.load64_zero(values));
  return f64x2(f64(load<T>(values)), f64(load<T>(values, sizeof<T>())));
}

/** The bits of two f64 as integers of the same order. Magnitudes up to `floor` all give 0. */
function rungsOf(pair: v128, floor: v128): v128 {
  const signs = f64x2.lt(pair, i64x2.splat(0));
  return i64x2.sub(v128.xor(i64x2.sub(f64x2.pmax(floor, f64x2.abs(pair)), floor), signs), signs);
}

function highRungsOf(first: v128, second: v128, floor: v128): v128 {
  const words = v128.shuffle<u32>(first, second, 1, 3, 5, 7);
  const signs = i32x4.shr_s(words, 31);
  const magnitudes = i32x4.sub(i32x4.max_s(i32x4.shr_u(i32x4.shl(words, 1), 1), floor), floor);
  return i32x4.sub(v128.xor(magnitudes, signs), signs);
}

/** Bins that the high 32 bits of an f64 decide are found four at a time. */
function spreadHighWords<T>(values: usize, count: u32, low: f64, floor: i32, bits: u32, shift: i32, out: usize): void {
  const floors = i32x4.splat(floor);
  const least = highRungsOf(f64x2.splat(low), f64x2.splat(low), floors);
  const greatest = i32x4.add(least, i32x4.splat((1 << (bits + shift)) - 1));
  for (const end = out + (count << 2); out < end; out += 16, values += 4 * sizeof<T>()) {
    const first = inline.always(loadPair<T>(values));
    const rungs = inline.always(highRungsOf(first, inline.always(loadPair<T>(values + 2 * sizeof<T>())), floors));
    v128.store(out, i32x4.shr_u(i32x4.sub(i32x4.max_s(i32x4.min_s(rungs, greatest), least), least), shift));
  }
}

function spreadAs<T>(values: usize, count: u32, low: f64, high: f64, bits: u32, out: usize): void {
  // Without a floor, most bins between a negative and a positive number would be for magnitudes near 0.
  const floor = i64x2.splat(max<i64>(0, reinterpret<i64>(max(abs(low), abs(high))) - (i64(24) << 52)));
  const lows = f64x2.splat(low);
  const highs = f64x2.splat(high);
  const least = rungsOf(lows, floor);
  const shift = max<i32>(0, 64 - i32(clz(i64x2.extract_lane(i64x2.sub(rungsOf(highs, floor), least), 0))) - bits);
  if (shift >= 32) {
    spreadHighWords<T>(values, count, low, i32x4.extract_lane(floor, 1), bits, shift - 32, out);
    return;
  }
  for (const end = out + (count << 2); out < end; out += 8, values += 2 * sizeof<T>()) {
    const clamped = f64x2.pmax(f64x2.pmin(highs, inline.always(loadPair<T>(values))), lows);
    const bins = i64x2.shr_u(i64x2.sub(inline.always(rungsOf(clamped, floor)), least), shift);
    v128.store64_lane(out, v128.shuffle<u32>(bins, bins, 0, 2, 0, 2), 0);
  }
}

/**
 * Writes a bin below `2^bits` for each value, never a lower one for a greater value. The bins divide `low` to `high`
 * about evenly on a logarithmic scale, and the first and last also take what lies beyond.
 */
export function spreadOverBins(
  values: usize,
  storage: u32,
  count: u32,
  low: f64,
  high: f64,
  bits: u32,
  out: usize,
): void {
  if (storage === I32) spreadAs<i32>(values, count, low, high, bits, out);
  else if (storage === U32) spreadAs<u32>(values, count, low, high, bits, out);
  else if (storage === F32) spreadAs<f32>(values, count, low, high, bits, out);
  else if (storage === I64) spreadAs<i64>(values, count, low, high, bits, out);
  else if (storage === U64) spreadAs<u64>(values, count, low, high, bits, out);
  else spreadAs<f64>(values, count, low, high, bits, out);
}

/** Moves on by `step` bytes if the boundary there is at or below the value. It does not branch. */
function advance(at: usize, step: usize, value: f64): usize {
  return at + (step & -usize(load<f64>(at + step) <= value));
}

function passed(at: usize, value: f64, boundaries: usize): u32 {
  return u32((at - boundaries) >> 3) + u32(load<f64>(at) <= value);
}

const MOST_INDEX_BITS: u32 = 12;
/** For each bin, the address of the boundary at which a search for its values starts. */
const STARTS = memory.data(4 << MOST_INDEX_BITS, 16);
const BOUNDARY_BINS = memory.data(16, 16);

/** Fills `STARTS`, and returns how many boundaries a search must look at. */
function indexBoundaries(boundaries: usize, length: u32, low: f64, high: f64, bits: u32): u32 {
  const end = STARTS + (4 << bits);
  memory.fill(STARTS, 0, 4 << bits);
  let most: u32 = 0;
  for (let at: u32 = 0; at < length; at++) {
    spreadAs<f64>(boundaries + (at << 3), 1, low, high, bits, BOUNDARY_BINS);
    const cell = STARTS + (load<u32>(BOUNDARY_BINS) << 2);
    store<u32>(cell, load<u32>(cell) + 1);
    most = max(most, load<u32>(cell));
  }
  for (let cell = STARTS, before: u32 = 0; cell < end; cell += 4) {
    const within = load<u32>(cell);
    store<usize>(cell, boundaries + (min(before, length - most) << 3));
    before += within;
  }
  return most;
}

/** `out` comes with each value's bin. Four searches go side by side, since each step of one waits for its last. */
function searchAs<T>(values: usize, count: u32, boundaries: usize, length: u32, out: usize): void {
  for (const end = out + (count << 2); out < end; out += 16, values += 4 * sizeof<T>()) {
    const a = f64(load<T>(values));
    const b = f64(load<T>(values, sizeof<T>()));
    const c = f64(load<T>(values, 2 * sizeof<T>()));
    const d = f64(load<T>(values, 3 * sizeof<T>()));
    let atA = load<usize>(load<u32>(out) << 2, STARTS);
    let atB = load<usize>(load<u32>(out, 4) << 2, STARTS);
    let atC = load<usize>(load<u32>(out, 8) << 2, STARTS);
    let atD = load<usize>(load<u32>(out, 12) << 2, STARTS);
    for (let left = length; left > 1; left -= left >> 1) {
      const step: usize = (left >> 1) << 3;
      atA = inline.always(advance(atA, step, a));
      atB = inline.always(advance(atB, step, b));
      atC = inline.always(advance(atC, step, c));
      atD = inline.always(advance(atD, step, d));
    }
    store<u32>(out, inline.always(passed(atA, a, boundaries)));
    store<u32>(out, inline.always(passed(atB, b, boundaries)), 4);
    store<u32>(out, inline.always(passed(atC, c, boundaries)), 8);
    store<u32>(out, inline.always(passed(atD, d, boundaries)), 12);
  }
}

/** Writes how many of one or more ascending f64 boundaries are at or below each value, which is rounded to f64. */
export function countBoundaries(
  values: usize,
  storage: u32,
  count: u32,
  boundaries: usize,
  length: u32,
  out: usize,
): void {
  // Bins narrow each search to a few boundaries, if there are enough values to repay indexing them.
  const padded = (count + 3) & ~3;
  if (length >= 16 && count >= 16 * length) {
    const low = load<f64>(boundaries);
    const high = load<f64>(boundaries + ((length - 1) << 3));
    const bits = min(MOST_INDEX_BITS, 36 - clz(length));
    spreadOverBins(values, storage, padded, low, high, bits, out);
    length = indexBoundaries(boundaries, length, low, high, bits);
  } else {
    memory.fill(out, 0, padded << 2);
    store<usize>(STARTS, boundaries);
  }
  if (storage === I32) searchAs<i32>(values, count, boundaries, length, out);
  else if (storage === U32) searchAs<u32>(values, count, boundaries, length, out);
  else if (storage === F32) searchAs<f32>(values, count, boundaries, length, out);
  else if (storage === I64) searchAs<i64>(values, count, boundaries, length, out);
  else if (storage === U64) searchAs<u64>(values, count, boundaries, length, out);
  else searchAs<f64>(values, count, boundaries, length, out);
}
