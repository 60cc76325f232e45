import {
  type BytesVector,
  type DataType,
  elementType,
  type FixedVector,
  FLOAT64,
  integerRange,
  isFloat,
  isInteger,
  isNumber,
  parseValue,
  usageError,
} from "@millrace/core";
import { clipDecimals, clipValues } from "@millrace/kernels";
import * as z from "zod";
import { fittedTypeOf, isSingle } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { withOrigin } from "../graph/origin.ts";
import { defineOperator } from "../spec/operator.ts";
import { asNumbers, Bound, constantFor, isDecimal, requireType } from "../spec/options.ts";
import { warnOfNoValues } from "../statistics/column-statistics.ts";
import { fitQuantileValues } from "../statistics/quantiles.ts";

type Limit = z.output<ReturnType<typeof Bound>> | undefined;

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
function clipAsDecimals(graph: Graph, column: Column, minValue: Limit, maxValue: Limit): Column {
  const type = elementType(column.type);
  const [low, high] = [minValue, maxValue].map((bound) => parseValue(type, bound) as bigint | undefined);
  if (low !== undefined && high !== undefined && low > high) throw usageError("minValue is greater than maxValue.");
  const clipped = graph.mapElements(column, type, (scope, values) =>
    clipDecimals(scope, values as BytesVector, low, high),
  );
  return withOrigin(clipped, { kind: "same", source: column });
}

/** The bounds are seldom whole, so integers become float64 whatever they turn out to be. */
function clipToQuantiles(graph: Graph, given: Column, shares: readonly number[]): Column {
  const numbers = asNumbers(graph, given);
  const fitted = fitQuantileValues(graph, numbers, shares);
  if (fitted.result?.length === 0) warnOfNoValues(graph, numbers, "nothing is clipped");
  const column = isFloat(elementType(numbers.type)) ? numbers : graph.cast(numbers, FLOAT64);
  const [low, high] = limitsOf(FLOAT64).map((unbounded, at) => {
    const bound = fitted.result?.[at] ?? Number.NaN;
    if (Number.isNaN(bound)) return unbounded;
    return isSingle(fittedTypeOf(numbers)) ? Math.fround(bound) : bound;
  });
  return graph.mapElements(
    column,
    elementType(column.type),
    (scope, values) => clipValues(scope, values as FixedVector, low, high),
    { needs: [fitted], kernel: () => ({ kind: "clip", low, high }) },
  );
}

const Share = () => z.number().min(0).max(1);
const Shares = () =>
  z.tuple([Share(), Share()]).refine(([low, high]) => low <= high, "must be [low, high], in that order");

/** Limits values to a range, which is given or lies between two quantiles. Missing stays missing. */
export const clip = defineOperator({
  name: "Clip",
  options: () =>
    z
      .strictObject({ minValue: Bound().optional(), maxValue: Bound().optional(), quantiles: Shares().optional() })
      .refine(
        ({ minValue, maxValue, quantiles }) => ((minValue ?? maxValue) === undefined) !== (quantiles === undefined),
        "give minValue, maxValue or both, or else quantiles",
      ),
  plan: ({ graph, columns, options: { minValue, maxValue, quantiles } }) =>
    columns.map((given) => {
      if (quantiles) return clipToQuantiles(graph, given, quantiles);
      if (elementType(given.type).kind === "null") return given;
      if (isDecimal(elementType(given.type)) && holdsBounds(given, [minValue, maxValue]))
        return clipAsDecimals(graph, given, minValue, maxValue);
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
