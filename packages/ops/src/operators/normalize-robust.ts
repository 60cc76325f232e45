import type { DataType } from "@millrace/core";
import type { Centre } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import { asContinuous, asNumbers, FloatDtype } from "../spec/options.ts";
import { infiniteColumn, warnOfNoValues } from "../statistics/column-statistics.ts";
import { isWhole } from "../statistics/numbers.ts";
import { fitQuantiles, interpolate, type Quantile } from "../statistics/quantiles.ts";
import { isRounding, rescale } from "./normalize.ts";

const NO_SCALE = { centre: { value: Number.NaN, pivot: 0n, remainder: Number.NaN }, divisor: 1 };

function scaleOf(column: Column, quartiles: readonly Quantile[]): { centre: Centre; divisor: number } {
  const median = interpolate(quartiles[1]);
  // Integers are measured from one near the median, so that those past 2^53 keep their digits.
  const areWhole = quartiles.every(({ below, above }) => isWhole(below) && isWhole(above));
  const pivot = areWhole ? BigInt(quartiles[1].below) : 0n;
  const [low, remainder, high] = quartiles.map((each) =>
    interpolate(areWhole ? { ...each, below: BigInt(each.below) - pivot, above: BigInt(each.above) - pivot } : each),
  );
  const spread = high - low;
  if (!Number.isFinite(spread)) throw infiniteColumn(column, "interquartile range");
  return {
    centre: { value: median, pivot, remainder },
    divisor: spread > 0 && !isRounding(column, spread, median) ? spread : 1,
  };
}

function scale(graph: Graph, column: Column, type: DataType): Column {
  const fitted = fitQuantiles(graph, column, 4);
  const { result } = fitted;
  if (result?.length === 0) warnOfNoValues(graph, column);
  return rescale(graph, column, type, fitted, result && (result.length > 0 ? scaleOf(column, result) : NO_SCALE));
}

/** `(x - median) / (q75 - q25)`, from exact quantiles, or `x - median` where those two are equal. Missing stays missing. */
export const normalizeRobust = defineOperator({
  name: "NormalizeRobust",
  options: () => z.strictObject({ outDtype: FloatDtype().default("float64") }),
  plan: ({ graph, columns, options }) =>
    columns.map((column) => asContinuous(scale(graph, asNumbers(graph, column), { kind: options.outDtype }))),
});
