// What several relational operators do with columns and their values.
import {
  addTags,
  BINARY,
  type ColumnSchema,
  type DataType,
  dataError,
  type FixedArray,
  type FixedVector,
  type Scope,
  type Vector,
  withoutIds,
} from "@millrace/core";
import { flatten, nonZeroRows, sequence, validityOf } from "@millrace/kernels";
import type { Graph } from "../../graph/graph.ts";
import { sortableValues } from "../../graph/groups.ts";
import type { Column } from "../../graph/nodes.ts";
import { asNumbers } from "../../spec/options.ts";
import { requireScalars } from "../../statistics/tuples.ts";

export function asScalarNumbers(graph: Graph, column: Column): Column {
  requireScalars(column);
  return asNumbers(graph, column);
}

/** A continuous column computed from `source`, whose ids, if it had any, it no longer holds. */
export function derivedSchema(name: string, type: DataType, source: ColumnSchema): ColumnSchema {
  return { name, type, tags: addTags(source.tags, ["continuous"]), properties: withoutIds(source).properties };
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
