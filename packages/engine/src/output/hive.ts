// Folder names of the form column=value, as Hive, Spark, pyarrow and DuckDB read them.
import {
  type DataType,
  dataError,
  isNumeric,
  MILLISECONDS_PER_DAY,
  quote,
  UNITS_PER_SECOND,
  type Value,
} from "@millrace/core";
import { toPlainValue } from "@millrace/ops";
import { NULL_PARTITION } from "../input/partitions.ts";

/** The limit of most file systems. */
const LONGEST_NAME = 255;

export const canNameFolder = (type: DataType): boolean =>
  isNumeric(type) || ["string", "bool", "date", "timestamp", "decimal", "null"].includes(type.kind);

const percentEncoded = (character: string) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`;

/** Leaves letters, digits, `-`, `_` and `.`, except for a final dot, which Windows drops. */
const escaped = (text: string): string => encodeURIComponent(text).replace(/[!'()*~]|\.$/g, percentEncoded);

function isoTime(milliseconds: number): string {
  const date = new Date(milliseconds);
  if (Number.isNaN(date.getTime())) throw dataError("A date is too far from today to name a partition.");
  return date.toISOString();
}

function timestampText(ticks: bigint, perSecond: bigint): string {
  const fraction = ((ticks % perSecond) + perSecond) % perSecond;
  const seconds = isoTime(1000 * Number((ticks - fraction) / perSecond)).slice(0, -".000Z".length);
  return seconds.replace("T", " ") + (fraction > 0n ? `.${String(perSecond + fraction).slice(1)}` : "");
}

/** The fewest digits that read back as the same float32. */
function float32Text(value: number): string {
  let digits = 1;
  while (digits < 9 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return String(Number(value.toPrecision(digits)));
}

function valueText(type: DataType, value: Value): string {
  if (type.kind === "date") return isoTime((value as number) * MILLISECONDS_PER_DAY).split("T")[0];
  if (type.kind === "timestamp") return timestampText(value as bigint, BigInt(UNITS_PER_SECOND[type.unit]));
  return type.kind === "float32" ? float32Text(value as number) : String(toPlainValue(type, value));
}

/** The start of a column's folder names. Readers pass over names that start with a dot or an underscore. */
export const partitionPrefix = (column: string): string => `${escaped(column).replace(/^[._]/, percentEncoded)}=`;

export function partitionFolder(column: string, type: DataType, value: Value): string {
  const text = value === null ? NULL_PARTITION : escaped(valueText(type, value));
  const folder = partitionPrefix(column) + (value === NULL_PARTITION ? text.replace("_", percentEncoded) : text);
  if (folder.length > LONGEST_NAME) {
    throw dataError(
      `A value of ${quote(column)} (${quote(valueText(type, value).slice(0, 40))}…) needs a folder name of ${folder.length} characters, past the limit of ${LONGEST_NAME}. Partition by a column with shorter values.`,
    );
  }
  return folder;
}
