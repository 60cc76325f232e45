// Putting numbers into ordered bins: by their bits, to narrow a search, or by given boundaries.
import { F32, I32, I64, U32, U64 } from "./shared";

/** A number's float64 bits as an integer of the same order. Magnitudes up to `floor`, also in bits, all give 0. */
function rungOf(value: f64, floor: i64): i64 {
  const bits = reinterpret<i64>(value);
  const sign = bits >> 63;
  return (max<i64>(0, (bits & i64.MAX_VALUE) - floor) ^ sign) - sign;
}

function spreadAs<T>(values: usize, count: u32, low: f64, high: f64, bits: u32, out: usize): void {
  // Without a floor, most bins between a negative and a positive number would be for magnitudes near 0.
  const floor = max<i64>(0, reinterpret<i64>(max(abs(low), abs(high))) - (i64(24) << 52));
  const least = rungOf(low, floor);
  const greatest = rungOf(high, floor);
  const shift = u64(max<i64>(0, 64 - clz(greatest - least) - bits));
  for (const end = out + (count << 2); out < end; out += 4, values += sizeof<T>()) {
    const rung = min(max(inline.always(rungOf(f64(load<T>(values)), floor)), least), greatest);
    store<u32>(out, u32(u64(rung - least) >> shift));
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

/** Four searches go side by side, since each step of one waits for its last. */
function searchAs<T>(values: usize, count: u32, boundaries: usize, length: u32, out: usize): void {
  for (const end = out + (count << 2); out < end; out += 16, values += 4 * sizeof<T>()) {
    const a = f64(load<T>(values));
    const b = f64(load<T>(values, sizeof<T>()));
    const c = f64(load<T>(values, 2 * sizeof<T>()));
    const d = f64(load<T>(values, 3 * sizeof<T>()));
    let atA = boundaries;
    let atB = boundaries;
    let atC = boundaries;
    let atD = boundaries;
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
  if (storage === I32) searchAs<i32>(values, count, boundaries, length, out);
  else if (storage === U32) searchAs<u32>(values, count, boundaries, length, out);
  else if (storage === F32) searchAs<f32>(values, count, boundaries, length, out);
  else if (storage === I64) searchAs<i64>(values, count, boundaries, length, out);
  else if (storage === U64) searchAs<u64>(values, count, boundaries, length, out);
  else searchAs<f64>(values, count, boundaries, length, out);
}
