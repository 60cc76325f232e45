import { allocateFixed, BOOL, type FlatVector, isNested, plainColumn, type Scope } from "@millrace/core";
import { fillValues, repeat } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../operator.ts";
import { Constant, constantFor } from "../options.ts";

function isMissing(scope: Scope, { valid, length }: FlatVector): FlatVector {
  const flags = allocateFixed<Int32Array>(scope, BOOL, length);
  for (let row = 0; row < length; row++) flags.values[row] = valid ? 1 - valid[row] : 0;
  return flags;
}

/** `<column>_filled`: true where a scalar is missing. Lists are never filled, so theirs is false. */
export function filledFlag(graph: Graph, column: Column): Column {
  const schema = plainColumn({ name: `${column.name}_filled`, type: BOOL });
  if (!isNested(column.type)) return { ...schema, slot: graph.mapElements(column, BOOL, isMissing).slot };
  return graph.mapRows([column], [schema], (scope, [{ length }]) => [repeat(scope, BOOL, false, length)])[0];
}

function fill(graph: Graph, column: Column, given: unknown): Column {
  if (isNested(column.type)) return column;
  // A column that is all null has no type of its own, and takes the fill's.
  const kind = typeof given === "string" ? "string" : typeof given === "boolean" ? "bool" : "float64";
  const typed = column.type.kind === "null" ? graph.cast(column, { kind }) : column;
  const value = constantFor(typed, "fillVal", given);
  return graph.mapElements(typed, typed.type, (scope, values) => fillValues(scope, values, value), {
    kernel: () => ({ kind: "fill", value }),
  });
}

/** Replaces missing scalars with `fillVal`. Types are unchanged, and list elements are not touched. */
export const fillMissing = defineOperator({
  name: "FillMissing",
  options: z.strictObject({ fillVal: Constant.default(0), addBinaryCols: z.boolean().default(false) }),
  plan: ({ graph, columns, options }) => [
    ...columns.map((column) => fill(graph, column, options.fillVal)),
    ...(options.addBinaryCols ? columns.map((column) => filledFlag(graph, column)) : []),
  ],
});
