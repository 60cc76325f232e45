import type { DataType } from "@millrace/core";
import { fillPositions } from "@millrace/kernels";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { withOrigin } from "../graph/origin.ts";
import { defineOperator } from "../spec/operator.ts";
import { asNumbers } from "../spec/options.ts";
import { fitMoments, fitPositionMoments } from "../statistics/column-statistics.ts";
import { NOTHING_FILLED } from "./fill-median.ts";
import { AddBinaryCols, type Filling, fillWith, withFlags } from "./fill-missing.ts";
import { ScalingOptions } from "./normalize.ts";
import { hasPositions, mapPositions, type PositionFunction } from "./per-position.ts";

function fillColumn(graph: Graph, before: Column, type: DataType): Filling {
  const fitted = fitMoments(graph, before, NOTHING_FILLED);
  const mean = fitted.result?.count ? fitted.result.mean.value : null;
  return { before, after: fillWith(graph, graph.cast(before, type), mean, [fitted]), mayFail: mean === null };
}

const filling = ({ means }: { means: Float64Array }): PositionFunction => ({
  size: means.length,
  fills: true,
  apply: (scope, out, numbers, valid) => fillPositions(scope, numbers, valid, means, out),
});

function fillLists(graph: Graph, before: Column, type: DataType): Filling {
  const fitted = fitPositionMoments(graph, before, NOTHING_FILLED);
  const after = withOrigin(mapPositions(graph, before, type, fitted, filling, true), { kind: "same", source: before });
  return { before, after, mayFail: fitted.result?.means.includes(Number.NaN) ?? true };
}

/** Replaces missing scalars and list elements with the mean: with `perPosition`, that of their place in the list. */
export const fillMean = defineOperator({
  name: "FillMean",
  options: () => ScalingOptions().extend({ addBinaryCols: AddBinaryCols() }),
  plan({ graph, columns, options }) {
    const fillings = columns.map((column) => {
      const fill = hasPositions(column, options.perPosition) ? fillLists : fillColumn;
      return fill(graph, asNumbers(graph, column), { kind: options.outDtype });
    });
    return withFlags(graph, fillings, options.addBinaryCols);
  },
});
