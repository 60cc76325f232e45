import {
  allocateFixed,
  BOOL,
  elementType,
  type FixedVector,
  type FlatVector,
  isNested,
  type ListVector,
  plainColumn,
  quote,
  type Scope,
  type Value,
  type Vector,
} from "@millrace/core";
import { fillValues, flatten, repeat } from "@millrace/kernels";
import * as z from "zod";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import { Constant, constantFor, isId } from "../spec/options.ts";

export const AddBinaryCols = () => z.boolean().default(false);

export interface Filling {
  readonly before: Column;
  readonly after: Column;
  /** Set where the fill value is fitted, and so may itself be missing. */
  readonly mayFail?: boolean;
}

function isMissing(scope: Scope, { valid, length }: FlatVector): FlatVector {
  const flags = allocateFixed<Int32Array>(scope, BOOL, length);
  for (let row = 0; row < length; row++) flags.values[row] = valid ? 1 - valid[row] : 0;
  return flags;
}

/** `<column>_filled`: true where a value was replaced. A list whose elements were filled has a flag for each. */
function filledFlag(graph: Graph, { before, after, mayFail }: Filling): Column {
  const name = `${before.name}_filled`;
  if (before === after) {
    const schema = plainColumn({ name, type: BOOL });
    return graph.mapRows([before], [schema], (scope, [{ length }]) => [repeat(scope, BOOL, false, length)])[0];
  }
  const missing = graph.mapElements(before, BOOL, isMissing);
  const schema = plainColumn({ name, type: missing.type });
  if (!mayFail) return { ...schema, slot: missing.slot };
  const stillMissing = graph.mapElements(after, BOOL, isMissing);
  return graph.mapRows([missing, stillMissing], [schema], (scope, [was, is]) => [butNot(scope, was, is)])[0];
}

/** The flags of `was` that are not in `is`. Both have one shape. */
function butNot(scope: Scope, was: Vector, is: Vector): Vector {
  if (was.layout === "list") return { ...was, elements: butNot(scope, was.elements, (is as ListVector).elements) };
  const [left, right] = [was, is].map((flags) => (flatten(scope, flags) as FixedVector<Int32Array>).values);
  const flags = allocateFixed<Int32Array>(scope, BOOL, was.length);
  for (let row = 0; row < flags.length; row++) flags.values[row] = left[row] & ~right[row];
  return flags;
}

/** The filled columns, then perhaps a flag for each. */
export const withFlags = (graph: Graph, fillings: readonly Filling[], addBinaryCols: boolean): Column[] => [
  ...fillings.map(({ after }) => after),
  ...(addBinaryCols ? fillings.map((filling) => filledFlag(graph, filling)) : []),
];

/** The value as the column will hold it, if that is one of floats. */
function asFloat({ type }: Column, value: Value): number | null | undefined {
  const { kind } = elementType(type);
  if (kind !== "float32" && kind !== "float64") return undefined;
  if (value === null) return null;
  return kind === "float32" ? Math.fround(Number(value)) : Number(value);
}

/** A step that puts a value in place of each missing scalar or list element. */
export function fillWith(graph: Graph, column: Column, value: Value, needs: readonly Fitted<unknown>[] = []): Column {
  const filled = graph.mapElements(
    column,
    elementType(column.type),
    (scope, values) => fillValues(scope, values, value),
    {
      needs,
      fill: needs.length > 0 ? asFloat(column, value) : undefined,
      kernel: value === null ? undefined : () => ({ kind: "fill", value }),
    },
  );
  return isId(column, value) ? { ...filled, properties: column.properties } : filled;
}

const Options = () =>
  z.strictObject({
    fillVal: Constant().default(0),
    elements: z.boolean().default(false),
    addBinaryCols: AddBinaryCols(),
  });

function fill(graph: Graph, column: Column, { fillVal, elements }: z.output<ReturnType<typeof Options>>): Column {
  const type = elementType(column.type);
  if (isNested(type)) return column;
  if (column.type.kind === "list" && !elements) {
    graph.warn(`${quote(column.name)} is a list, and is left as it is. Set elements: true to fill its elements.`);
    return column;
  }
  // A column that is all null has no type of its own, and takes the fill's.
  const kind = typeof fillVal === "string" ? "string" : typeof fillVal === "boolean" ? "bool" : "float64";
  const typed = type.kind === "null" ? graph.cast(column, { kind }) : column;
  return fillWith(graph, typed, constantFor(typed, "fillVal", fillVal));
}

/** Replaces missing scalars with `fillVal`, and with `elements` those of lists too. Types are unchanged. */
export const fillMissing = defineOperator({
  name: "FillMissing",
  options: Options,
  plan({ graph, columns, options }) {
    const fillings = columns.map((before) => ({ before, after: fill(graph, before, options) }));
    return withFlags(graph, fillings, options.addBinaryCols);
  },
});
