// A file's statistics in the log are JSON, and are rounded or cut short in ways that differ between writers. Each bound
// is widened until it holds whoever wrote it.
import { type DataType, isFloat, isInteger, parseValue, type Value } from "@millrace/core";
import { parseJson, SpeltNumber, spell } from "@millrace/formats";
import type { BoundsOf, ColumnBounds } from "@millrace/ops";
import type { LakeField } from "../common/snapshot.ts";

type ByColumn = Readonly<Record<string, unknown>> | null;

interface Statistics {
  readonly numRecords?: unknown;
  readonly minValues?: ByColumn;
  readonly maxValues?: ByColumn;
  readonly nullCount?: ByColumn;
}

/** Some writers pass decimals through a float64. */
const EXACT_DECIMAL_DIGITS = 15;
/** A column that was widened from float32 keeps bounds with only that many digits. */
const FLOAT32_ERROR = 2 ** -22;
const MICROSECONDS_PER_MILLISECOND = 1000n;

/** Statistics are optional, so those that cannot be read are taken as absent. */
function parseStatistics(text: string | null | undefined, parse: (text: string) => unknown): Statistics {
  try {
    return (text && parse(text)) || {};
  } catch {
    return {};
  }
}

const countOf = (given: unknown): number | undefined => {
  const count = given instanceof SpeltNumber ? Number(given.spelling) : given;
  return Number.isSafeInteger(count) ? (count as number) : undefined;
};

export const storedRows = (stats: string | null | undefined): number | undefined =>
  countOf(parseStatistics(stats, JSON.parse).numRecords);

/** `side` is -1 for a lower bound, and 1 for an upper one. */
function boundOf(type: DataType, given: unknown, side: -1 | 1): Value | undefined {
  const text = given instanceof SpeltNumber ? given.spelling : typeof given === "number" ? String(given) : given;
  if (typeof text !== "string") return undefined;
  if (type.kind === "string") {
    // The largest may be a prefix, with or without a last character that is meant to sort after any other.
    const prefix = text.replace(side > 0 ? /[\x7f\ufffd\u{10ffff}\p{Cs}]+$/u : /\p{Cs}$/u, "");
    return side > 0 ? Buffer.concat([Buffer.from(prefix), Buffer.of(0xff)]) : prefix;
  }
  if (isFloat(type)) return Number(text) + side * Math.max(Math.abs(Number(text)) * FLOAT32_ERROR, 2 ** -148);
  if (type.kind === "timestamp") {
    const time = spell(text, { type })?.value;
    return typeof time === "bigint" ? time + BigInt(side) * MICROSECONDS_PER_MILLISECOND : undefined;
  }
  const isExact =
    type.kind === "decimal" ? type.precision <= EXACT_DECIMAL_DIGITS : isInteger(type) || type.kind === "date";
  return isExact ? parseValue(type, text) : undefined;
}

function columnBounds(statistics: Statistics, { type, storedNames: [name] }: LakeField): ColumnBounds {
  const nulls = countOf(statistics.nullCount?.[name]);
  if (nulls && nulls === countOf(statistics.numRecords)) return { constant: null };
  const [min, max] = [boundOf(type, statistics.minValues?.[name], -1), boundOf(type, statistics.maxValues?.[name], 1)];
  return { range: min === undefined || max === undefined ? undefined : [min, max], hasNulls: nulls !== 0 };
}

export function boundsOf(stats: string | null | undefined, columns: readonly LakeField[]): BoundsOf {
  const statistics = parseStatistics(stats, (text) => parseJson(text, false));
  const bounds = new Map(columns.map((column) => [column.name, columnBounds(statistics, column)]));
  return (name) => bounds.get(name);
}
