// Pieces that several relational operators are made of.
import {
  addTags,
  BINARY,
  bytesVector,
  type ColumnSchema,
  type DataType,
  dataError,
  type FixedArray,
  type FixedVector,
  type FlatVector,
  quote,
  type Scope,
  suggest,
  usageError,
  type Vector,
  withoutIds,
} from "@millrace/core";
import { flatten, nonZeroRows, sequence, validityOf } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../../graph/graph.ts";
import type { Column } from "../../graph/nodes.ts";
import type { OperatorSpec } from "../../spec/operator.ts";
import { asNumbers } from "../../spec/options.ts";
import { requireScalars } from "../../statistics/tuples.ts";

/** One item, or a list of distinct ones. */
export const oneOrMore = <Item extends z.ZodType>(item: Item) =>
  z.union([
    item,
    z
      .array(item)
      .min(1)
      .refine((items) => new Set(items).size === items.length, "must not repeat an entry"),
  ]);

export const Names = () => oneOrMore(z.string());
export const Directions = () => z.union([z.boolean(), z.array(z.boolean())]).default(true);

export const listOf = <Item>(given: Item | readonly Item[]): Item[] => [given].flat() as Item[];

/** For `mapPaths`, of an operator whose files are these options. */
export const pathOptions =
  (...options: string[]) =>
  (step: OperatorSpec, replace: (path: string) => string): OperatorSpec => {
    const given = options.filter((option) => typeof step[option] === "string");
    return { ...step, ...Object.fromEntries(given.map((option) => [option, replace(step[option] as string)])) };
  };

/** Whether each of `count` keys is descending. */
export function descendingKeys(ascending: boolean | readonly boolean[], count: number): boolean[] {
  if (typeof ascending === "boolean") return Array.from({ length: count }, () => !ascending);
  if (ascending.length === count) return ascending.map((up) => !up);
  throw usageError(`ascending has ${ascending.length} values for ${count} keys. Give one for all, or one for each.`);
}

/** The selected column that an option names. */
export function selectedColumn(columns: readonly Column[], option: string, name: string): Column {
  const found = columns.find((column) => column.name === name);
  if (found) return found;
  const names = columns.map((column) => column.name);
  throw usageError(`${option} names ${quote(name)}, which is not selected. ${suggest(name, names)}`);
}

export function asScalarNumbers(graph: Graph, column: Column): Column {
  requireScalars(column);
  return asNumbers(graph, column);
}

/** A continuous column computed from `source`, whose ids, if it had any, it no longer holds. */
export function derivedSchema(name: string, type: DataType, source: ColumnSchema): ColumnSchema {
  return { name, type, tags: addTags(source.tags, ["continuous"]), properties: withoutIds(source).properties };
}

/** Values that sort as they should. Only decimals need changing: they are bytes in two's complement. */
export function sortableValues(scope: Scope, values: FlatVector): FlatVector {
  if (values.layout !== "bytes" || values.type.kind !== "decimal") return values;
  const first = values.offsets[0];
  const offsets = scope.copy(Int32Array, values.offsets);
  const bytes = scope.copy(Uint8Array, values.bytes.subarray(first, offsets[values.length]));
  for (let row = 0; row <= values.length; row++) offsets[row] -= first;
  for (let row = 0; row < values.length; row++) if (offsets[row] < offsets[row + 1]) bytes[offsets[row]] ^= 0x80;
  return bytesVector(BINARY, offsets, bytes, values.valid);
}

/** A scalar column as a key of a barrier. */
export function sortKey(graph: Graph, column: Column): Column {
  requireScalars(column);
  return column.type.kind === "decimal" ? graph.mapElements(column, BINARY, sortableValues) : column;
}

/** Drops the rows in which a column is missing. Returns the function that carries a column over. */
export const keepPresent = (graph: Graph, column: Column): ((column: Column) => Column) =>
  graph.chooseRows([column], (scope, [vector]) => {
    const valid = validityOf(scope, vector);
    return valid ? nonZeroRows(scope, valid) : sequence(scope, vector.length);
  });

export const fixedOf = <Values extends FixedArray = Float64Array>(scope: Scope, vector: Vector): FixedVector<Values> =>
  flatten(scope, vector) as FixedVector<Values>;

/** Returns sums of integers modulo 2^64, unless the same sums as float64 show that one has wrapped. */
export function checkedIntegerSums(wrapped: FixedVector, rounded: FixedVector): FixedVector {
  const sums = rounded.values as Float64Array;
  for (let row = 0; row < sums.length; row++) {
    if (Math.abs(sums[row]) <= 2 ** 62 || wrapped.valid?.[row] === 0) continue;
    if (Math.abs(sums[row] - Number(wrapped.values[row])) > 2 ** 63)
      throw dataError(
        `A sum of about ${sums[row].toPrecision(3)} does not fit int64. Convert the column to float64 first.`,
      );
  }
  return wrapped;
}

export const infiniteValue = () =>
  dataError("A value is infinite, so there is no mean. Put Clip before this operator.");
