// Pieces that several operators' options and checks are made of. Schemas are functions, so that a job builds only
// those of the operators that it uses.

import {
  addTags,
  type ColumnSchema,
  type DataType,
  elementType,
  FLOAT_KINDS,
  FLOAT64,
  isFloat,
  isNested,
  isNumeric,
  type ListType,
  type Properties,
  parseValue,
  quote,
  suggest,
  typeName,
  usageError,
  type Value,
  withoutIds,
  withoutUndefined,
} from "@millrace/core";
import * as z from "zod";
import { changedKind, fittedColumnType, fittedTypeOf, isSingle, withFittedType } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";

/** A scalar. Integers past 2^53 are bigints or digits in text; dates and times are Dates or ISO 8601 text. */
export const Constant = () => z.union([z.number(), z.string(), z.boolean(), z.bigint(), z.date()]);
/** A constant that has an order. */
export const Bound = () => z.union([z.number(), z.string(), z.bigint(), z.date()]);
export const NoOptions = () => z.strictObject({});
export const FloatDtype = () => z.enum(FLOAT_KINDS);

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

/** A column of any numbers as one that kernels can work on: decimals become float64. */
export function asNumbers(graph: Graph, column: Column): Column {
  const numbers = elementType(column.type).kind === "decimal" ? graph.cast(column, FLOAT64) : column;
  requireNumbers(numbers);
  if (isDecimal(fittedTypeOf(column))) return withFittedType(numbers, numbers.type);
  return withFittedType(numbers, fittedColumnType(column));
}

export const isDecimal = ({ kind }: DataType): boolean => kind === "decimal";

/** A constant as the fitted type held it, so that it is the same number in a wider column. */
function asAtFit(column: Column, given: unknown): unknown {
  const fitted = fittedTypeOf(column);
  const value = changedKind(column) ? parseValue(fitted, given) : undefined;
  if (value === undefined || value === null) return given;
  if (fitted.kind !== "decimal") return isSingle(fitted) ? Math.fround(value as number) : value;
  return isFloat(elementType(column.type)) ? Number(given) : given;
}

/** An option's constant as a value of the column's scalars or list elements. */
export function constantFor(column: Column, option: string, given: unknown): Value {
  const type = elementType(column.type);
  const value = parseValue(type, asAtFit(column, given));
  if (value !== undefined) return value;
  const shown = typeof given === "string" ? quote(given) : String(given);
  throw usageError(
    `${option} is ${shown}, which ${quote(column.name)} (${typeName(type)}) cannot hold. Give a value of that type.`,
  );
}

export const requireKeys = (column: Column): void =>
  requireType(column, "scalars, or lists of them", (type) => !isNested(type));

export const asContinuous = (column: Column): Column => ({ ...column, tags: addTags(column.tags, ["continuous"]) });

/** Tags a column of new ids. What its source's properties said about ids no longer holds, and is replaced. */
export function asCategorical(column: Column, properties: Properties = {}): Column {
  return {
    ...column,
    tags: addTags(column.tags, ["categorical"]),
    properties: { ...withoutIds(column).properties, ...properties },
  };
}

/** Whether a column's ids still lie within their domain once this value is put among them. */
export function isId({ properties: { domain } }: Column, value: Value): boolean {
  const isNumber = typeof value === "number" || typeof value === "bigint";
  return (
    value === null ||
    !domain ||
    (isNumber && Number.isInteger(Number(value)) && value >= domain.min && value <= domain.max)
  );
}

/** A column of lists that are the rows of a matrix. Their `size`, and some properties, may be unknown until the fit. */
export function matrixSchema(
  name: string,
  element: DataType,
  size: number | undefined,
  properties: Properties = {},
  tags: readonly string[] = [],
): ColumnSchema & { readonly type: ListType } {
  return {
    name,
    // Arrow and Parquet readers refuse a fixed size of 0.
    type: { kind: "list", element, ...(size ? { size } : {}) },
    tags: addTags(tags, ["continuous", "list"]),
    properties: {
      ...withoutUndefined(properties),
      ...(size !== undefined && { value_count: { min: size, max: size } }),
    },
  };
}
