import { FLOAT64, isFloat, isNested } from "@millrace/core";
import * as z from "zod";
import { fittedTypeOf, isSingle } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import { asNumbers } from "../spec/options.ts";
import { warnOfNoValues } from "../statistics/column-statistics.ts";
import { isWhole } from "../statistics/numbers.ts";
import { fitQuantiles, type Quantile } from "../statistics/quantiles.ts";
import { AddBinaryCols, type Filling, fillWith, withFlags } from "./fill-missing.ts";

export const NOTHING_FILLED = "nothing is filled in";

function middle({ below, above }: Quantile): number {
  if (isWhole(below) && isWhole(above)) return Number(BigInt(below) + BigInt(above)) / 2;
  return below === above ? Number(below) : Number(below) / 2 + Number(above) / 2;
}

function fill(graph: Graph, given: Column): Filling {
  const before = asNumbers(graph, given);
  if (isNested(before.type)) return { before: given, after: given };
  const fitted = fitQuantiles(graph, before, 2);
  if (fitted.result?.length === 0) warnOfNoValues(graph, before, NOTHING_FILLED);
  const median = fitted.result?.length ? middle(fitted.result[0]) : Number.NaN;
  const floats = isFloat(before.type) ? before : graph.cast(before, FLOAT64);
  const mayFail = Number.isNaN(median);
  return {
    before,
    after: fillWith(graph, floats, mayFail ? null : isSingle(fittedTypeOf(before)) ? Math.fround(median) : median, [
      fitted,
    ]),
    mayFail,
  };
}

/** Replaces missing scalars with the exact median. It is not rounded, so integers become float64. */
export const fillMedian = defineOperator({
  name: "FillMedian",
  options: () => z.strictObject({ addBinaryCols: AddBinaryCols() }),
  plan({ graph, columns, options }) {
    const fillings = columns.map((column) => fill(graph, column));
    return withFlags(graph, fillings, options.addBinaryCols);
  },
});
