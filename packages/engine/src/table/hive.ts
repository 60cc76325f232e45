// Folder names of the form column=value, as Hive, Spark, pyarrow and DuckDB read them.

import { unescape as decodePercents } from "node:querystring";
import {
  type DataType,
  dataError,
  isNumeric,
  MILLISECONDS_PER_DAY,
  quote,
  shortestFloat32,
  UNITS_PER_SECOND,
  type Value,
} from "@millrace/core";
import { toPlainValue } from "@millrace/ops";

const NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__";

/** The limit of most file systems. */
const LONGEST_NAME_BYTES = 255;

export const canNameFolder = (type: DataType): boolean =>
  isNumeric(type) || ["string", "bool", "date", "timestamp", "decimal", "null"].includes(type.kind);

const percentEncoded = (text: string): string => Buffer.from(text).toString("hex").toUpperCase().replace(/../g, "%$&");

/**
 * Of ASCII, it leaves letters, digits, `-`, `_` and `.`, except for a final dot, which Windows drops. Other characters
 * stay as they are, since Spark reads each `%XX` as a character of its own.
 */
const escaped = (text: string): string => text.replace(/[^\w.\x80-\uffff-]|\.$/g, percentEncoded);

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

function valueText(type: DataType, value: Value): string {
  if (type.kind === "date") return isoTime((value as number) * MILLISECONDS_PER_DAY).split("T")[0];
  if (type.kind === "timestamp") return timestampText(value as bigint, BigInt(UNITS_PER_SECOND[type.unit]));
  return String(type.kind === "float32" ? shortestFloat32(value as number) : toPlainValue(type, value));
}

/** A value as its folder spells it before escaping. Null for a missing value. */
export const partitionText = (type: DataType, value: Value): string | null =>
  value === null ? null : valueText(type, value);

/** Readers pass over names that start with a dot or an underscore. */
const partitionPrefix = (column: string): string => `${escaped(column).replace(/^[._]/, percentEncoded)}=`;

function folderName(column: string, spelt: string, text: string): string {
  const folder = partitionPrefix(column) + spelt;
  const bytes = Buffer.byteLength(folder);
  if (bytes <= LONGEST_NAME_BYTES) return folder;
  throw dataError(
    `A value of ${quote(column)} (${quote(text.slice(0, 40))}…) needs a folder name of ${bytes} bytes, past the limit of ${LONGEST_NAME_BYTES}. Partition by a column with shorter values.`,
  );
}

/**
 * Names that all read back as the text: the usual one first, and then with more and more of its letters escaped, for
 * when a disk that ignores case would take the usual one for another value's. Only the last is lost on Spark.
 */
export function* folderNames(column: string, text: string | null): Generator<string, void> {
  if (text === null) return yield partitionPrefix(column) + NULL_PARTITION;
  // Readers would take these for a missing value.
  const isReserved = text.toUpperCase() === "NULL" || text.toUpperCase() === NULL_PARTITION;
  let spelt = isReserved ? percentEncoded(text[0]) + text.slice(1) : escaped(text);
  for (let before: string | undefined; before !== spelt; ) {
    yield folderName(column, spelt, text);
    before = spelt;
    spelt = spelt.replace(/(?<!%.?)[A-Za-z]/, percentEncoded);
  }
  yield folderName(column, spelt.replace(/[\x80-\uffff]+/g, percentEncoded), text);
}

/** The column and the text that a folder's name stands for, if it is a partition's. */
export function parsePartition(folder: string): readonly [name: string, text: string | null] | undefined {
  const [, name, text] = /^([^=]+)=(.*)$/s.exec(folder) ?? [];
  return name === undefined ? undefined : [decodePercents(name), text === NULL_PARTITION ? null : decodePercents(text)];
}
