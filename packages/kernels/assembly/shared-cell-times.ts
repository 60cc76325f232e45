// Dates and times in cells. Each spelling here must mean what it does to `toIsoTime` in the formats package.
import { firstDayOf } from "./shared-calendar";
import { digitAt, LOOSE, MINUS, ODD, PARSED, PLUS } from "./shared-cells";

// Which spellings are taken. `DATE_STYLE` in ../src/cell-kinds.ts uses the same numbers.
const ISO_ONLY: u32 = 0;
/** Also other separators, a year last if they are dots, and hours of one digit or with AM and PM. */
const UNAMBIGUOUS: u32 = 1;
const MONTH_FIRST: u32 = 3;

const SPACE: u32 = 32;
const POINT: u32 = 46;
const SLASH: u32 = 47;
const COLON: u32 = 58;
const LETTER_T: u32 = 84;
const LETTER_Z: u32 = 90;
const LOWER_AM: u32 = 0x6d61;
const LOWER_PM: u32 = 0x6d70;
const SECONDS_PER_DAY: i64 = 86_400;
/** No day is this far from 1970. */
const NO_DAY: i32 = i32.MAX_VALUE;

/** Where the last function that read a field stopped. */
let next: usize = 0;

/** Out of any field's range unless both bytes are digits. */
function twoDigits(at: usize): u32 {
  return digitAt(at) > 9 || digitAt(at + 1) > 9 ? 1000000 : digitAt(at) * 10 + digitAt(at + 1);
}

/** A number of one or two digits. */
function readShort(at: usize, end: usize): u32 {
  const hasTwo = at + 1 < end && digitAt(at + 1) <= 9;
  next = at + 1 + usize(hasTwo);
  return digitAt(at) > 9 ? 1000000 : hasTwo ? digitAt(at) * 10 + digitAt(at + 1) : digitAt(at);
}

function yearAt(at: usize): u32 {
  return inline.always(twoDigits(at)) * 100 + inline.always(twoDigits(at + 2));
}

/** From 1970. Years that nanoseconds cannot hold, and leap days, are rare enough to leave. */
function daysOf(year: u32, month: u32, day: u32): i32 {
  const lastDay: u32 = month === 2 ? 28 : 30 + ((month ^ (month >> 3)) & 1);
  if (year < 1700 || year > 2200 || month - 1 > 11 || day - 1 >= lastDay) return NO_DAY;
  return i32(inline.always(firstDayOf(12 * year + month - 1))) + day - 1;
}

/** Three numbers, of which the first or the last is a year of four digits. */
function readDay(at: usize, end: usize, style: u32): i32 {
  const isYearFirst = digitAt(at + 1) <= 9 && digitAt(at + 2) <= 9;
  next = at + 4;
  const first = isYearFirst ? inline.always(yearAt(at)) : inline.always(readShort(at, end));
  const separator = u32(load<u8>(next));
  const second = inline.always(readShort(next + 1, end));
  if (separator !== u32(load<u8>(next)) || separator - MINUS > SLASH - MINUS) return NO_DAY;
  if (style === ISO_ONLY && (!isYearFirst || separator !== MINUS)) return NO_DAY;
  if (isYearFirst) return inline.always(daysOf(first, second, inline.always(readShort(next + 1, end))));
  if (style === UNAMBIGUOUS && separator !== POINT) return NO_DAY;
  next += 5;
  return style === MONTH_FIRST ? daysOf(yearAt(next - 4), first, second) : daysOf(yearAt(next - 4), second, first);
}

/** The time of day in ticks, or -1. Its seconds may be left out. */
function readClock(at: usize, end: usize, ticksPerSecond: u32, style: u32): i64 {
  let hour = inline.always(readShort(at, end));
  at = next + 3;
  if (u32(load<u8>(next)) !== COLON) return -1;
  const minute = inline.always(twoDigits(at - 2));
  let second: u32 = 0;
  let fraction: u32 = 0;
  if (at < end && u32(load<u8>(at)) === COLON) {
    second = inline.always(twoDigits(at + 1));
    at += 3;
    if (at + 1 < end && u32(load<u8>(at)) === POINT && digitAt(at + 1) <= 9) {
      const last = min(end, at + 10);
      for (let worth = ticksPerSecond / 10; ++at < last && digitAt(at) <= 9; worth /= 10) {
        if (worth === 0 && digitAt(at) !== 0) return -1;
        fraction += worth * digitAt(at);
      }
    }
  }
  const half = u32(load<u16>(end - 2)) | 0x2020;
  const endsAfterHalf = end - at === 2 || (end - at === 3 && u32(load<u8>(at)) === SPACE);
  if (style !== ISO_ONLY && endsAfterHalf && (half === LOWER_AM || half === LOWER_PM) && hour <= 12) {
    hour = (hour % 12) + (half === LOWER_PM ? 12 : 0);
    at = end;
  }
  next = at;
  return hour > 23 || minute > 59 || second > 59
    ? -1
    : i64(hour * 3600 + minute * 60 + second) * ticksPerSecond + fraction;
}

/** How far ahead of UTC `Z`, `+01`, `+0130` or `+01:30` is. Any other text gives a day or more. */
function zoneSeconds(at: usize, size: u32): i64 {
  const sign = u32(load<u8>(at));
  if (size === 1 && sign === LETTER_Z) return 0;
  const hasMinutes = size === 5 || (size === 6 && u32(load<u8>(at + 3)) === COLON);
  const minutes = hasMinutes ? twoDigits(at + size - 2) : 0;
  if ((sign !== PLUS && sign !== MINUS) || (size !== 3 && !hasMinutes) || minutes > 59) return SECONDS_PER_DAY;
  return (sign === MINUS ? -60 : 60) * (60 * i64(twoDigits(at + 1)) + minutes);
}

/** Writes ticks from 1970, or days if there are no `ticksPerSecond`, and returns the cell's status. */
export function parseTime(at: usize, end: usize, ticksPerSecond: u32, isUtc: bool, style: u32, out: usize): u32 {
  const days = inline.always(readDay(at, end, style));
  if (days === NO_DAY || next > end) return ODD;
  const midnight = i64(days) * SECONDS_PER_DAY * ticksPerSecond;
  if (next === end) {
    store<i64>(out, ticksPerSecond === 0 ? i64(days) : midnight);
    return isUtc ? LOOSE : PARSED;
  }
  const between = u32(load<u8>(next));
  if (ticksPerSecond === 0 || (between !== SPACE && between !== LETTER_T)) return ODD;
  const ticks = inline.always(readClock(next + 1, end, ticksPerSecond, style));
  if (ticks < 0 || next > end) return ODD;
  const hasZone = next < end;
  const offset = hasZone ? zoneSeconds(next, u32(end - next)) : 0;
  if (abs(offset) >= SECONDS_PER_DAY) return ODD;
  store<i64>(out, midnight + ticks - offset * ticksPerSecond);
  return hasZone === isUtc ? PARSED : LOOSE;
}
