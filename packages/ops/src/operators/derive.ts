import { elementType, isNested, MillraceError, withoutIds } from "@millrace/core";
import * as z from "zod";
import {
  checkExpression,
  columnFinder,
  type Expression,
  ExpressionText,
  mapExpression,
  planExpression,
} from "../expressions/index.ts";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";

function attempt(text: string, find: (name: string) => Column): Expression | MillraceError {
  try {
    return checkExpression(text, find);
  } catch (error) {
    if (error instanceof MillraceError) return error;
    throw error;
  }
}

/** For a list, `x` is the list if the expression takes one, as `length(x)` does, and otherwise each element. */
function deriveFrom(graph: Graph, given: Column, text: string, find: (name: string) => Column): Column {
  const column = withoutIds(given);
  const binding = (x: Column) => (name: string) => (name === "x" || name === "X" ? x : find(name));
  const whole = attempt(text, binding(column));
  if (!(whole instanceof MillraceError)) {
    const { value_count: _lengths, ...scalarProperties } = column.properties;
    const shrunk = column.type.kind === "list" && whole.term.type.kind !== "list";
    const schema = shrunk
      ? { ...column, tags: column.tags.filter((tag) => tag !== "list"), properties: scalarProperties }
      : column;
    return planExpression(graph, whole, column, schema);
  }
  if (column.type.kind !== "list" || isNested(elementType(column.type))) throw whole;
  const each = checkExpression(text, binding({ ...column, type: elementType(column.type) }));
  if (each.columns.length > 1 || isNested(each.term.type)) throw whole;
  return mapExpression(graph, column, each);
}

/**
 * Evaluates the SQL expression `expr` for each selected column, which it calls `x`. With `name`, it is evaluated
 * once, refers to columns by their names, and gives that one column: in `before`, beside the input's.
 */
export const derive = defineOperator({
  name: "Derive",
  options: () => z.strictObject({ expr: ExpressionText(), name: z.string().min(1).optional() }),
  plan(planning) {
    const { graph, columns, options } = planning;
    const { expr, name } = options;
    const find = columnFinder(planning);
    if (name === undefined) return columns.map((column) => deriveFrom(graph, column, expr, find));
    const derived = planExpression(graph, checkExpression(expr, find), columns[0], { name, tags: [], properties: {} });
    if (!planning.keepsInput) return [derived];
    const replaces = columns.some((column) => column.name === name);
    return replaces ? columns.map((column) => (column.name === name ? derived : column)) : [...columns, derived];
  },
});
