// strftime and strptime. A format is a list of 16-bit codes: a byte that stands for itself, or `SPECIFIER` plus the
// letter after the percent sign. See ops/src/expressions/time-formats.ts.
import { at32, isValid } from "./shared";
import {
  dayOfYear,
  daysIn,
  firstDayOf,
  floorDivide,
  floorModulo,
  MICROS_PER_DAY,
  monthOf,
  thursdayOf,
  weekdayOf,
  yearOf,
} from "./shared-calendar";
import { bytesOf, endRow } from "./shared-text";

const SPECIFIER: u32 = 256;
const UNPADDED: u32 = 512;

// The months, the days of the week from Monday, and the halves of the day, each in nine places.
const NAMES =
  "January  February March    April    May      June     July     August   SeptemberOctober  November December Monday   Tuesday  WednesdayThursday Friday   Saturday Sunday   AM       PM       UTC      ";
const FIRST_WEEKDAY: u32 = 12;
const FIRST_HALF: u32 = 19;
const UTC: u32 = 21;
const SPACE: u32 = 32;
const PLUS: u32 = 43;
const MINUS: u32 = 45;
const POINT: u32 = 46;
const ZERO: u32 = 48;
const COLON: u32 = 58;

// Of the years 0 to 9999.
const FIRST_DAY: i64 = -719_528;
const LAST_DAY: i64 = 2_932_896;

// The letters of specifiers, and of their capitals.
const A: u32 = 97;
const B: u32 = 98;
const D: u32 = 100;
const F: u32 = 102;
const G: u32 = 103;
const H: u32 = 104;
const I: u32 = 105;
const J: u32 = 106;
const M: u32 = 109;
const N: u32 = 110;
const P: u32 = 112;
const S: u32 = 115;
const U: u32 = 117;
const V: u32 = 118;
const W: u32 = 119;
const Y: u32 = 121;
const Z: u32 = 122;
const CAPITAL: u32 = 32;

/** A space, from the end of the name on. */
function letterOf(name: u32, at: u32, most: u32): u32 {
  return at < most ? load<u16>(changetype<usize>(NAMES) + ((9 * name + at) << 1)) : SPACE;
}

function writeName(out: usize, name: u32, most: u32): usize {
  for (let at: u32 = 0; letterOf(name, at, most) !== SPACE; at++) store<u8>(out++, letterOf(name, at, most));
  return out;
}

function writeNumber(out: usize, value: i64, width: u32): usize {
  if (width === 2 && u64(value) < 100) {
    const tens = u32(value) / 10;
    store<u16>(out, ZERO + tens + ((ZERO + u32(value) - 10 * tens) << 8));
    return out + 2;
  }
  if (value < 0) store<u8>(out++, MINUS);
  let rest = u32(abs(value));
  let digits: u32 = 1;
  for (let above = rest / 10; above > 0; above /= 10) digits++;
  if (value >= 0) digits = max(digits, width);
  for (let at = digits; at > 0; rest /= 10) store<u8>(out + --at, ZERO + (rest % 10));
  return out + digits;
}

function writeField(out: usize, code: u32, days: i64, months: i64, micros: i64): usize {
  const letter = code & 255;
  const month = u32(floorModulo(months, 12));
  const two: u32 = code & UNPADDED ? 1 : 2;
  const hour = micros / 3_600_000_000;
  if (letter === Y - CAPITAL) return writeNumber(out, floorDivide(months, 12), 4);
  if (letter === M) return writeNumber(out, month + 1, two);
  if (letter === D) return writeNumber(out, days - firstDayOf(months) + 1, two);
  if (letter === H - CAPITAL) return writeNumber(out, hour, two);
  if (letter === M - CAPITAL) return writeNumber(out, (micros / 60_000_000) % 60, two);
  if (letter === S - CAPITAL) return writeNumber(out, (micros / 1_000_000) % 60, two);
  if (letter === I - CAPITAL) return writeNumber(out, ((hour + 11) % 12) + 1, two);
  if (letter === Y) return writeNumber(out, abs(floorDivide(months, 12)) % 100, two);
  if (letter === F) return writeNumber(out, micros % 1_000_000, 6);
  if (letter === G) return writeNumber(out, (micros / 1000) % 1000, 3);
  if (letter === N) return writeNumber(out, 1000 * (micros % 1_000_000), 9);
  if (letter === J) return writeNumber(out, dayOfYear(days) + 1, 2 * two - 1);
  if (letter === P) return writeName(out, FIRST_HALF + u32(hour >= 12), 2);
  if ((letter | CAPITAL) === B) return writeName(out, month, letter === B ? 3 : 9);
  const weekday = weekdayOf(days);
  if ((letter | CAPITAL) === A) return writeName(out, FIRST_WEEKDAY + u32(weekday), letter === A ? 3 : 9);
  if (letter === W) return writeNumber(out, (weekday + 1) % 7, 1);
  if (letter === U) return writeNumber(out, weekday + 1, 1);
  if (letter === U - CAPITAL) return writeNumber(out, (dayOfYear(days) + 7 - ((weekday + 1) % 7)) / 7, 2);
  if (letter === W - CAPITAL) return writeNumber(out, (dayOfYear(days) + 7 - weekday) / 7, 2);
  if (letter === V - CAPITAL) return writeNumber(out, dayOfYear(thursdayOf(days)) / 7 + 1, 2);
  return writeNumber(out, yearOf(thursdayOf(days)), 4);
}

/** No specifier writes more than nine bytes. */
export function formatTimes(micros: usize, count: u32, format: usize, codes: u32, result: usize): void {
  let out = bytesOf(result);
  for (let row: u32 = 0; row < count; row++) {
    const time = load<i64>(micros + (row << 3));
    const days = inline.always(floorDivide(time, MICROS_PER_DAY));
    const months = monthOf(days);
    for (let at: u32 = 0; at < codes; at++) {
      const code = u32(load<u16>(format + (at << 1)));
      if (code & SPECIFIER) out = writeField(out, code, days, months, time - days * MICROS_PER_DAY);
      else store<u8>(out++, code);
    }
    endRow(result, row, out);
  }
}

/** Writes a byte, and then a number of this many digits. */
function writeAfter(out: usize, separator: u32, value: i64, digits: u32): usize {
  store<u8>(out, separator);
  return writeNumber(out + 1, value, digits);
}

/** The time of day, with as many decimals as it needs. */
function writeClock(out: usize, ticks: i64, perSecond: i64): usize {
  const seconds = ticks / perSecond;
  out = writeAfter(out, SPACE, seconds / 3600, 2);
  out = writeAfter(out, COLON, (seconds / 60) % 60, 2);
  out = writeAfter(out, COLON, seconds % 60, 2);
  if (ticks === seconds * perSecond) return out;
  // The leading 1 keeps the fraction's zeros, and the point takes its place.
  let end = writeNumber(out, perSecond + ticks - seconds * perSecond, 1);
  store<u8>(out, POINT);
  while (load<u8>(end - 1) === ZERO) end--;
  return end;
}

/** As a cast to text spells them. Dates have a `perSecond` of 0. False if a year does not have four digits. */
export function spellTimes(times: usize, valid: usize, count: u32, perSecond: i64, isUtc: bool, result: usize): bool {
  const perDay = max<i64>(1, 86_400 * perSecond);
  let out = bytesOf(result);
  for (let row: u32 = 0; row < count; row++) {
    if (isValid(valid, row)) {
      const time = load<i64>(times + (row << 3));
      const days = inline.always(floorDivide(time, perDay));
      if (days < FIRST_DAY || days > LAST_DAY) return false;
      const months = monthOf(days);
      out = writeNumber(out, months / 12, 4);
      out = writeAfter(out, MINUS, (months % 12) + 1, 2);
      out = writeAfter(out, MINUS, days - firstDayOf(months) + 1, 2);
      if (perSecond) out = writeClock(out, time - days * perDay, perSecond);
      if (isUtc) out = writeAfter(out, PLUS, 0, 2);
    }
    endRow(result, row, out);
  }
  return true;
}

// The text being read, and whether it has failed to match.
let next: usize = 0;
let end: usize = 0;
let isBad = false;

function peek(): u32 {
  return next < end ? load<u8>(next) : 256;
}

function isSpace(byte: u32): bool {
  return byte === SPACE || byte - 9 < 5;
}

function skipSpaces(): void {
  while (isSpace(peek())) next++;
}

/** Up to `width` digits, which must give a number from `low` to `high`. */
function readNumber(width: u32, low: i64, high: i64): i64 {
  let at = next;
  let value: i64 = 0;
  for (const last = min(end, at + width); at < last && u32(load<u8>(at)) - ZERO < 10; at++)
    value = 10 * value + i64(u32(load<u8>(at)) - ZERO);
  if (at === next || value < low || value > high) isBad = true;
  next = at;
  return value;
}

/** The digits after a decimal point, as nanoseconds. */
function readFraction(width: u32): i64 {
  const start = next;
  let value = readNumber(width, 0, 999_999_999);
  for (let digits = next - start; digits < 9; digits++) value *= 10;
  return value;
}

/** Which of `count` names from `first` on comes next, in any case. */
function readName(first: u32, count: u32, most: u32): i32 {
  for (let name = first; name < first + count; name++) {
    let at: u32 = 0;
    while (
      next + at < end &&
      letterOf(name, at, most) !== SPACE &&
      (load<u8>(next + at) | CAPITAL) === (letterOf(name, at, most) | CAPITAL)
    )
      at++;
    if (letterOf(name, at, most) !== SPACE) continue;
    next += at;
    return name - first;
  }
  isBad = true;
  return 0;
}

/** `+01`, `+0130` or `+01:30`, in seconds. */
function readOffset(): i64 {
  const sign = peek();
  if (sign !== PLUS && sign !== MINUS) isBad = true;
  const start = ++next;
  let minutes = 60 * readNumber(2, 0, 99);
  if (next < start + 2) isBad = true;
  if (peek() === COLON || peek() - ZERO < 10) {
    next += u32(peek() === COLON);
    minutes += readNumber(2, 0, 99);
  }
  return (sign === MINUS ? -60 : 60) * minutes;
}

/** Notes where a zone's name lies, unless it is UTC. */
function readZone(zone: usize): void {
  skipSpaces();
  const start = next;
  const wasBad = isBad;
  readName(UTC, 1, 3);
  const isUtc = next === start + 3 && (next === end || isSpace(peek()));
  while (next < end && !isSpace(peek())) next++;
  isBad = wasBad || next === start;
  store<u32>(zone, u32(start));
  store<u32>(zone, u32(isUtc ? start : next), 4);
}

function readTime(format: usize, codes: u32, perSecond: i64, zone: usize): i64 {
  let year: i64 = 1900;
  let month: i64 = 0;
  let day: i64 = 0;
  let yearDay: i64 = -1;
  let hour: i64 = 0;
  let half = -1;
  let seconds: i64 = 0;
  let nanos: i64 = 0;
  for (let at: u32 = 0; at < codes && !isBad; at++) {
    const code = u32(load<u16>(format + (at << 1)));
    const letter = code & 255;
    if (isSpace(code)) {
      if (!isSpace(peek())) isBad = true;
      skipSpaces();
      while (at + 1 < codes && isSpace(load<u16>(format + (at << 1), 2))) at++;
    } else if (!(code & SPECIFIER)) {
      isBad = peek() !== code;
      next++;
    } else if (letter === Y - CAPITAL) year = readNumber(4, 0, 9999);
    else if (letter === M) month = readNumber(2, 1, 12) - 1;
    else if (letter === D) day = readNumber(2, 1, 31) - 1;
    else if (letter === H - CAPITAL) hour = readNumber(2, 0, 23);
    else if (letter === M - CAPITAL) seconds += 60 * readNumber(2, 0, 59);
    else if (letter === S - CAPITAL) seconds += readNumber(2, 0, 59);
    else if (letter === I - CAPITAL) hour = readNumber(2, 1, 12);
    else if (letter === Y) year = 1969 + ((readNumber(2, 0, 99) + 31) % 100);
    else if (letter === J) yearDay = readNumber(3, 1, 366) - 1;
    else if (letter === F || letter === G || letter === N)
      nanos = readFraction(letter === G ? 3 : letter === F ? 6 : 9);
    else if (letter === P) half = readName(FIRST_HALF, 2, 2);
    else if ((letter | CAPITAL) === B) month = readName(0, 12, letter === B ? 3 : 9);
    else if ((letter | CAPITAL) === A) readName(FIRST_WEEKDAY, 7, letter === A ? 3 : 9);
    else if (letter === Z) seconds -= readOffset();
    else readZone(zone);
  }
  if (half >= 0 && hour > 12) isBad = true;
  if (half >= 0) hour = (hour % 12) + 12 * half;
  const days = yearDay < 0 ? firstDayOf(12 * year + month) + day : firstDayOf(12 * year) + yearDay;
  if (day >= daysIn(12 * year + month) || days >= firstDayOf(12 * year + 12)) isBad = true;
  seconds += 86_400 * days + 3600 * hour;
  if (abs(f64(seconds) * f64(perSecond)) > 9.2233e18) isBad = true;
  return seconds * perSecond + (perSecond > 1_000_000 ? nanos : nanos / 1000);
}

/**
 * Writes microseconds or nanoseconds. Text that does not match is a fault. For a format that names a zone, `zones` gets
 * the addresses at which each row's name starts and ends.
 */
export function parseTimes(
  offsets: usize,
  bytes: usize,
  count: u32,
  format: usize,
  codes: u32,
  perSecond: i64,
  zones: usize,
  out: usize,
  faults: usize,
): u32 {
  let faulty: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    next = bytes + at32(offsets, row);
    end = bytes + at32(offsets, row + 1);
    isBad = false;
    skipSpaces();
    store<i64>(out + (row << 3), readTime(format, codes, perSecond, zones + (row << 3)));
    skipSpaces();
    if (isBad || next !== end) store<u32>(faults + (faulty++ << 2), row);
  }
  return faulty;
}
