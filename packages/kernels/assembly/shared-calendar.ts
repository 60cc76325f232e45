// The proleptic Gregorian calendar, with days counted from 1970. The conversions follow Howard Hinnant's
// "chrono-Compatible Low-Level Date Algorithms": years start in March, and eras of 400 years repeat exactly.

export const MICROS_PER_DAY: i64 = 86_400_000_000;
const DAYS_PER_ERA: i64 = 146_097;
const DAYS_BEFORE_1970: i64 = 719_468;

export function floorDivide(a: i64, b: i64): i64 {
  const quotient = a / b;
  return quotient - i64(a - quotient * b < 0);
}

export function floorModulo(a: i64, b: i64): i64 {
  return a - inline.always(floorDivide(a, b)) * b;
}

/** The first day of a month. Months are counted from January of the year 0. */
export function firstDayOf(months: i64): i64 {
  const era = inline.always(floorDivide(months - 2, 4800));
  const monthOfEra = u32(months - 2 - era * 4800);
  const year = monthOfEra / 12;
  const dayOfEra = year * 365 + year / 4 - year / 100 + (153 * (monthOfEra % 12) + 2) / 5;
  return era * DAYS_PER_ERA + i64(dayOfEra) - DAYS_BEFORE_1970;
}

/** The month that a day is in, counted as for `firstDayOf`. */
export function monthOf(days: i64): i64 {
  const era = inline.always(floorDivide(days + DAYS_BEFORE_1970, DAYS_PER_ERA));
  const day = u32(days + DAYS_BEFORE_1970 - era * DAYS_PER_ERA);
  const year = (day - day / 1460 + day / 36524 - day / 146096) / 365;
  const dayOfYear = day - (365 * year + year / 4 - year / 100);
  return era * 4800 + i64(year * 12 + (5 * dayOfYear + 2) / 153 + 2);
}

export function yearOf(days: i64): i64 {
  return inline.always(floorDivide(monthOf(days), 12));
}

export function daysIn(months: i64): i64 {
  return firstDayOf(months + 1) - firstDayOf(months);
}

/** From 0 for the first of January. */
export function dayOfYear(days: i64): i64 {
  return days - firstDayOf(12 * yearOf(days));
}

/** From 0 for Monday. */
export function weekdayOf(days: i64): i64 {
  return inline.always(floorModulo(days + 3, 7));
}

/** An ISO week belongs to the year of its Thursday. */
export function thursdayOf(days: i64): i64 {
  return days - weekdayOf(days) + 3;
}
