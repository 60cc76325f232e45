// Parses the plain spellings of values in cells (see ./delimited.ts), and leaves the rest to the caller.
import { highProduct, loadPrefix, powerOfFive } from "./shared";
import { parseTime } from "./shared-cell-times";
import { digitAt, EMPTY, LOOSE, MINUS, ODD, PARSED, PLUS } from "./shared-cells";

const SIGNED: u32 = 0;
const UNSIGNED: u32 = 1;
const FLOAT: u32 = 2;
const UTC_TIME: u32 = 4;
const TRUTH: u32 = 5;

const POWERS_OF_TEN = memory.data<f64>([
  1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
  1e21, 1e22,
]);

function parseInteger(at: usize, end: usize, isSigned: bool, point: u32, out: usize): u32 {
  const isNegative = u32(load<u8>(at)) === MINUS;
  at += usize(isNegative);
  const first = at;
  let value: u64 = 0;
  for (; at < end && digitAt(at) <= 9; at++) value = value * 10 + digitAt(at);
  const digits = at - first;
  if (digits === 0 || digits > 20 || (isNegative && !isSigned)) return ODD;
  // Of the numbers with 20 digits, those that fit start with 1, and those that wrapped round have a clear top bit.
  if (digits === 20 && (isSigned || digitAt(first) !== 1 || i64(value) >= 0)) return ODD;
  if (isSigned && i64(value) < 0) return ODD;
  store<u64>(out, isNegative ? 0 - value : value);
  if (at === end) return digits > 1 && digitAt(first) === 0 ? LOOSE : PARSED;
  if (u32(load<u8>(at)) !== point) return ODD;
  for (at++; at < end; at++) if (digitAt(at) !== 0) return ODD;
  return LOOSE;
}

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
  return f64(product) === f64(product + 4) ? f64(product) * reinterpret<f64>(u64(1023 + power) << 52) : NaN;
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

function parseDecimal(at: usize, end: usize, point: u32, out: usize): u32 {
  const isNegative = u32(load<u8>(at)) === MINUS;
  at += usize(isNegative);
  const first = at;
  let digits: u64 = 0;
  for (; at < end && digitAt(at) <= 9; at++) digits = digits * 10 + digitAt(at);
  let significant = i32(at - first);
  if (significant === 0 || (significant > 1 && digitAt(first) === 0)) return ODD;
  // It may be an id that a float would round.
  if (digits >> 53 !== 0) return ODD;
  let exponent = 0;
  if (at + 1 < end && u32(load<u8>(at)) === point && digitAt(at + 1) <= 9) {
    for (at++; at < end && digitAt(at) <= 9 && significant <= 19; at++) {
      significant = digits === 0 ? 1 : significant + 1;
      digits = digits * 10 + digitAt(at);
      exponent--;
    }
  }
  if (significant > 19 || (at < end && (load<u8>(at) | 32) !== 101)) return ODD;
  // With no point and no sign, as in 12e4, it may be a hex key.
  const written = at < end ? exponentAt(at + 1, end, exponent === 0) : 0;
  exponent += written;
  if (written === NO_EXPONENT || abs(exponent) >= -LEAST_POWER) return ODD;
  let value = f64(digits);
  if (abs(exponent) <= 22 && digits >> 53 === 0) {
    const power = load<f64>(POWERS_OF_TEN + (abs(exponent) << 3));
    value = exponent < 0 ? value / power : value * power;
  } else if (digits !== 0) value = nearestFloat(digits, exponent);
  store<f64>(out, isNegative ? -value : value);
  return Number.isNaN(value) ? ODD : PARSED;
}

// As little-endian words.
const TRUE: u64 = 0x65757274;
const FALSE: u64 = 0x65736c6166;
const YES: u64 = 0x736579;
const NO: u64 = 0x6f6e;
const LOWER_CASE: u64 = 0x2020202020;

/** Takes `true` and `false` and, unless it `isStrict`, `yes`, `no`, their first letters, 1 and 0, in any case. */
function parseTruth(at: usize, size: u32, isStrict: bool, out: usize): u32 {
  if (size > 5) return ODD;
  const given = inline.always(loadPrefix(at, size));
  const word = isStrict ? given : given | (LOWER_CASE >> (8 * (5 - size)));
  // Which of the two it is, no branch could foresee.
  let isTrue = u32(word === TRUE) & u32(size === 4);
  let isFalse = u32(word === FALSE);
  if (!isStrict) {
    if (size === 1 && digitAt(at) <= 1) {
      store<u64>(out, digitAt(at));
      return LOOSE;
    }
    isTrue |= u32(word === YES) | u32(word === (TRUE & 255)) | u32(word === (YES & 255));
    isFalse |= u32(word === NO) | u32(word === (FALSE & 255)) | u32(word === (NO & 255));
  }
  store<u64>(out, isTrue);
  return isTrue | isFalse ? PARSED : ODD;
}

/**
 * Writes 8 bytes and a status for every cell, and returns how many are odd or loose. For numbers, `detail` is the decimal
 * mark, and for truth values 1 if they are strict. Any other `kind` is a time in some `style`, and `detail` its ticks in
 * a second: 0 for a date.
 */
export function parseCells(
  text: usize,
  cells: usize,
  count: u32,
  kind: u32,
  detail: u32,
  style: u32,
  values: usize,
  statuses: usize,
): u32 {
  let left: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const at = text + load<u32>(cells + (row << 3));
    const size = load<i32>(cells + (row << 3), 4);
    const out = values + (row << 3);
    let status = EMPTY;
    if (size <= 0) status = size < 0 ? ODD : EMPTY;
    else if (kind <= UNSIGNED) status = inline.always(parseInteger(at, at + size, kind === SIGNED, detail, out));
    else if (kind === FLOAT) status = inline.always(parseDecimal(at, at + size, detail, out));
    else if (kind === TRUTH) status = inline.always(parseTruth(at, size, detail !== 0, out));
    else status = parseTime(at, at + size, detail, kind === UTC_TIME, style, out);
    store<u8>(statuses + row, status);
    left += status >> 1;
  }
  return left;
}
