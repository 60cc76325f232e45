// What the operator PCA and the engine, which computes its components, agree on.
import {
  dataError,
  type FixedVector,
  type ListVector,
  type NumberArray,
  quote,
  type Scope,
  usageError,
  type Vector,
} from "@millrace/core";
import { countValid, flatten } from "@millrace/kernels";
import * as z from "zod";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import type { ComponentsStatistic, SavedTable } from "../graph/statistic.ts";
import { commonLength, requireFlatLists, statedLength } from "./list-length.ts";

/** The table has a row for each place of the lists, with its mean and a list of its loadings on the components. */
export const COMPONENT_FIELDS = ["mean", "loadings"] as const;

const SavedSpectrum = z.lazy(() =>
  z.object({
    /** Of each component. Those that are only rounding are 0. */
    variances: z.array(z.number().min(0)),
    totalVariance: z.number().min(0),
    passes: z.int().min(1),
    /** The largest `|Cv - variance * v| / variance` among the components. It is 0 if they come from the whole covariance. */
    residual: z.number().min(0),
  }),
);
export type Spectrum = z.output<typeof SavedSpectrum>;

export const tooManyComponents = (name: string, components: number, has: string, most: number) =>
  usageError(
    `${quote(name)} has ${has}, too few for ${components} ${components === 1 ? "component" : "components"}. ${most > 0 ? `Set components to ${most} or fewer.` : "Fit on more data."}`,
  );

export const infiniteElement = (name: string) =>
  dataError(`${quote(name)} has a value that is infinite, or too large to square. Put Clip before this operator.`);

/** A batch's numbers, row after row. Its lists must have one length, which is `width` if that is given. */
export function denseRows(scope: Scope, name: string, vector: Vector, width?: number) {
  const lists = vector as ListVector;
  if (lists.valid?.includes(0))
    throw dataError(
      `${quote(name)} has a missing list. Drop such rows with Dropna, or put Stack and FillMean before this operator.`,
    );
  const length = commonLength(name, lists, width) ?? 0;
  const { values, valid } = flatten(scope, lists.elements) as FixedVector<NumberArray>;
  if (valid && countValid(scope, valid) < valid.length)
    throw dataError(`${quote(name)} has missing values. Put FillMean, with perPosition: true, before this operator.`);
  return { values, width: length };
}

export function fitComponents(
  graph: Graph,
  column: Column,
  statistic: ComponentsStatistic,
): Fitted<{ readonly table?: SavedTable; readonly spectrum: Spectrum }> {
  const { name } = column;
  requireFlatLists(column, "Join columns into one list with Stack.");
  const width = statedLength(column) ?? Number.POSITIVE_INFINITY;
  if (statistic.components > width) throw tooManyComponents(name, statistic.components, `lists of ${width}`, width);
  const { pass, result } = graph.decompose(name, column, statistic);
  if (!result) return { pass, result };
  const { data: spectrum } = SavedSpectrum.safeParse(result.folded);
  if (spectrum?.variances.length !== statistic.components)
    throw dataError(`The saved components of ${quote(name)} are damaged. Fit the workflow again.`);
  return { pass, result: { table: result.table, spectrum } };
}
