// Casts between integers, floats and decimals. A decimal is a big-endian two's complement count of its last digit's unit.
// `faults` receives the rows that the caller must settle, and their number is returned.
import { at32, compareBytes, highProduct, isValid } from "./shared";

/** Stands for a value that has no quick int64. No bounds that `scaleIntegers` is given include it. */
const UNFIT: i64 = i64.MIN_VALUE;
const EXACT_DOUBLES: f64 = 9007199254740992;
/** No two decimals of 15 digits round to one float. */
const DISTINCT_DECIMALS: f64 = 1e15;
/** The greatest power of ten that a float holds. */
const EXACT_POWERS: f64 = 1e22;

/** Writes `value / divisor * factor` in `width` bytes. A value outside `low` to `high`, or with a remainder, is a fault. */
export function scaleIntegers(
  values: usize,
  count: u32,
  factor: i64,
  divisor: i64,
  low: i64,
  high: i64,
  width: u32,
  out: usize,
  faults: usize,
): u32 {
  let faulty: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const value = load<i64>(values + (row << 3));
    const quotient = divisor === 1 ? value : value / divisor;
    let result = quotient * factor;
    if (value < low || value > high || quotient * divisor !== value) {
      store<u32>(faults + (faulty++ << 2), row);
      result = 0;
    }
    if (width === 8) store<i64>(out + (row << 3), result);
    else store<i32>(out + (row << 2), i32(result));
  }
  return faulty;
}

/** Each float times a power of ten, if the decimal that it is written as then comes to a whole number. */
export function unitsOfDoubles(values: usize, count: u32, power: f64, out: usize): void {
  const most = power === 1 ? EXACT_DOUBLES : power <= EXACT_POWERS ? DISTINCT_DECIMALS : 0;
  for (let at: usize = 0; at < count << 3; at += 8) {
    const value = load<f64>(values + at);
    const units = nearest(value * power);
    store<i64>(out + at, abs(units) < most && units / power === value ? i64(units) : UNFIT);
  }
}

/** The last 8 bytes before `end`. If there are fewer from `start`, their sign is extended. */
function lastWord(start: usize, end: usize): i64 {
  const length = min<u32>(u32(end - start), 8);
  return bswap<i64>(load<i64>(end - length)) >> i64(64 - 8 * length);
}

/** Whether the bytes only repeat the sign of the word that follows them. */
function isSignOf(word: i64, start: usize, end: usize): bool {
  for (; start < end; end -= 8) {
    if (inline.always(lastWord(start, end)) !== word >> 63) return false;
    if (end - start <= 8) break;
  }
  return true;
}

export function unitsOfDecimals(offsets: usize, bytes: usize, count: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const start = bytes + at32(offsets, row);
    const end = bytes + at32(offsets, row + 1);
    const units = inline.always(lastWord(start, end));
    store<i64>(out + (row << 3), inline.always(isSignOf(units, start, end - 8)) ? units : UNFIT);
  }
}

/**
 * The float nearest to a 128-bit number times `reciprocal / 2^shift`, or NaN if that is too close to call. Both factors
 * are cut to 64 bits, which leaves their product less than 3 short in its last place.
 */
function nearestProduct(high: u64, low: u64, reciprocal: u64, shift: u32): f64 {
  const zeros = high ? clz(high) : 64 + clz(low);
  const top = high ? (high << zeros) | ((low >> 1) >> (63 - zeros)) : low << (zeros - 64);
  const product = inline.always(highProduct(top, reciprocal));
  return f64(product) === f64(product + 3) ? f64(product) * reinterpret<f64>((1023 + 128 - zeros - shift) << 52) : NaN;
}

/** Divides each by `power`, with one rounding. `reciprocal` is `2^shift / power`, rounded down, and has its top bit set. */
export function decimalsToDoubles(
  offsets: usize,
  bytes: usize,
  count: u32,
  power: f64,
  reciprocal: u64,
  shift: u32,
  out: usize,
  faults: usize,
): u32 {
  let faulty: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const start = bytes + at32(offsets, row);
    const end = bytes + at32(offsets, row + 1);
    const low = inline.always(lastWord(start, end));
    const high = end - start > 8 ? inline.always(lastWord(start, end - 8)) : low >> 63;
    let value = f64(low) / power;
    if (high !== low >> 63 || abs(f64(low)) >= EXACT_DOUBLES || power > EXACT_POWERS) {
      const sign = high >> 63;
      const carry = i64(sign !== 0 && low === 0);
      const size = inline.always(nearestProduct((high ^ sign) + carry, (low ^ sign) - sign, reciprocal, shift));
      value = sign ? -size : size;
    }
    store<f64>(out + (row << 3), value);
    if (Number.isNaN(value) || !inline.always(isSignOf(high, start, end - 16)))
      store<u32>(faults + (faulty++ << 2), row);
  }
  return faulty;
}

/** Overwrites each decimal that is past the bound: above it if `side` is 1, and below it if -1. */
export function clipDecimals(offsets: usize, bytes: usize, valid: usize, count: u32, bound: usize, side: i32): void {
  for (let row: u32 = 0; row < count; row++) {
    if (!inline.always(isValid(valid, row))) continue;
    const start = bytes + at32(offsets, row);
    const width = at32(offsets, row + 1) - at32(offsets, row);
    const order =
      i32(load<i8>(start)) - i32(load<i8>(bound)) || inline.always(compareBytes(start, width, bound, width));
    if (order * side > 0) memory.copy(start, bound, width);
  }
}
