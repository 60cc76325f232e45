// The quick way to sums over window frames, for values of similar sizes. Each is then a whole number of one unit, and
// is cut into two halves whose running totals are exact. A frame's totals are differences of those, and adding them
// as floats rounds once. So the results have the same bits as those of sliding-sums.ts.
import { at32, F32, F64, I32, I64, isValid, U32 } from "./shared";

/** The totals of both halves, and the count. */
const PREFIX_BYTES: u32 = 24;
/** Within these exponents no result is subnormal or infinite, so scaling it is exact. */
const MOST_EXPONENT: i32 = 800;

function powerOfTwo(exponent: i32): f64 {
  return reinterpret<f64>(i64(1023 + exponent) << 52);
}

function exponentOf(bits: u64): i32 {
  return i32(bits >> 52) - 1023;
}

function sumAs<T>(
  values: usize,
  valid: usize,
  starts: usize,
  ends: usize,
  count: u32,
  isMean: bool,
  prefixes: usize,
  out: usize,
): bool {
  const first = at32(starts, 0);
  const last = at32(ends, count - 1);
  let greatest: u64 = 0;
  // Less one, so that zeros are passed over.
  let least = u64.MAX_VALUE;
  for (let row = first; row < last; row++) {
    if (!inline.always(isValid(valid, row))) continue;
    const bits = reinterpret<u64>(abs(f64(load<T>(values + row * sizeof<T>()))));
    greatest = max(greatest, bits);
    least = min(least, bits - 1);
  }
  let longest: u32 = 0;
  for (let row: u32 = 0; row < count; row++) longest = max(longest, at32(ends, row) - at32(starts, row));
  const frameBits = i32(32 - clz(longest));
  const lowBits = min(52, 62 - frameBits);
  const top = greatest ? exponentOf(greatest) + 1 : 0;
  const unit = isFloat<T>() && greatest ? exponentOf(least + 1) - (sizeof<T>() === 4 ? 23 : 52) : 0;
  if (top > (isFloat<T>() ? MOST_EXPONENT : 53) || unit < -MOST_EXPONENT) return false;
  if (top - unit + frameBits > lowBits + 52) return false;

  const toHigh = powerOfTwo(-unit - lowBits);
  const half = powerOfTwo(lowBits);
  let high: i64 = 0;
  let low: i64 = 0;
  let rows: u32 = 0;
  for (let row = first, prefix = prefixes; ; row++, prefix += PREFIX_BYTES) {
    store<i64>(prefix, high);
    store<i64>(prefix, low, 8);
    store<u32>(prefix, rows, 16);
    if (row === last) break;
    if (!inline.always(isValid(valid, row))) continue;
    const scaled = f64(load<T>(values + row * sizeof<T>())) * toHigh;
    const whole = trunc(scaled);
    high += i64(whole);
    low += i64((scaled - whole) * half);
    rows++;
  }
  const scale = powerOfTwo(unit);
  for (let row: u32 = 0; row < count; row++) {
    const start = prefixes + (at32(starts, row) - first) * PREFIX_BYTES;
    const end = prefixes + (at32(ends, row) - first) * PREFIX_BYTES;
    low = load<i64>(end, 8) - load<i64>(start, 8);
    high = load<i64>(end) - load<i64>(start) + (low >> lowBits);
    const sum = f64(high) * half + f64(low & ((i64(1) << lowBits) - 1));
    store<f64>(out + (row << 3), (isMean ? sum / f64(load<u32>(end, 16) - load<u32>(start, 16)) : sum) * scale);
  }
  return true;
}

/**
 * Writes each frame's sum or mean as f64, or returns false if the values differ too much in size. `prefixes` has 24
 * bytes for each row from the first frame's start to the last one's end, both included.
 */
export function sumByPrefixes(
  values: usize,
  storage: u32,
  valid: usize,
  starts: usize,
  ends: usize,
  count: u32,
  isMean: bool,
  prefixes: usize,
  out: usize,
): bool {
  if (storage === F64) return sumAs<f64>(values, valid, starts, ends, count, isMean, prefixes, out);
  if (storage === F32) return sumAs<f32>(values, valid, starts, ends, count, isMean, prefixes, out);
  if (storage === I32) return sumAs<i32>(values, valid, starts, ends, count, isMean, prefixes, out);
  if (storage === U32) return sumAs<u32>(values, valid, starts, ends, count, isMean, prefixes, out);
  return storage === I64 && sumAs<i64>(values, valid, starts, ends, count, isMean, prefixes, out);
}
