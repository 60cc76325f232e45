import { decimalText, elementType } from "@millrace/core";
import * as z from "zod";
import { fittedTypeOf } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import { constantFor } from "../spec/options.ts";
import { warnOfNoValues } from "../statistics/column-statistics.ts";
import { fitFrequentValues } from "../statistics/frequent-values.ts";
import { NOTHING_FILLED } from "./fill-median.ts";
import { AddBinaryCols, type Filling, fillWith, withFlags } from "./fill-missing.ts";

function fill(graph: Graph, before: Column, keepCounts: boolean): Filling {
  const fitted = fitFrequentValues(graph, before, { limit: 1, minCount: 0, keepCounts });
  if (fitted.result?.length === 0) warnOfNoValues(graph, before, NOTHING_FILLED);
  let mode = fitted.result?.[0] ?? null;
  const type = fittedTypeOf(before);
  // Later data may have another type than the mode has.
  if (mode !== null && type !== elementType(before.type))
    mode = constantFor(before, "The mode", type.kind === "decimal" ? decimalText(mode as bigint, type.scale) : mode);
  return { before, after: fillWith(graph, before, mode, [fitted]), mayFail: mode === null };
}

/** Replaces missing scalars and list elements with the most frequent value, the smallest on a tie. */
export const fillMode = defineOperator({
  name: "FillMode",
  options: () => z.strictObject({ addBinaryCols: AddBinaryCols(), keepCounts: z.boolean().default(false) }),
  plan({ graph, columns, options }) {
    const fillings = columns.map((column) => fill(graph, column, options.keepCounts));
    return withFlags(graph, fillings, options.addBinaryCols);
  },
});
