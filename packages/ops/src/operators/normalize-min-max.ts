import type { DataType } from "@millrace/core";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { withOrigin } from "../graph/origin.ts";
import { defineOperator } from "../spec/operator.ts";
import { asContinuous, asNumbers } from "../spec/options.ts";
import { fitPositionRanges, fitRange } from "../statistics/column-statistics.ts";
import { isWhole, mapNumbers } from "../statistics/numbers.ts";
import { isRounding, rescale, ScalingOptions } from "./normalize.ts";
import { hasPositions, mapPositions, scaling } from "./per-position.ts";

const CONSTANT_RESULT = 0.5;

function toUnitRange(graph: Graph, column: Column, type: DataType): Column {
  const fitted = fitRange(graph, column);
  const { min, max } = fitted.result ?? { min: Number.NaN, max: Number.NaN };
  const [low, high] = [Number(min), Number(max)];
  const span = isWhole(min) && isWhole(max) ? Number(BigInt(max) - BigInt(min)) : high - low;
  const divisor = isRounding(column, span, high) ? 0 : span;
  if (divisor !== 0 && divisor !== Number.POSITIVE_INFINITY) {
    const centre = isWhole(min)
      ? { value: low, pivot: BigInt(min), remainder: 0 }
      : { value: low, pivot: 0n, remainder: low };
    return rescale(graph, column, type, fitted, { centre, divisor });
  }
  // Halving keeps a range that is wider than the largest float from overflowing.
  const apply = divisor === 0 ? () => CONSTANT_RESULT : (x: number) => (x / 2 - low / 2) / (high / 2 - low / 2);
  const scaled = graph.mapElements(column, type, (scope, values) => mapNumbers(scope, values, type, apply));
  return withOrigin(scaled, { kind: "function", source: column, invert: (y) => low * (1 - y) + high * y });
}

const positionsToUnitRange = (graph: Graph, column: Column, type: DataType): Column =>
  mapPositions(graph, column, type, fitPositionRanges(graph, column), ({ mins, maxes }) => {
    const isConstant = (position: number) =>
      mins[position] <= maxes[position] && isRounding(column, maxes[position] - mins[position], maxes[position]);
    // An infinite divisor makes every value of a constant position 0, before the offset.
    const spans = mins.map((min, position) =>
      isConstant(position) ? Number.POSITIVE_INFINITY : maxes[position] - min,
    );
    return scaling(
      mins,
      spans,
      mins.map((_, position) => (isConstant(position) ? CONSTANT_RESULT : 0)),
    );
  });

/** `(x - min) / (max - min)`, not clamped, or 0.5 where the two are equal up to rounding. Missing stays missing. */
export const normalizeMinMax = defineOperator({
  name: "NormalizeMinMax",
  options: ScalingOptions,
  plan: ({ graph, columns, options }) =>
    columns.map((column) => {
      const scale = hasPositions(column, options.perPosition) ? positionsToUnitRange : toUnitRange;
      return asContinuous(scale(graph, asNumbers(graph, column), { kind: options.outDtype }));
    }),
});
