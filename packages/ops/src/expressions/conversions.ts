// CAST of one value at a time, to and from text and between dates and times, as DuckDB does it.
import {
  type DataType,
  decimalText,
  integerRange,
  isFloat,
  isInteger,
  MILLISECONDS_PER_DAY,
  parseValue,
  shortestFloat32,
  type TimeUnit,
  UNITS_PER_SECOND,
  type Value,
} from "@millrace/core";
import { findZone } from "./zones.ts";

/** Undefined for a value that does not convert. */
export type Conversion = (value: Value) => Value | undefined;

const NANOSECONDS: DataType = { kind: "timestamp", unit: "ns", utc: false };
const TIME_TEXT =
  /^(-?\d{2,6})([-/ \\])(\d\d?)\2(\d\d?)(?:(?:T|\s+)(\d\d?):(\d\d?)(?::(\d\d?))?(?:\.(\d*))?(?:\s*(?:Z|([+-])(\d\d)(?::?(\d\d))?)| ([a-zA-Z][\w/+-]*))?)?$/;
const DECIMAL_TEXT = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const TRUTHS = new Map([
  ...["true", "t", "yes", "y", "1"].map((word) => [word, true] as const),
  ...["false", "f", "no", "n", "0"].map((word) => [word, false] as const),
]);

export const isTemporal = ({ kind }: DataType): boolean => kind === "date" || kind === "timestamp";
export const ticksPerDay = (type: DataType): number =>
  type.kind === "timestamp" ? 86_400 * UNITS_PER_SECOND[type.unit as TimeUnit] : 1;
export const floorDivide = (a: bigint, b: bigint): bigint => a / b - BigInt(a % b < 0n);
export const roundHalfAway = (x: number): number => Math.sign(x) * Math.round(Math.abs(x));

function betweenTimes(from: DataType, to: DataType): Conversion {
  const [fromTicks, toTicks] = [BigInt(ticksPerDay(from)), BigInt(ticksPerDay(to))];
  return (value) => parseValue(to, floorDivide(BigInt(value as bigint) * toTicks, fromTicks));
}

export function floatText(value: number, single: boolean): string {
  if (!Number.isFinite(value)) return value > 0 ? "inf" : "-inf";
  const shortest = single ? shortestFloat32(value) : value;
  const size = Math.abs(shortest);
  if (size >= 1e16 || (size < 1e-4 && size > 0)) return shortest.toExponential().replace(/(e[+-])(\d)$/, "$10$2");
  return Number.isInteger(shortest) ? `${Object.is(value, -0) ? "-" : ""}${shortest}.0` : String(shortest);
}

function timeText(type: DataType, value: bigint): string | undefined {
  const perDay = BigInt(ticksPerDay(type));
  const days = floorDivide(value, perDay);
  const day = new Date(Number(days) * MILLISECONDS_PER_DAY).toJSON()?.split("T")[0];
  if (type.kind !== "timestamp" || !day) return day;
  const [ticks, perSecond] = [value - days * perDay, perDay / 86_400n];
  const clock = new Date(Number(ticks / perSecond) * 1000).toISOString().slice(11, 19);
  const fraction = `.${String(perSecond + (ticks % perSecond)).slice(1)}`.replace(/\.?0*$/, "");
  return `${day} ${clock}${fraction}${type.utc ? "+00" : ""}`;
}

function toText(from: DataType): Conversion | undefined {
  if (isFloat(from)) return (value) => floatText(value as number, from.kind !== "float64");
  if (isTemporal(from)) return (value) => timeText(from, BigInt(value as bigint));
  if (from.kind === "decimal") return (value) => decimalText(value as bigint, from.scale);
  return isInteger(from) || from.kind === "bool" ? String : undefined;
}

/** Nanoseconds from 1970. An offset always counts, and the name of a zone only for an instant. */
function readTime(text: string, isInstant: boolean): bigint | undefined {
  const match = TIME_TEXT.exec(text.toLowerCase() === "epoch" ? "1970-01-01" : text);
  if (!match) return undefined;
  const [, year, , month, day, hour = 0, minute = 0, second = 0, fraction = "", sign, hours = 0, minutes = 0, name] =
    match;
  const date = new Date(0);
  date.setUTCFullYear(+year, +month - 1, +day);
  const clock = 3600 * +hour + 60 * +minute + +second;
  const exists =
    date.getUTCMonth() === +month - 1 &&
    +minute < 60 &&
    +second < 60 &&
    clock <= 86_400 &&
    +hours < 24 &&
    +minutes < 60;
  if (!exists) return undefined;
  const local = date.getTime() / 1000 + clock;
  const offset =
    name && name !== "UTC" && isInstant
      ? findZone(name)?.offsetOfLocal(local)
      : (sign === "-" ? -60 : 60) * (60 * +hours + +minutes);
  return offset === undefined
    ? undefined
    : BigInt(local - offset) * 1_000_000_000n + BigInt(fraction.slice(0, 9).padEnd(9, "0"));
}

/** Digits may be grouped with underscores. */
const ungrouped = (text: string) => (text.includes("_") ? text.replace(/(?<=[\da-f])_(?=[\da-f])/gi, "") : text);

/** Exactly, with halves away from zero. Undefined past the digits of any integer type. */
function nearestInteger(text: string): bigint | undefined {
  const [, sign, whole, fraction, exponent = 0] = /^([+-]?)(\d*)\.?(\d*)(?:e(.*))?$/i.exec(text)!;
  const digits = (whole + fraction).replace(/^0+/, "");
  const point = digits ? digits.length - fraction.length + Number(exponent) : 0;
  if (point > 20) return undefined;
  const size = point < 0 ? 0n : BigInt(digits.slice(0, point).padEnd(point, "0")) + BigInt(digits[point] >= "5");
  return sign === "-" ? -size : size;
}

function fromText(to: DataType): ((text: string) => Value | undefined) | undefined {
  if (to.kind === "bool") return (text) => TRUTHS.get(text.toLowerCase());
  if (isFloat(to)) {
    return (text) => {
      if (/^[+-]?nan$/i.test(text)) return null;
      if (/^[+-]?inf(inity)?$/i.test(text))
        return text[0] === "-" ? Number.NEGATIVE_INFINITY : Number.POSITIVE_INFINITY;
      return DECIMAL_TEXT.test(ungrouped(text)) ? Number(ungrouped(text)) : undefined;
    };
  }
  if (isInteger(to)) {
    const [min, max] = integerRange(to.kind);
    return (given) => {
      const text = ungrouped(given);
      if (/^0(x[\da-f]+|b[01]+)$/i.test(text)) return parseValue(to, BigInt(text));
      const value = DECIMAL_TEXT.test(text) ? nearestInteger(text) : undefined;
      return value !== undefined && value >= min && value <= max ? value : undefined;
    };
  }
  if (!isTemporal(to)) return undefined;
  const convert = betweenTimes(NANOSECONDS, to);
  return (text) => {
    const nanoseconds = readTime(text, to.kind === "timestamp" && to.utc);
    return nanoseconds === undefined ? undefined : convert(nanoseconds);
  };
}

/** Undefined if the types do not convert this way. */
export function conversionOf(from: DataType, to: DataType): Conversion | undefined {
  if (to.kind === "string") return toText(from);
  if (isTemporal(from)) return isTemporal(to) ? betweenTimes(from, to) : undefined;
  const read =
    from.kind === "string" || (from.kind === "decimal" && (isFloat(to) || isInteger(to))) ? fromText(to) : undefined;
  if (!read) return undefined;
  return (value) => read(from.kind === "decimal" ? decimalText(value as bigint, from.scale) : (value as string).trim());
}
