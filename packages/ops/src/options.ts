// Pieces that several operators' options and checks are made of.
import {
  addTags,
  type DataType,
  elementType,
  FLOAT_KINDS,
  isNested,
  isNumeric,
  type Properties,
  parseValue,
  quote,
  suggest,
  typeName,
  usageError,
  type Value,
} from "@millrace/core";
import * as z from "zod";
import type { Column } from "./graph/nodes.ts";

/** A scalar. Integers past 2^53 are bigints or digits in text; dates and times are Dates or ISO 8601 text. */
export const Constant = z.union([z.number(), z.string(), z.boolean(), z.bigint(), z.date()]);
/** A constant that has an order. */
export const Bound = z.union([z.number(), z.string(), z.bigint(), z.date()]);
export const NoOptions = z.strictObject({});
export const FloatDtype = z.enum(FLOAT_KINDS);

/** One setting for every column, or a map from column to setting. */
export const perColumn = <Setting extends z.ZodType>(setting: Setting) =>
  z.union([setting, z.record(z.string(), setting)]);

/** Reads a per-column option for each of `names`. A map must have exactly those keys. */
export function settingsFor<Setting extends number | readonly unknown[]>(
  option: string,
  given: Setting | Readonly<Record<string, Setting>>,
  names: readonly string[],
): Setting[] {
  if (typeof given !== "object" || Array.isArray(given)) return names.map(() => given as Setting);
  const map = new Map(Object.entries(given as Record<string, Setting>));
  const known = new Set(names);
  const stray = [...map.keys()].find((name) => !known.has(name));
  if (stray !== undefined)
    throw usageError(`${option} has an entry for ${quote(stray)}, which is not selected. ${suggest(stray, names)}`);
  const omitted = names.find((name) => !map.has(name));
  if (omitted !== undefined) throw usageError(`${option} has no entry for ${quote(omitted)}. Give every column one.`);
  return names.map((name) => map.get(name)!);
}

/** Refuses a column unless its scalars or list elements pass the test. */
export function requireType(column: Column, wanted: string, accepts: (type: DataType) => boolean): void {
  if (accepts(elementType(column.type))) return;
  throw usageError(
    `${quote(column.name)} is ${typeName(column.type)}, but this needs ${wanted}. Leave it out of the selection, or convert it first.`,
  );
}

/** Booleans count as 0 and 1, and a column that is all null passes for any type. */
export const requireNumbers = (column: Column): void =>
  requireType(column, "numbers", (type) => isNumeric(type) || type.kind === "bool" || type.kind === "null");

/** An option's constant as a value of the column's scalars or list elements. */
export function constantFor(column: Column, option: string, given: unknown): Value {
  const type = elementType(column.type);
  const value = parseValue(type, given);
  if (value !== undefined) return value;
  const shown = typeof given === "string" ? quote(given) : String(given);
  throw usageError(
    `${option} is ${shown}, which ${quote(column.name)} (${typeName(type)}) cannot hold. Give a value of that type.`,
  );
}

export const requireKeys = (column: Column): void =>
  requireType(column, "scalars, or lists of them", (type) => !isNested(type));

export const asContinuous = (column: Column): Column => ({ ...column, tags: addTags(column.tags, ["continuous"]) });

const ID_PROPERTIES = ["domain", "embedding_sizes", "cat_path", "num_buckets", "freq_threshold", "max_size"];

/** Tags a column of new ids. What its source's properties said about ids no longer holds, and is replaced. */
export function asCategorical(column: Column, properties: Properties = {}): Column {
  const kept = Object.entries(column.properties).filter(([name]) => !ID_PROPERTIES.includes(name));
  return {
    ...column,
    tags: addTags(column.tags, ["categorical"]),
    properties: { ...Object.fromEntries(kept), ...properties },
  };
}
