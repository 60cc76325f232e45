import {
  type DataType,
  elementType,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  integerRange,
  isFloat,
  isInteger,
  isNumber,
  parseValue,
  usageError,
  valuesOf,
  vectorOf,
} from "@millrace/core";
import { clipValues } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { withOrigin } from "../graph/origin.ts";
import { defineOperator } from "../spec/operator.ts";
import { Bound, constantFor, isDecimal, requireType } from "../spec/options.ts";

type Limit = z.output<typeof Bound> | undefined;

function limitsOf(type: DataType): readonly [number | bigint, number | bigint] {
  if (isFloat(type)) return [Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY];
  return integerRange(isInteger(type) ? type.kind : type.kind === "date" ? "int32" : "int64");
}

function boundsFor(column: Column, minValue: Limit, maxValue: Limit) {
  const [least, greatest] = limitsOf(elementType(column.type));
  const numeric = (bound: Limit) =>
    (typeof bound === "string" && /^-?\d+$/.test(bound) ? BigInt(bound) : bound) as number | bigint;
  const read = (option: string, bound: Limit) => constantFor(column, option, numeric(bound)) as number | bigint;
  const beyond = (bound: Limit, test: (value: number | bigint) => boolean) =>
    bound === undefined || test(numeric(bound));
  // A bound beyond what the type can hold clips nothing.
  const low = beyond(minValue, (value) => value <= least) ? least : read("minValue", minValue);
  const high = beyond(maxValue, (value) => value >= greatest) ? greatest : read("maxValue", maxValue);
  if (low > high) throw usageError("minValue is greater than maxValue.");
  return [low, high] as const;
}

const holdsBounds = ({ type }: Column, bounds: readonly Limit[]): boolean =>
  bounds.every((bound) => bound === undefined || parseValue(elementType(type), bound) !== undefined);

/** Decimals keep their type and every digit. */
function clipDecimals(graph: Graph, column: Column, minValue: Limit, maxValue: Limit): Column {
  const type = elementType(column.type);
  const [low, high] = [minValue, maxValue].map((bound) => parseValue(type, bound) as bigint | undefined);
  if (low !== undefined && high !== undefined && low > high) throw usageError("minValue is greater than maxValue.");
  const clipOne = (value: bigint | null) =>
    value === null ? null : low !== undefined && value < low ? low : high !== undefined && value > high ? high : value;
  const clipped = graph.mapElements(
    column,
    type,
    (scope, values) => vectorOf(scope, type, (valuesOf(values) as (bigint | null)[]).map(clipOne)) as FlatVector,
  );
  return withOrigin(clipped, { kind: "same", source: column });
}

/** Limits values to a range. Missing stays missing, and a fractional bound turns integers into float64. */
export const clip = defineOperator({
  name: "Clip",
  options: z
    .strictObject({ minValue: Bound.optional(), maxValue: Bound.optional() })
    .refine(({ minValue, maxValue }) => (minValue ?? maxValue) !== undefined, "give minValue, maxValue or both"),
  plan: ({ graph, columns, options: { minValue, maxValue } }) =>
    columns.map((given) => {
      if (elementType(given.type).kind === "null") return given;
      if (isDecimal(elementType(given.type)) && holdsBounds(given, [minValue, maxValue]))
        return clipDecimals(graph, given, minValue, maxValue);
      requireType(
        given,
        "numbers, dates or timestamps",
        (type) => isNumber(type) || type.kind === "date" || type.kind === "timestamp",
      );
      const fractional = [minValue, maxValue].some((bound) => typeof bound === "number" && !Number.isInteger(bound));
      const needsFloats = isDecimal(elementType(given.type)) || (fractional && isInteger(elementType(given.type)));
      const column = needsFloats ? graph.cast(given, FLOAT64) : given;
      const [low, high] = boundsFor(column, minValue, maxValue);
      return graph.mapElements(
        column,
        elementType(column.type),
        (scope, values) => clipValues(scope, values as FixedVector, low, high),
        { kernel: () => ({ kind: "clip", low, high }) },
      );
    }),
});
