import { addTags, dataError, type FixedVector, quote } from "@millrace/core";
import { rescaleValues } from "@millrace/kernels";
import * as z from "zod";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../operator.ts";
import { FloatDtype, requireNumbers } from "../options.ts";
import { type Moments, moments } from "../statistics/moments.ts";

/** A column's moments, with the rules for an infinite value and for no values at all. */
export function fitMoments(graph: Graph, column: Column): Fitted<Moments> {
  requireNumbers(column);
  const fitted = graph.summarise(column.name, [column], moments);
  const name = quote(column.name);
  if (fitted.result?.infinite)
    throw dataError(`${name} has an infinite value, so it has no mean. Put Clip before this operator.`);
  if (fitted.result?.count === 0) graph.warn(`${name} had no values to fit on, so its output is always missing.`);
  return fitted;
}

/** `(x - mean) / deviation`, or `x - mean` where the deviation is 0 or undefined. Missing stays missing. */
export const normalize = defineOperator({
  name: "Normalize",
  options: z.strictObject({ outDtype: FloatDtype.default("float64") }),
  plan: ({ graph, columns, options }) =>
    columns.map((column) => {
      const fitted = fitMoments(graph, column);
      const type = { kind: options.outDtype };
      const scaled = graph.mapElements(
        column,
        type,
        (scope, values) =>
          rescaleValues(scope, values as FixedVector, fitted.result!.mean, fitted.result!.deviation || 1, type),
        {
          needs: [fitted],
          kernel: () => ({ kind: "rescale", centre: fitted.result!.mean, divisor: fitted.result!.deviation || 1 }),
        },
      );
      return { ...scaled, tags: addTags(column.tags, ["continuous"]) };
    }),
});
