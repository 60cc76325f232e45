// Functions of dates and timestamps. They work in UTC, and AT TIME ZONE moves a time to and from a zone's clocks.
import {
  type DataType,
  durationUnit,
  type FixedVector,
  FLOAT64,
  INT64,
  isInteger,
  quote,
  suggest,
  UNITS_PER_SECOND,
  usageError,
  valueAt,
} from "@millrace/core";
import { doublesOf, kernelsOf, longsAt } from "@millrace/kernels";
import { ARITHMETIC } from "./arithmetic.ts";
import { cast, wholeNumber } from "./casts.ts";
import { ticksPerDay } from "./conversions.ts";
import { ADD, DIVIDE, dividedTicks, long, MULTIPLY, onIntegers, rescaled, SUBTRACT } from "./integers.ts";
import {
  findUnit,
  isInstant,
  MICROS_PER_DAY,
  microsOf,
  scaled,
  timeOf,
  timestampType,
  type Unit,
  unitNamed,
} from "./intervals.ts";
import {
  constant,
  filled,
  fromDoubles,
  maskOf,
  quotedText,
  type Rule,
  type Rules,
  retyped,
  rule,
  sharing,
  strict,
  type Term,
} from "./term.ts";
import { zoneNamed } from "./zones.ts";

const DATE: DataType = { kind: "date" };
const SECONDS_PER_DAY = 86_400;

/** In the order of `Part` in kernels/assembly/scalar-times.ts. */
const PARTS =
  "year quarter month day dayofweek isodow dayofyear week isoyear hour minute second millisecond microsecond";
const FIRST_CLOCK_PART = PARTS.split(" ").indexOf("hour");
const OTHER_NAMES = { dayofmonth: "day", weekday: "dayofweek", weekofyear: "week" };

const part = (number: number) =>
  rule(1, 1, ([given], name) => {
    const { type } = given;
    const isOfClock = type.kind === "time" && number >= FIRST_CLOCK_PART;
    const term = isOfClock ? given : timeOf(given, name);
    const perDay = BigInt(isOfClock ? SECONDS_PER_DAY * UNITS_PER_SECOND[type.unit] : ticksPerDay(term.type));
    return strict(INT64, [term], (scope, [vector], { rows }) =>
      filled(scope, INT64, rows, (out) =>
        kernelsOf(scope).timeParts(number, longsAt(scope, vector), rows, perDay, out),
      ),
    );
  });

/** A time or a duration, with its ticks in a day. */
function withUnit(given: Term, name: string): [term: Term, perDay: number] {
  const unit = durationUnit(given.type);
  const term = unit ? given : timeOf(given, name);
  return [term, unit ? SECONDS_PER_DAY * UNITS_PER_SECOND[unit] : ticksPerDay(term.type)];
}

const epoch = rule(1, 1, ([given], name) => {
  const [term, perDay] = withUnit(given, name);
  const ticks = cast(retyped(term, { kind: perDay === 1 ? "int32" : "int64" }), FLOAT64);
  const [operator, by] = perDay === 1 ? ["*", SECONDS_PER_DAY] : ["/", perDay / SECONDS_PER_DAY];
  return ARITHMETIC[operator].plan([ticks, constant(FLOAT64, by)], operator);
});

/** From a number to a timestamp, or the other way. */
const epochMilliseconds = rule(1, 1, ([given], name) => {
  if (isInteger(given.type) && !durationUnit(given.type))
    return onIntegers(timestampType(false), [given, long(1000)], name, MULTIPLY);
  const [term, perDay] = withUnit(given, name);
  const perMillisecond = perDay / (MICROS_PER_DAY / 1000);
  // DuckDB rounds a time, and cuts an interval short.
  if (durationUnit(term.type) && perMillisecond > 1)
    return onIntegers(INT64, [term, long(perMillisecond)], name, DIVIDE);
  return rescaled(term, INT64, [perDay, MICROS_PER_DAY / 1000], true);
});

const READINGS = new Map<string, Rule>([
  ...PARTS.split(" ").map((name, at) => [name, part(at)] as const),
  ["epoch", epoch],
]);
for (const [other, name] of Object.entries(OTHER_NAMES)) READINGS.set(other, READINGS.get(name)!);

const datePart = rule(2, 2, ([which, time], name) => {
  const text = quotedText(which, name, "a part").toLowerCase();
  const reading = READINGS.get(
    findUnit(text)?.name ?? text.replace(/^dow$/, "dayofweek").replace(/^doy$/, "dayofyear"),
  );
  if (!reading) throw usageError(`${quote(text)} is not a part of a time. ${suggest(text, [...READINGS.keys()])}`);
  return reading.plan([time], name);
});

const monthPeriods = (time: Term, type: DataType, months: number, truncates: boolean) =>
  strict(type, [time], (scope, [vector], { rows }) =>
    filled(scope, type, rows, (out) =>
      kernelsOf(scope).monthPeriods(longsAt(scope, vector), rows, BigInt(months), +truncates, out),
    ),
  );

const dateTrunc = rule(2, 2, ([which, given], name) => {
  const { months, micros, name: unit } = unitNamed(quotedText(which, name, "a unit"));
  const time = microsOf(given, name);
  if (months > 0) return monthPeriods(time, time.type, months, true);
  const floored = (term: Term) => onIntegers(time.type, [dividedTicks(term, micros), long(micros)], name, MULTIPLY);
  if (unit !== "week") return floored(time);
  // 1970 began on a Thursday, and weeks begin on Monday.
  const lead = long(3 * MICROS_PER_DAY);
  return onIntegers(time.type, [floored(onIntegers(INT64, [time, lead], name, ADD)), lead], name, SUBTRACT);
});

/** The boundaries of the unit that lie between two times. Weeks are whole sevens of days. */
function difference(unit: Unit, start: Term, end: Term, name: string): Term {
  if (unit.name === "week")
    return onIntegers(INT64, [difference(unitNamed("day"), start, end, name), long(7)], name, DIVIDE);
  const periodOf = (time: Term) =>
    unit.months > 0 ? monthPeriods(time, INT64, unit.months, false) : dividedTicks(time, unit.micros);
  return onIntegers(INT64, [periodOf(end), periodOf(start)], name, SUBTRACT);
}

const dateDiff = rule(3, 3, ([which, start, end], name) =>
  difference(unitNamed(quotedText(which, name, "a unit")), microsOf(start, name), microsOf(end, name), name),
);

const makeDate = rule(3, 3, (given, name) =>
  strict(
    DATE,
    given.map((term) => wholeNumber(term, name)),
    (scope, vectors, outcome) => {
      const [year, month, day] = vectors.map((vector) => [longsAt(scope, vector), maskOf(vector)] as const);
      const spelt = (row: number) => vectors.map((vector) => valueAt(vector, row & maskOf(vector))).join("-");
      return filled(scope, DATE, outcome.rows, (out) =>
        outcome.settle(
          (faults) => kernelsOf(scope).makeDates(...year, ...month, ...day, outcome.rows, out, faults),
          (row) => outcome.fail(row, `There is no date ${spelt(row)}. Guard it with CASE.`),
        ),
      );
    },
    0,
  ),
);

/** An instant becomes the time on the zone's clocks, and any other time is taken to be on them and becomes an instant. */
const atTimeZone = rule(2, 2, ([given, which], name) => {
  const zone = zoneNamed(quotedText(which, name, "a zone"));
  const time = given.type.kind === "timestamp" && given.type.unit === "ns" ? given : microsOf(given, name);
  const perSecond = ticksPerDay(time.type) / SECONDS_PER_DAY;
  const toLocal = isInstant(time);
  const type: DataType = { kind: "timestamp", unit: perSecond > 1e6 ? "ns" : "us", utc: !toLocal };
  const offsets = (seconds: Term) =>
    strict<FixedVector>(INT64, [seconds], (scope, [vector], outcome) => {
      const numbers = doublesOf(scope, vector);
      for (let row = 0; row < numbers.length; row++) {
        if (!outcome.has(row)) numbers[row] = 0;
        else numbers[row] = perSecond * (toLocal ? zone.offsetAt(numbers[row]) : -zone.offsetOfLocal(numbers[row]));
      }
      return fromDoubles(scope, INT64, numbers, outcome);
    });
  return sharing(time, (shared) => onIntegers(type, [shared, offsets(dividedTicks(shared, perSecond))], name, ADD));
});

export const TIME: Rules = {
  ...Object.fromEntries(READINGS),
  date_part: datePart,
  extract: datePart,
  epoch_ms: epochMilliseconds,
  to_timestamp: rule(1, 1, ([seconds], name) => retyped(scaled(seconds, 1e6, name), timestampType(true))),
  date_trunc: dateTrunc,
  date_diff: dateDiff,
  datediff: dateDiff,
  make_date: makeDate,
  "AT TIME ZONE": atTimeZone,
};
