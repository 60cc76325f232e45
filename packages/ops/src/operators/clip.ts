import {
  type DataType,
  elementType,
  type FixedVector,
  FLOAT64,
  integerRange,
  isFloat,
  isInteger,
  isNumeric,
  usageError,
} from "@millrace/core";
import { clipValues } from "@millrace/kernels";
import * as z from "zod";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../operator.ts";
import { Bound, constantFor, requireType } from "../options.ts";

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

/** Limits values to a range. Missing stays missing, and a fractional bound turns integers into float64. */
export const clip = defineOperator({
  name: "Clip",
  options: z
    .strictObject({ minValue: Bound.optional(), maxValue: Bound.optional() })
    .refine(({ minValue, maxValue }) => (minValue ?? maxValue) !== undefined, "give minValue, maxValue or both"),
  plan: ({ graph, columns, options: { minValue, maxValue } }) =>
    columns.map((given) => {
      if (elementType(given.type).kind === "null") return given;
      requireType(
        given,
        "numbers, dates or timestamps",
        (type) => isNumeric(type) || type.kind === "date" || type.kind === "timestamp",
      );
      const fractional = [minValue, maxValue].some((bound) => typeof bound === "number" && !Number.isInteger(bound));
      const column = fractional && isInteger(elementType(given.type)) ? graph.cast(given, FLOAT64) : given;
      const [low, high] = boundsFor(column, minValue, maxValue);
      return graph.mapElements(
        column,
        elementType(column.type),
        (scope, values) => clipValues(scope, values as FixedVector, low, high),
        { kernel: () => ({ kind: "clip", low, high }) },
      );
    }),
});
