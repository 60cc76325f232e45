// Dates and times for expressions, as int64 ticks from 1970. Masks and faults are as in scalar-numbers.ts.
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

// In the order of `PARTS` in ops/src/expressions/time.ts.
enum Part {
  Year,
  Quarter,
  Month,
  Day,
  DayOfWeek,
  IsoDayOfWeek,
  DayOfYear,
  Week,
  IsoYear,
  Hour,
  Minute,
  Second,
  Millisecond,
}

/** Microseconds reach about 292,000 years either way. */
const MOST_YEARS: i64 = 290_000;

function at64(values: usize, row: u32): i64 {
  return load<i64>(values + (row << 3));
}

function partOfDay(part: i32, days: i64): i64 {
  if (part === Part.DayOfWeek) return inline.always(floorModulo(days + 4, 7));
  if (part === Part.IsoDayOfWeek) return weekdayOf(days) + 1;
  if (part === Part.Year) return yearOf(days);
  if (part === Part.DayOfYear) return dayOfYear(days) + 1;
  if (part === Part.Week) return dayOfYear(thursdayOf(days)) / 7 + 1;
  if (part === Part.IsoYear) return yearOf(thursdayOf(days));
  const months = monthOf(days);
  if (part === Part.Day) return days - firstDayOf(months) + 1;
  const month = inline.always(floorModulo(months, 12));
  return (part === Part.Month ? month : month / 3) + 1;
}

/** Dividing by a constant is several times as fast. */
function dayOf(ticks: i64, perDay: i64): i64 {
  if (perDay === MICROS_PER_DAY) return inline.always(floorDivide(ticks, MICROS_PER_DAY));
  if (perDay === 1000 * MICROS_PER_DAY) return inline.always(floorDivide(ticks, 1000 * MICROS_PER_DAY));
  return perDay === 1 ? ticks : inline.always(floorDivide(ticks, MICROS_PER_DAY / 1000));
}

/** Past `Millisecond`, the part is the microsecond. Both count from the start of the minute. */
export function timeParts(part: i32, ticks: usize, count: u32, perDay: i64, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const days = inline.always(dayOf(at64(ticks, row), perDay));
    let result: i64;
    if (part < Part.Hour) result = inline.always(partOfDay(part, days));
    else {
      const clock = at64(ticks, row) - days * perDay;
      const micros = perDay > MICROS_PER_DAY ? clock / 1000 : perDay === MICROS_PER_DAY ? clock : clock * 1000;
      if (part === Part.Hour) result = micros / 3_600_000_000;
      else if (part === Part.Minute) result = (micros / 60_000_000) % 60;
      else if (part === Part.Second) result = (micros / 1_000_000) % 60;
      else result = part === Part.Millisecond ? (micros / 1000) % 60_000 : micros % 60_000_000;
    }
    store<i64>(out + (row << 3), result);
  }
}

/** To a coarser unit: rounded down or, if `rounds`, to the nearest with halves away from zero. */
export function divideTicks(ticks: usize, count: u32, divisor: i64, rounds: bool, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const value = at64(ticks, row);
    const quotient = value / divisor;
    const rest = value - quotient * divisor;
    const change = rounds ? i64(2 * rest >= divisor) - i64(-2 * rest >= divisor) : -i64(rest < 0);
    store<i64>(out + (row << 3), quotient + change);
  }
}

/** The number of the period of so many months that each time is in or, if `truncates`, that period's start. */
export function monthPeriods(micros: usize, count: u32, months: i64, truncates: bool, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const period = floorDivide(monthOf(dayOf(at64(micros, row), MICROS_PER_DAY)), months);
    store<i64>(out + (row << 3), truncates ? firstDayOf(period * months) * MICROS_PER_DAY : period);
  }
}

/** A day that the new month lacks becomes its last. */
export function addMonths(micros: usize, months: usize, mask: u32, count: u32, out: usize, faults: usize): u32 {
  let faulty: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const days = dayOf(at64(micros, row), MICROS_PER_DAY);
    const from = monthOf(days);
    const to = from + at64(months, row & mask);
    if (to < -12 * MOST_YEARS || to > 12 * MOST_YEARS) store<u32>(faults + (faulty++ << 2), row);
    const day = firstDayOf(to) + min(days - firstDayOf(from), daysIn(to) - 1);
    store<i64>(out + (row << 3), at64(micros, row) + (day - days) * MICROS_PER_DAY);
  }
  return faulty;
}

/** Writes int32 days. A date that does not exist is a fault. */
export function makeDates(
  years: usize,
  yearMask: u32,
  months: usize,
  monthMask: u32,
  days: usize,
  dayMask: u32,
  count: u32,
  out: usize,
  faults: usize,
): u32 {
  let faulty: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const year = at64(years, row & yearMask);
    const month = at64(months, row & monthMask) - 1;
    const day = at64(days, row & dayMask) - 1;
    const exists =
      year >= -MOST_YEARS && year <= MOST_YEARS && u64(month) < 12 && u64(day) < u64(daysIn(12 * year + month));
    if (!exists) store<u32>(faults + (faulty++ << 2), row);
    store<i32>(out + (row << 2), i32(firstDayOf(12 * year + month) + day));
  }
  return faulty;
}
