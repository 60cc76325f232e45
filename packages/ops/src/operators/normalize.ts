import type { DataType, FixedVector } from "@millrace/core";
import { type Centre, rescaleValues } from "@millrace/kernels";
import * as z from "zod";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../operator.ts";
import { asContinuous, FloatDtype } from "../options.ts";
import { fitMoments, fitPositionMoments } from "../statistics/column-statistics.ts";
import { hasPositions, mapPositions, scaling } from "./per-position.ts";

export const ScalingOptions = z.strictObject({
  outDtype: FloatDtype.default("float64"),
  perPosition: z.boolean().default(false),
});

/** A step that gives `(x - centre) / divisor`. The scale is undefined until `fitted` is. */
export function rescale(
  graph: Graph,
  column: Column,
  type: DataType,
  fitted: Fitted<unknown>,
  scale: { readonly centre: Centre; readonly divisor: number } | undefined,
): Column {
  return graph.mapElements(
    column,
    type,
    (scope, values) => rescaleValues(scope, values as FixedVector, scale!.centre, scale!.divisor, type),
    { needs: [fitted], kernel: () => ({ kind: "rescale", ...scale! }) },
  );
}

function standardise(graph: Graph, column: Column, type: DataType): Column {
  const fitted = fitMoments(graph, column);
  const { result } = fitted;
  return rescale(graph, column, type, fitted, result && { centre: result.mean, divisor: result.deviation || 1 });
}

const standardisePositions = (graph: Graph, column: Column, type: DataType): Column =>
  mapPositions(graph, column, type, fitPositionMoments(graph, column), ({ means, deviations }) =>
    scaling(
      means,
      deviations.map((deviation) => deviation || 1),
    ),
  );

/** `(x - mean) / deviation`, or `x - mean` where the deviation is 0 or undefined. Missing stays missing. */
export const normalize = defineOperator({
  name: "Normalize",
  options: ScalingOptions,
  plan: ({ graph, columns, options }) =>
    columns.map((column) => {
      const scale = hasPositions(column, options.perPosition) ? standardisePositions : standardise;
      return asContinuous(scale(graph, column, { kind: options.outDtype }));
    }),
});
