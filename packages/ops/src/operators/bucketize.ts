import {
  allocateFixed,
  elementType,
  type FixedVector,
  type FlatVector,
  INT32,
  idProperties,
  isFloat,
  isNumeric,
  quote,
  type Scope,
  usageError,
} from "@millrace/core";
import { boundariesBelow, fillValues, repeat } from "@millrace/kernels";
import * as z from "zod";
import { withBuckets } from "../graph/buckets.ts";
import { fittedTypeOf } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import {
  asCategorical,
  asNumbers,
  Bound,
  constantFor,
  isDecimal,
  perColumn,
  requireType,
  settingsFor,
} from "../spec/options.ts";
import { warnOfNoValues } from "../statistics/column-statistics.ts";
import type { Numeric } from "../statistics/numbers.ts";
import { fitQuantiles, interpolate, type Quantile } from "../statistics/quantiles.ts";

const MOST_QUANTILES = 100_000;

/** The number of boundaries at or below a 64-bit integer, which is not rounded. */
function exactBucket(boundaries: readonly Numeric[], value: Numeric): number {
  let [low, high] = [0, boundaries.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (boundaries[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The function that counts the boundaries at or below each value. */
function bucketing(boundaries: readonly Numeric[]): (scope: Scope, vector: FlatVector) => FlatVector {
  // Rounding a 64-bit integer cannot carry it across a boundary that is below 2^53.
  const roundable = boundaries.every((boundary) => Math.abs(Number(boundary)) < 2 ** 53);
  const rounded = Float64Array.from(boundaries, Number);
  return (scope, vector) => {
    const { values, valid, length } = vector as FixedVector;
    // For a served row, copying the boundaries into the arena would take longer than searching them.
    if (roundable && length > 1)
      return fillValues(scope, boundariesBelow(scope, vector as FixedVector, rounded), boundaries.length);
    const buckets = allocateFixed<Int32Array>(scope, INT32, length);
    for (let row = 0; row < length; row++)
      buckets.values[row] = valid?.[row] === 0 ? boundaries.length : exactBucket(boundaries, values[row]);
    return buckets;
  };
}

function toBuckets(graph: Graph, column: Column, boundaries: readonly Numeric[]): Column {
  const { length } = boundaries;
  const properties = { ...idProperties(length + 1), num_boundaries: length };
  const buckets = graph.mapElements(column, INT32, bucketing(boundaries));
  return asCategorical(withBuckets(buckets, { kind: "ranges", boundaries }), properties);
}

function byBoundaries(graph: Graph, column: Column, given: readonly z.output<ReturnType<typeof Bound>>[]): Column {
  const boundaries = given.map((boundary) => {
    if (typeof boundary === "number") return boundary;
    return (
      /^-?\d+$/.test(String(boundary)) ? BigInt(String(boundary)) : constantFor(column, "A boundary", boundary)
    ) as Numeric;
  });
  const fall = boundaries.findIndex((boundary, at) => boundary < boundaries[at - 1]);
  if (fall >= 0) {
    throw usageError(
      `The boundaries of ${quote(column.name)} must ascend, but ${given[fall]} follows ${given[fall - 1]}. Sort them.`,
    );
  }
  return toBuckets(graph, column, boundaries);
}

/**
 * For each distinct quantile of integers, the first integer that reaches it. Nothing is rounded. Later data may have
 * `fractions`, which are compared with the quantile itself.
 */
function wholeBoundaries(quantiles: readonly Quantile[], fractions: boolean): Numeric[] {
  const parts = BigInt(quantiles[0].parts);
  const scaled = quantiles.map(
    ({ below, above, steps }) => BigInt(below) * parts + (BigInt(above) - BigInt(below)) * BigInt(steps),
  );
  return [...new Set(scaled)].map((value) =>
    fractions
      ? Number(value / parts) + Number(value % parts) / Number(parts)
      : value / parts + BigInt(value % parts > 0n),
  );
}

function byQuantiles(graph: Graph, column: Column, parts: number): Column {
  const fitted = fitQuantiles(graph, column, parts);
  const quantiles = fitted.result ?? [];
  if (fitted.result?.length === 0) warnOfNoValues(graph, column);
  if (quantiles.length === 0) {
    const missing = (scope: Scope, { length }: FlatVector) => repeat(scope, INT32, null, length) as FlatVector;
    return asCategorical(graph.mapElements(column, INT32, missing, { needs: [fitted] }));
  }
  const boundaries = isFloat(fittedTypeOf(column))
    ? [...new Set(quantiles.map(interpolate))].filter((boundary) => !Number.isNaN(boundary))
    : wholeBoundaries(quantiles, isFloat(elementType(column.type)));
  return toBuckets(graph, column, boundaries);
}

/** The number of boundaries at or below each value, as int32. Missing goes to the last bucket. */
export const bucketize = defineOperator({
  name: "Bucketize",
  options: () =>
    z
      .strictObject({
        boundaries: perColumn(z.array(Bound())).optional(),
        quantiles: z.int().min(2).max(MOST_QUANTILES).optional(),
      })
      .refine(({ boundaries, quantiles }) => !boundaries !== !quantiles, "give either boundaries or quantiles"),
  plan({ graph, columns, options: { boundaries, quantiles } }) {
    const names = columns.map(({ name }) => name);
    const lists = boundaries && settingsFor<z.output<ReturnType<typeof Bound>>[]>("boundaries", boundaries, names);
    return columns.map((given, at) => {
      const column = [fittedTypeOf(given), elementType(given.type)].some(isDecimal) ? asNumbers(graph, given) : given;
      const accepted = ["bool", "null", "date", "timestamp"];
      requireType(column, "numbers, dates or timestamps", (type) => isNumeric(type) || accepted.includes(type.kind));
      return lists ? byBoundaries(graph, column, lists[at]) : byQuantiles(graph, column, quantiles!);
    });
  },
});
