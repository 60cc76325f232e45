import { type DataType, elementType, type FixedVector, isFloat } from "@millrace/core";
import { type Centre, rescaleValues } from "@millrace/kernels";
import * as z from "zod";
import { fittedTypeOf } from "../graph/fitted-type.ts";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { withOrigin } from "../graph/origin.ts";
import { defineOperator } from "../spec/operator.ts";
import { asContinuous, asNumbers, FloatDtype } from "../spec/options.ts";
import { fitMoments, fitPositionMoments } from "../statistics/column-statistics.ts";
import { mapNumbers } from "../statistics/numbers.ts";
import { hasPositions, mapPositions, scaling } from "./per-position.ts";

export const ScalingOptions = () =>
  z.strictObject({
    outDtype: FloatDtype().default("float64"),
    perPosition: z.boolean().default(false),
  });

const isWideInteger = ({ kind }: DataType): boolean => kind === "int64" || kind === "uint64";

/** Whether floats near `size` that lie this far apart differ only by rounding, as 0.3 and 0.1 + 0.2 do. */
export function isRounding(column: Column, spread: number, size: number): boolean {
  const type = fittedTypeOf(column);
  const epsilon = !isFloat(type) ? 0 : type.kind === "float64" ? Number.EPSILON : 2 ** -23;
  return spread <= 2 * epsilon * Math.abs(size);
}

const divisorOf = (column: Column, deviation: number, mean: number): number =>
  deviation > 0 && !isRounding(column, deviation, mean) ? deviation : 1;

/** A step that gives `(x - centre) / divisor`. The scale is undefined until `fitted` is. */
export function rescale(
  graph: Graph,
  column: Column,
  type: DataType,
  fitted: Fitted<unknown>,
  scale: { readonly centre: Centre; readonly divisor: number } | undefined,
): Column {
  const [wasPivoted, isPivoted] = [fittedTypeOf(column), elementType(column.type)].map(isWideInteger);
  // Only 64-bit integers have the pivot taken from them first, which rounds differently. Later data goes the fit's way.
  if (scale && wasPivoted && !isPivoted) {
    const [pivot, { remainder }] = [Number(scale.centre.pivot), scale.centre];
    const apply = (x: number) => (x - pivot - remainder) / scale.divisor;
    const scaled = graph.mapElements(column, type, (scope, values) => mapNumbers(scope, values, type, apply));
    return withOrigin(scaled, {
      kind: "function",
      source: column,
      invert: (y) => y * scale.divisor + scale.centre.value,
    });
  }
  const centre =
    scale && (wasPivoted ? scale.centre : { value: scale.centre.value, pivot: 0n, remainder: scale.centre.value });
  return graph.mapElements(
    column,
    type,
    (scope, values) => rescaleValues(scope, values as FixedVector, centre!, scale!.divisor, type),
    { needs: [fitted], kernel: () => ({ kind: "rescale", centre: centre!, divisor: scale!.divisor }) },
  );
}

function standardise(graph: Graph, column: Column, type: DataType): Column {
  const fitted = fitMoments(graph, column);
  const { result } = fitted;
  return rescale(
    graph,
    column,
    type,
    fitted,
    result && { centre: result.mean, divisor: divisorOf(column, result.deviation, result.mean.value) },
  );
}

const standardisePositions = (graph: Graph, column: Column, type: DataType): Column =>
  mapPositions(graph, column, type, fitPositionMoments(graph, column), ({ means, deviations }) =>
    scaling(
      means,
      deviations.map((deviation, position) => divisorOf(column, deviation, means[position])),
    ),
  );

/** `(x - mean) / deviation`, or `x - mean` where the deviation is undefined, or 0 up to rounding. Missing stays missing. */
export const normalize = defineOperator({
  name: "Normalize",
  options: ScalingOptions,
  plan: ({ graph, columns, options }) =>
    columns.map((column) => {
      const scale = hasPositions(column, options.perPosition) ? standardisePositions : standardise;
      return asContinuous(scale(graph, asNumbers(graph, column), { kind: options.outDtype }));
    }),
});
