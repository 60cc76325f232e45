// CAST of one value at a time, to and from text and between dates and times, as DuckDB does it.
import {
  type DataType,
  decimalText,
  integerRange,
  isFloat,
  isInteger,
  MILLISECONDS_PER_DAY,
  parseValue,
  type TimeUnit,
  UNITS_PER_SECOND,
  type Value,
} from "@millrace/core";

/** Undefined for a value that does not convert. */
export type Conversion = (value: Value) => Value | undefined;

const NANOSECONDS: DataType = { kind: "timestamp", unit: "ns", utc: false };
const MICROSECONDS: DataType = { ...NANOSECONDS, unit: "us" };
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

function floatText(value: number, single: boolean): string {
  if (!Number.isFinite(value)) return value > 0 ? "inf" : "-inf";
  let digits = 1;
  while (single && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  const shortest = single ? Number(value.toPrecision(digits)) : value;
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

function fromText(to: DataType): ((text: string) => Value | undefined) | undefined {
  if (to.kind === "bool") return (text) => TRUTHS.get(text.toLowerCase());
  if (isFloat(to)) {
    return (text) => {
      if (/^[+-]?nan$/i.test(text)) return null;
      if (/^[+-]?inf(inity)?$/i.test(text))
        return text[0] === "-" ? Number.NEGATIVE_INFINITY : Number.POSITIVE_INFINITY;
      return DECIMAL_TEXT.test(text) ? Number(text) : undefined;
    };
  }
  if (isInteger(to)) {
    const [min, max] = integerRange(to.kind);
    return (text) => {
      const [, whole, tenths] = /^([+-]?\d+)(?:\.(\d?)\d*)?$/.exec(text) ?? [];
      if (whole === undefined) return DECIMAL_TEXT.test(text) ? parseValue(to, roundHalfAway(Number(text))) : undefined;
      const value = BigInt(whole) + (tenths >= "5" ? (whole[0] === "-" ? -1n : 1n) : 0n);
      return value >= min && value <= max ? value : undefined;
    };
  }
  if (!isTemporal(to)) return undefined;
  // Nanoseconds have the most digits, and microseconds the wider range.
  const readers = [NANOSECONDS, MICROSECONDS].map((type) => [type, betweenTimes(type, to)] as const);
  return (text) => {
    for (const [type, convert] of readers) {
      const ticks = text.includes("-", 1)
        ? parseValue(type, text.replace(/(:\d\d(?:\.\d+)?[+-]\d\d)$/, "$1:00"))
        : undefined;
      if (ticks !== undefined) return convert(ticks);
    }
    return undefined;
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
