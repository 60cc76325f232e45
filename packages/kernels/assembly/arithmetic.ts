import { F32, I32, I64, loadPair, U32, U64 } from "./shared";

function fillAs<T>(values: usize, valid: usize, count: u32, constant: usize, out: usize): void {
  const fill = v128.load_splat<T>(constant);
  for (let at: usize = 0; at < count * sizeof<T>(); at += 16, valid += 16 / sizeof<T>()) {
    const flags = i32x4.extend_low_i16x8_u(v128.load8x8_u(valid));
    const isMissing = i32x4.eq(sizeof<T>() === 4 ? flags : v128.shuffle<u32>(flags, flags, 0, 0, 1, 1), i32x4.splat(0));
    v128.store(out + at, v128.bitselect(fill, v128.load(values + at), isMissing));
  }
}

/** Copies values, with the one at `constant` in place of each that is missing. */
export function fillInvalid(values: usize, width: u32, valid: usize, count: u32, constant: usize, out: usize): void {
  if (width === 4) fillAs<u32>(values, valid, count, constant, out);
  else fillAs<u64>(values, valid, count, constant, out);
}

function clipAs<T>(values: usize, count: u32, bounds: usize, out: usize): void {
  const low = load<T>(bounds);
  const high = load<T>(bounds, sizeof<T>());
  for (let at: usize = 0; at < count * sizeof<T>(); at += sizeof<T>()) {
    const value = load<T>(values + at);
    store<T>(out + at, select<T>(low, select<T>(high, value, value > high), value < low));
  }
}

/** `bounds` holds the least and the greatest value allowed, stored like the values. */
export function clip(values: usize, storage: u32, count: u32, bounds: usize, out: usize): void {
  if (storage === I32) clipAs<i32>(values, count, bounds, out);
  else if (storage === U32) clipAs<u32>(values, count, bounds, out);
  else if (storage === F32) clipAs<f32>(values, count, bounds, out);
  else if (storage === I64) clipAs<i64>(values, count, bounds, out);
  else if (storage === U64) clipAs<u64>(values, count, bounds, out);
  else clipAs<f64>(values, count, bounds, out);
}

function rescalePairs<T>(values: usize, count: u32, offset: f64, divisor: f64, width: u32, out: usize): void {
  const offsets = f64x2.splat(offset);
  const divisors = f64x2.splat(divisor);
  for (let row: u32 = 0; row < count; row += 2) {
    const pair = f64x2.div(f64x2.sub(inline.always(loadPair<T>(values + row * sizeof<T>())), offsets), divisors);
    if (width === 4) v128.store64_lane(out + (row << 2), f32x4.demote_f64x2_zero(pair), 0);
    else v128.store(out + (row << 3), pair);
  }
}

function rescaleAs<T>(values: usize, count: u32, pivot: T, offset: f64, divisor: f64, width: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const value = load<T>(values + row * sizeof<T>());
    let centred = f64(value);
    if (isInteger<T>() && sizeof<T>() === 8)
      centred = value >= pivot ? f64(u64(value - pivot)) : -f64(u64(pivot - value));
    const result = (centred - offset) / divisor;
    if (width === 4) store<f32>(out + (row << 2), f32(result));
    else store<f64>(out + (row << 3), result);
  }
}

/**
 * `(value - pivot - offset) / divisor` as floats of `width` bytes. The pivot applies to 64-bit integers only,
 * and is subtracted before they are rounded to f64.
 */
export function rescale(
  values: usize,
  storage: u32,
  count: u32,
  pivot: i64,
  offset: f64,
  divisor: f64,
  width: u32,
  out: usize,
): void {
  if (storage === I32) rescalePairs<i32>(values, count, offset, divisor, width, out);
  else if (storage === U32) rescaleAs<u32>(values, count, 0, offset, divisor, width, out);
  else if (storage === F32) rescalePairs<f32>(values, count, offset, divisor, width, out);
  else if (storage === I64) rescaleAs<i64>(values, count, pivot, offset, divisor, width, out);
  else if (storage === U64) rescaleAs<u64>(values, count, u64(pivot), offset, divisor, width, out);
  else rescalePairs<f64>(values, count, offset, divisor, width, out);
}

/** A bit for each value of a vector that is beyond the extremes so far. */
function lanesBeyond<T>(values: usize, least: v128, greatest: v128): u32 {
  const lanes = v128.load(values);
  const beyond = v128.or(v128.lt<T>(lanes, least), v128.gt<T>(lanes, greatest));
  return sizeof<T>() === 4 ? i32x4.bitmask(beyond) : i64x2.bitmask(beyond);
}

/** The same for 64 bytes of values. */
function rowsBeyond<T>(values: usize, least: T, greatest: T): u32 {
  // Unsigned lanes of 8 bytes cannot be compared.
  if (sizeof<T>() === 8 && !isFloat<T>() && !isSigned<T>()) return 0xff;
  const low = v128.splat<T>(least);
  const high = v128.splat<T>(greatest);
  const lanes: u32 = 16 / sizeof<T>();
  let rows = inline.always(lanesBeyond<T>(values, low, high));
  rows |= inline.always(lanesBeyond<T>(values + 16, low, high)) << lanes;
  rows |= inline.always(lanesBeyond<T>(values + 32, low, high)) << (2 * lanes);
  return rows | (inline.always(lanesBeyond<T>(values + 48, low, high)) << (3 * lanes));
}

/** A valid value beyond the extremes soon becomes rare, so most blocks of rows need no branch for each. */
function extremesAs<T>(values: usize, valid: usize, count: u32, low: T, high: T, out: usize): bool {
  const blockRows: u32 = 64 / sizeof<T>();
  let least = high;
  let greatest = low;
  for (let start: u32 = 0; start < count; start += blockRows) {
    let rows = inline.always(rowsBeyond<T>(values + start * sizeof<T>(), least, greatest));
    if (valid) rows &= i8x16.bitmask(i8x16.shl(v128.load(valid + start), 7));
    for (rows &= (1 << min(blockRows, count - start)) - 1; rows; rows &= rows - 1) {
      const value = load<T>(values + (start + ctz(rows)) * sizeof<T>());
      if (value < least) least = value;
      if (value > greatest) greatest = value;
    }
  }
  store<T>(out, least);
  store<T>(out, greatest, sizeof<T>());
  return least <= greatest;
}

/** Writes the least and the greatest valid value, NaN aside. False if there is none. */
export function extremes(values: usize, storage: u32, valid: usize, count: u32, out: usize): bool {
  if (storage === I32) return extremesAs<i32>(values, valid, count, i32.MIN_VALUE, i32.MAX_VALUE, out);
  if (storage === U32) return extremesAs<u32>(values, valid, count, 0, u32.MAX_VALUE, out);
  if (storage === F32) return extremesAs<f32>(values, valid, count, -Infinity, Infinity, out);
  if (storage === I64) return extremesAs<i64>(values, valid, count, i64.MIN_VALUE, i64.MAX_VALUE, out);
  if (storage === U64) return extremesAs<u64>(values, valid, count, 0, u64.MAX_VALUE, out);
  return extremesAs<f64>(values, valid, count, -Infinity, Infinity, out);
}

/** Turns -0 into 0, so that equal floats have equal bits. */
export function unsignZeros(values: usize, width: u32, count: u32, out: usize): void {
  const zero = i32x4.splat(0);
  for (let at: usize = 0; at < count * width; at += 16) {
    const lanes = v128.load(values + at);
    v128.store(out + at, v128.andnot(lanes, width === 4 ? f32x4.eq(lanes, zero) : f64x2.eq(lanes, zero)));
  }
}

/** Widens 32-bit integers to 64 bits. */
export function widen(values: usize, storage: u32, count: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row += 2) {
    const source = values + (row << 2);
    v128.store(out + (row << 3), storage === I32 ? v128.load32x2_s(source) : v128.load32x2_u(source));
  }
}
