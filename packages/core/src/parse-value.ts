import { type DataType, integerRange, isFloat, isInteger, UNITS_PER_SECOND } from "./types.ts";
import type { Value } from "./values.ts";

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:\.(\d{1,9}))?\s*(Z|[+-]\d\d:\d\d)?)?$/;
export const NANOSECONDS_PER_DAY = 86_400_000_000_000n;

/** A number past 2^53 is refused, since it may already have lost digits. */
function parseInteger(given: unknown): bigint | undefined {
  if (typeof given === "bigint") return given;
  const exact = typeof given === "string" ? /^[+-]?\d+$/.test(given) : Number.isSafeInteger(given);
  return exact ? BigInt(given as string | number) : undefined;
}

/** Nanoseconds from 1970. Text with no offset is read as UTC. */
function parseInstant(given: unknown): bigint | undefined {
  if (given instanceof Date) return Number.isNaN(given.getTime()) ? undefined : BigInt(given.getTime()) * 1_000_000n;
  const match = typeof given === "string" && ISO_TIME.exec(given);
  if (!match) return undefined;
  const [, day, time = "00:00", fraction = "", offset = "Z"] = match;
  const milliseconds = Date.parse(`${day}T${time}${offset}`);
  // Date.parse lets 30 February roll over into March.
  if (Number.isNaN(milliseconds) || new Date(day).toISOString().slice(0, 10) !== day) return undefined;
  return BigInt(milliseconds) * 1_000_000n + BigInt(fraction.padEnd(9, "0"));
}

function parseTicks(given: unknown, nanosecondsPerTick: bigint): bigint | undefined {
  const instant = parseInstant(given);
  if (instant === undefined) return parseInteger(given);
  return instant % nanosecondsPerTick === 0n ? instant / nanosecondsPerTick : undefined;
}

function parseDecimal(given: unknown, precision: number, scale: number): bigint | undefined {
  const match = typeof given !== "object" && /^([+-]?\d+)(?:\.(\d*?)0*)?$/.exec(String(given));
  if (!match || (match[2] ?? "").length > scale) return undefined;
  const unscaled = BigInt(match[1] + (match[2] ?? "").padEnd(scale, "0"));
  return (unscaled < 0n ? -unscaled : unscaled) < 10n ** BigInt(precision) ? unscaled : undefined;
}

function within(value: bigint | undefined, [min, max]: readonly [bigint, bigint]): Value | undefined {
  if (value === undefined || value < min || value > max) return undefined;
  return max > 0xffff_ffffn ? value : Number(value);
}

/**
 * A scalar that a user wrote, as a value of `type`; undefined if the type cannot hold it exactly. Integers may
 * be numbers, bigints or digits; dates and timestamps may also be Dates or ISO 8601 text.
 */
export function parseValue(type: DataType, given: unknown): Value | undefined {
  if (given === null || Number.isNaN(given)) return null;
  if (isInteger(type)) return within(parseInteger(given), integerRange(type.kind));
  if (isFloat(type)) return typeof given === "number" || typeof given === "bigint" ? Number(given) : undefined;
  switch (type.kind) {
    case "bool":
      return given === 0 || given === 1 || typeof given === "boolean" ? Boolean(given) : undefined;
    case "string":
      return typeof given === "string" ? given : undefined;
    case "binary":
    case "fixedBinary": {
      const bytes = typeof given === "string" ? new TextEncoder().encode(given) : given;
      return bytes instanceof Uint8Array && (!("size" in type) || bytes.length === type.size) ? bytes : undefined;
    }
    case "date":
      return within(parseTicks(given, NANOSECONDS_PER_DAY), integerRange("int32"));
    case "timestamp":
      return within(parseTicks(given, BigInt(1e9 / UNITS_PER_SECOND[type.unit])), integerRange("int64"));
    case "time":
      return within(parseInteger(given), integerRange("int64"));
    case "decimal":
      return parseDecimal(given, type.precision, type.scale);
    default:
      return undefined;
  }
}
