// Intervals, and arithmetic on dates and times.
import {
  type DataType,
  durationUnit,
  FLOAT64,
  INT64,
  isInteger,
  isNumber,
  quote,
  suggest,
  UNITS_PER_SECOND,
  usageError,
} from "@millrace/core";
import { doublesOf, kernelsOf, longsAt } from "@millrace/kernels";
import { cast } from "./casts.ts";
import { isTemporal, ticksPerDay } from "./conversions.ts";
import { ADD, type IntegerOperation, long, MULTIPLY, onIntegers, rescaled, SUBTRACT } from "./integers.ts";
import {
  filled,
  fromDoubles,
  maskOf,
  quotedText,
  type Rules,
  retyped,
  rule,
  strict,
  type Term,
  wrongType,
} from "./term.ts";

export const MICROS_PER_DAY = 86_400e6;
const INTERVAL: DataType = { kind: "int64", duration: "us" };

/** A unit of time, which is so many months or so many microseconds. */
export interface Unit {
  readonly name: string;
  readonly months: number;
  readonly micros: number;
}

const SPELLINGS: readonly (readonly [string, number, number])[] = [
  ["millennium millennia", 12_000, 0],
  ["century centuries", 1200, 0],
  ["decade", 120, 0],
  ["year yr y", 12, 0],
  ["quarter", 3, 0],
  ["month mon", 1, 0],
  ["week w", 0, 7 * MICROS_PER_DAY],
  ["day d", 0, MICROS_PER_DAY],
  ["hour hr h", 0, 3600e6],
  ["minute min m", 0, 60e6],
  ["second sec s", 0, 1e6],
  ["millisecond msec ms", 0, 1e3],
  ["microsecond usec us", 0, 1],
];

export function findUnit(text: string): Unit | undefined {
  const word = text.toLowerCase();
  const isSpelt = (name: string) => word === name || (name.length > 1 && word === `${name}s`);
  const found = SPELLINGS.find(([names]) => names.split(" ").some(isSpelt));
  return found && { name: found[0].split(" ")[0], months: found[1], micros: found[2] };
}

export function unitNamed(text: string): Unit {
  const unit = findUnit(text);
  const names = () => SPELLINGS.map(([spellings]) => spellings.split(" ")[0]);
  if (!unit) throw usageError(`${quote(text)} is not a unit of time. ${suggest(text, names())}`);
  return unit;
}

export const timestampType = (utc: boolean): DataType => ({ kind: "timestamp", unit: "us", utc });
export const isInstant = ({ type }: Term): boolean => type.kind === "timestamp" && type.utc;

/** A date or a timestamp. Quoted text and NULL are taken for one. */
export function timeOf(term: Term, name: string): Term {
  if (isTemporal(term.type)) return term;
  if (term.type.kind === "null" || typeof term.literal === "string") return cast(term, timestampType(false));
  throw wrongType(name, "a date or a timestamp", term);
}

/** As a timestamp in microseconds, which is what functions of time work in. Nanoseconds are rounded. */
export function microsOf(given: Term, name: string): Term {
  const term = timeOf(given, name);
  const perDay = ticksPerDay(term.type);
  return perDay === MICROS_PER_DAY
    ? term
    : rescaled(term, timestampType(isInstant(term)), [perDay, MICROS_PER_DAY], true);
}

const interval = (micros: Term, months?: Term): Term => ({ ...retyped(micros, INTERVAL), interval: { months } });
const integers = (operation: IntegerOperation, name: string, ...terms: Term[]) =>
  onIntegers(INT64, terms, name, operation);

function spanOf(term: Term): Term {
  const perSecond = UNITS_PER_SECOND[durationUnit(term.type)!];
  return perSecond === 1e6 ? term : rescaled(term, INTERVAL, [perSecond, 1e6], true);
}

/** A number that need not be whole, times `scale`, as int64. */
export function scaled(term: Term, scale: number, name: string, whole: (x: number) => number = (x) => x): Term {
  if (isInteger(term.type)) return integers(MULTIPLY, name, term, long(scale));
  if (!isNumber(term.type) && term.type.kind !== "null") throw wrongType(name, "a number", term);
  const product = strict(FLOAT64, [cast(term, FLOAT64)], (scope, [vector], outcome) => {
    const numbers = scope.copy(Float64Array, doublesOf(scope, vector));
    for (let row = 0; row < numbers.length; row++) numbers[row] = whole(numbers[row]) * scale;
    return fromDoubles(scope, FLOAT64, numbers, outcome);
  });
  return cast(product, INT64);
}

/** `INTERVAL 3 DAY`. Only seconds and milliseconds keep a fraction. */
function counted(count: Term, { months, micros }: Unit, name: string): Term {
  const number = typeof count.literal === "string" ? cast(count, FLOAT64) : count;
  const amount = scaled(number, months || micros, name, micros > 1 && micros <= 1e6 ? undefined : Math.trunc);
  return months > 0 ? interval(long(0), amount) : interval(amount);
}

/** `INTERVAL '1 day 2 hours'`, `'1 day 02:00:00'` or `'3 days ago'`. What is left of a month is counted in 30 days. */
function spelt(text: string): Term {
  const piece = /\s*(?:([+-]?(?:\d+(?:\.\d*)?|\.\d+))\s*([a-z]+)|(-?)(\d+):([0-5]?\d)(?::([0-5]?\d(?:\.\d+)?))?)/iy;
  const body = text
    .trim()
    .replace(/\sago$/i, "")
    .trim();
  let [months, micros] = [0, 0];
  do {
    const [, amount, word, minus, ...clock] = piece.exec(body) ?? [];
    if (amount !== undefined) {
      const unit = unitNamed(word);
      const count = unit.months * Number(amount);
      months += Math.trunc(count);
      micros += Math.round(unit.micros * Number(amount) + (unit.months < 12 ? (count % 1) * 30 * MICROS_PER_DAY : 0));
    } else if (minus !== undefined) {
      micros += (minus ? -1 : 1) * Math.round(1e6 * clock.reduce((sum, part = "0") => 60 * sum + Number(part), 0));
    } else throw usageError(`${quote(text)} is not an interval. Write one such as '7 days' or '1 hour 30 minutes'.`);
  } while (piece.lastIndex < body.length);
  if (![months, micros].every(Number.isSafeInteger))
    throw usageError(`The interval ${quote(text)} is too long. Write it in years.`);
  const sign = body === text.trim() ? 1 : -1;
  return interval(long(sign * micros), months === 0 ? undefined : long(sign * months));
}

function addMonths(time: Term, months: Term): Term {
  return strict(
    time.type,
    [time, months],
    (scope, [times, counts], outcome) =>
      filled(scope, time.type, outcome.rows, (out) => {
        const operands = [longsAt(scope, times), longsAt(scope, counts), maskOf(counts)] as const;
        outcome.settle(
          (faults) => kernelsOf(scope).addMonths(...operands, outcome.rows, out, faults),
          (row) => outcome.fail(row, "Overflow: the interval leads past the years that a timestamp can hold."),
        );
      }),
    1,
  );
}

function shifted(given: Term, span: Term, operation: IntegerOperation, name: string): Term {
  const time = microsOf(given, name);
  const months = span.interval?.months;
  const moved = months ? addMonths(time, integers(operation, name, long(0), months)) : time;
  return onIntegers(time.type, [moved, spanOf(span)], name, operation);
}

function addTimes(a: Term, b: Term, name: "+" | "-"): Term | undefined {
  const operation = name === "+" ? ADD : SUBTRACT;
  if (isTemporal(a.type) && durationUnit(b.type)) return shifted(a, b, operation, name);
  if (a.type.kind === "date" && isInteger(b.type)) return onIntegers(a.type, [a, b], name, operation);
  if (name === "+" && isTemporal(b.type) && !isTemporal(a.type)) return addTimes(b, a, name);
  if (name === "-" && isTemporal(a.type) && isTemporal(b.type)) {
    if (a.type.kind === "date" && b.type.kind === "date") return integers(operation, name, a, b);
    return interval(integers(operation, name, microsOf(a, name), microsOf(b, name)));
  }
  if (!(a.interval || b.interval) || !durationUnit(a.type) || !durationUnit(b.type)) return undefined;
  const [first, second] = [a.interval?.months, b.interval?.months];
  const months = (first || second) && integers(operation, name, first ?? long(0), second ?? long(0));
  return interval(integers(operation, name, spanOf(a), spanOf(b)), months);
}

function multiplied(span: Term, factor: Term, name: string): Term {
  if (!isInteger(factor.type) || durationUnit(factor.type))
    throw wrongType(name, "a whole number beside an interval", factor);
  const { months } = span.interval!;
  return interval(integers(MULTIPLY, name, span, factor), months && integers(MULTIPLY, name, months, factor));
}

/** Arithmetic on dates, times and intervals. Undefined if the operands are plain numbers, or make no sense together. */
export function combineTimes(terms: readonly Term[], name: string): Term | undefined {
  const [a, b] = terms;
  const sum = name === "+" || name === "-" ? addTimes(a, b, name) : undefined;
  const span = terms.find((term) => term.interval);
  if (sum || !span) return sum;
  if (name === "UNARY -" || name === "*") return multiplied(span, name === "*" ? (span === a ? b : a) : long(-1), name);
  throw usageError(`${name} cannot take an interval here. epoch(interval) gives its seconds as a number.`);
}

/** Months have no fixed length, so an interval of them is no value by itself. */
export function refuseMonths({ interval }: Term): void {
  if (interval?.months)
    throw usageError(
      "An interval of months or years can only be added to a time, or taken from one. Write it in days.",
    );
}

export const INTERVALS: Rules = {
  INTERVAL: rule(1, 2, ([amount, unit], name) =>
    unit
      ? counted(amount, unitNamed(unit.literal as string), name)
      : spelt(quotedText(amount, name, "a unit, or its length")),
  ),
};
