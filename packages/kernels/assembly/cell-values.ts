// Parses the plain spellings of values in cells (see ./delimited.ts), and leaves the rest to the caller.

// `parseColumn` in the formats package uses the same numbers.
const EMPTY: u32 = 0;
const PARSED: u32 = 1;
/** Not parsed. */
const ODD: u32 = 2;
/** Parsed, but no ground for guessing the type: "007", or "3.0" as an integer. */
const LOOSE: u32 = 3;

const SIGNED: u32 = 0;
const UNSIGNED: u32 = 1;
const FLOAT: u32 = 2;
const UTC_TIME: u32 = 4;

const MINUS: u32 = 45;
const PLUS: u32 = 43;
const POWERS_OF_TEN = memory.data<f64>([
  1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
  1e21, 1e22,
]);

/** Above 9 for any other byte. */
function digitAt(at: usize): u32 {
  return u32(load<u8>(at)) - 48;
}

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

/** `digits / 10^places`, correctly rounded, for more digits than a float holds: long division by 5^places. */
function divideExactly(digits: u64, places: i32): f64 {
  let divisor: u64 = 1;
  for (let done = 0; done < places; done++) divisor *= 5;
  let quotient = digits / divisor;
  let remainder = digits % divisor;
  let shifted = 0;
  // With 55 bits or more and a sticky last one, the conversion below is the only rounding.
  while (clz(quotient) > 9) {
    const step = min(clz(quotient), clz(divisor));
    remainder <<= step;
    quotient = (quotient << step) | (remainder / divisor);
    remainder %= divisor;
    shifted += i32(step);
  }
  return f64(quotient | u64(remainder !== 0)) * reinterpret<f64>(u64(1023 - shifted - places) << 52);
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
  if (at < end && u32(load<u8>(at)) === point) {
    for (at++; at < end && digitAt(at) <= 9 && significant <= 19; at++) {
      significant = digits === 0 ? 1 : significant + 1;
      digits = digits * 10 + digitAt(at);
      exponent--;
    }
  } else if (at < end) return ODD;
  if (significant > 19) return ODD;
  if (at < end) {
    const sign: u32 = load<u8>(at + 1);
    if ((load<u8>(at) | 32) !== 101 || (sign !== MINUS && sign !== PLUS) || end - at !== 4) return ODD;
    if (digitAt(at + 2) > 9 || digitAt(at + 3) > 9) return ODD;
    exponent += i32(digitAt(at + 2) * 10 + digitAt(at + 3)) * (sign === MINUS ? -1 : 1);
  }
  if (abs(exponent) > 22) return ODD;
  const power = load<f64>(POWERS_OF_TEN + (abs(exponent) << 3));
  let value = exponent < 0 ? f64(digits) / power : f64(digits) * power;
  if (digits >> 53 !== 0) {
    if (exponent >= 0) return ODD;
    value = divideExactly(digits, -exponent);
  }
  store<f64>(out, isNegative ? -value : value);
  return PARSED;
}

/** Out of any field's range unless both bytes are digits. */
function twoDigits(at: usize): u32 {
  return digitAt(at) > 9 || digitAt(at + 1) > 9 ? 1000000 : digitAt(at) * 10 + digitAt(at + 1);
}

/** How far ahead of UTC `Z`, `+01`, `+0130` or `+01:30` is. Any other text gives a day or more. */
function zoneSeconds(at: usize, size: u32): i64 {
  const sign = u32(load<u8>(at));
  if (size === 1 && sign === 90) return 0;
  const hasMinutes = size === 5 || (size === 6 && load<u8>(at + 3) === 58);
  const minutes = hasMinutes ? twoDigits(at + size - 2) : 0;
  if ((sign !== PLUS && sign !== MINUS) || (size !== 3 && !hasMinutes) || minutes > 59) return 86400;
  return (sign === MINUS ? -60 : 60) * (60 * i64(twoDigits(at + 1)) + minutes);
}

function parseIsoTime(at: usize, size: u32, ticksPerSecond: i64, isUtc: bool, out: usize): u32 {
  if (size < 10 || load<u8>(at + 4) !== 45 || load<u8>(at + 7) !== 45) return ODD;
  const year = twoDigits(at) * 100 + twoDigits(at + 2);
  const month = twoDigits(at + 5);
  const day = twoDigits(at + 8);
  // Leap days, and years that nanoseconds cannot hold, are rare enough to leave.
  const lastDay: u32 = month === 2 ? 28 : 30 + ((month ^ (month >> 3)) & 1);
  if (year < 1700 || year > 2200 || month - 1 > 11 || day - 1 >= lastDay) return ODD;
  const years = year - u32(month <= 2);
  const dayOfYear = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
  const days = i64(years * 365 + years / 4 - years / 100 + years / 400 + dayOfYear) - 719468;
  if (size === 10) {
    store<i64>(out, ticksPerSecond === 0 ? days : days * 86400 * ticksPerSecond);
    return isUtc ? LOOSE : PARSED;
  }
  const between = load<u8>(at + 10);
  if (ticksPerSecond === 0 || size < 19 || (between !== 32 && between !== 84)) return ODD;
  const hour = twoDigits(at + 11);
  const minute = twoDigits(at + 14);
  const second = twoDigits(at + 17);
  if (hour > 23 || minute > 59 || second > 59 || load<u8>(at + 13) !== 58 || load<u8>(at + 16) !== 58) return ODD;
  let ticks = (days * 86400 + hour * 3600 + minute * 60 + second) * ticksPerSecond;
  const end = at + size;
  at += 19;
  if (at + 1 < end && load<u8>(at) === 46 && digitAt(at + 1) <= 9) {
    for (let worth = u32(ticksPerSecond) / 10; ++at < end && digitAt(at) <= 9; worth /= 10) {
      if (worth === 0 && digitAt(at) !== 0) return ODD;
      ticks += worth * digitAt(at);
    }
  }
  const hasZone = at < end;
  const offset = hasZone ? zoneSeconds(at, u32(end - at)) : 0;
  if (abs(offset) >= 86400) return ODD;
  store<i64>(out, ticks - offset * ticksPerSecond);
  return hasZone === isUtc ? PARSED : LOOSE;
}

/**
 * Writes 8 bytes and a status for every cell, and returns how many are odd or loose. For numbers, `detail` is the decimal
 * mark. Any other `kind` is an ISO 8601 time, and `detail` its ticks in a second: 0 for a date.
 */
export function parseCells(
  text: usize,
  cells: usize,
  count: u32,
  kind: u32,
  detail: u32,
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
    else status = parseIsoTime(at, size, detail, kind === UTC_TIME, out);
    store<u8>(statuses + row, status);
    left += status >> 1;
  }
  return left;
}
