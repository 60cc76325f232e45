import {
  type ColumnSchema,
  clamp,
  type FixedVector,
  type FlatVector,
  isNested,
  MiB,
  type PlainVector,
  type Scope,
  sumOf,
  type Vector,
  vectorBytes,
} from "@millrace/core";
import { concat, fillValues, flatten, nonZeroRows, slice } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import type { Planning } from "../spec/operator.ts";
import type { Expression } from "./check.ts";

export { checkExpression } from "./as-fitted.ts";
export type { Expression } from "./check.ts";

export const ExpressionText = () => z.string().min(1).max(1_000_000);

/** About the most that the parts of an expression hold at once: a share of the arena, within bounds. */
const WORKING = { share: 1 / 32, least: 2 * MiB, most: 8 * MiB };
const PART_BYTES_PER_ROW = 32;

/** Finds a column by its name. As in SQL, case does not matter, among the selected ones, unless two differ only by it. */
export const columnFinder =
  ({ columns, column }: Pick<Planning<unknown>, "columns" | "column">) =>
  (name: string): Column => {
    try {
      return column(name);
    } catch (error) {
      const alike = columns.filter((other) => other.name.toLowerCase() === name.toLowerCase());
      if (alike.length !== 1) throw error;
      return alike[0];
    }
  };

/** Goes a few rows at a time, so that a long expression needs no more memory than a short one. */
function evaluate(scope: Scope, { term, size }: Expression, vectors: readonly Vector[]): PlainVector {
  const rows = vectors[0].length;
  const over = (within: Scope, start: number, end: number) => {
    const columns = vectors.map((vector) => flatten(within, slice(within, vector, start, end)));
    return term.evaluate({ scope: within, rows: end - start, columns, live: null });
  };
  if (rows < 2) return over(scope, 0, rows);
  const bytes = size * (rows * PART_BYTES_PER_ROW + sumOf(vectors, vectorBytes) / vectors.length);
  const workingBytes = clamp(scope.arena.capacity * WORKING.share, WORKING.least, WORKING.most);
  const step = Math.ceil(rows / Math.ceil(bytes / workingBytes));
  using temporary = scope.fork();
  using held = scope.fork();
  const pieces: PlainVector[] = [];
  for (let start = 0; start < rows; start += step) {
    pieces.push(concat(step >= rows ? scope : held, [over(temporary, start, Math.min(rows, start + step))]));
    temporary.reset();
  }
  return step >= rows ? pieces[0] : concat(scope, pieces);
}

/** A step for an expression of one column, applied to each scalar or list element. A dictionary is evaluated once. */
export const mapExpression = (graph: Graph, column: Column, expression: Expression): Column =>
  graph.mapElements(
    column,
    expression.term.type,
    (scope, values) => evaluate(scope, expression, [values]) as FlatVector,
  );

/** A step that evaluates an expression. One that reads no column has as many rows as `beside`. */
export function planExpression(
  graph: Graph,
  expression: Expression,
  beside: Column,
  output: Omit<ColumnSchema, "type">,
): Column {
  const inputs = expression.columns.length > 0 ? expression.columns : [beside];
  const schema = { ...output, type: expression.term.type };
  if (inputs.length === 1 && !isNested(inputs[0].type) && !isNested(schema.type))
    return { ...schema, slot: mapExpression(graph, inputs[0], expression).slot };
  return graph.mapRows(inputs, [schema], (scope, vectors) => [evaluate(scope, expression, vectors)])[0];
}

/** A flag for each row, which is not zero where the condition is true. */
export const truthOf = (scope: Scope, condition: Vector): Int32Array =>
  (fillValues(scope, flatten(scope, condition) as FixedVector, false) as FixedVector<Int32Array>).values;

/** Drops the rows for which a condition is not true. Returns the function that carries a column over. */
export const keepRowsWhere = (graph: Graph, condition: Column): ((column: Column) => Column) =>
  graph.chooseRows([condition], (scope, [vector]) => nonZeroRows(scope, truthOf(scope, vector)));
