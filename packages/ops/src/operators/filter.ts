import { typeName, usageError } from "@millrace/core";
import * as z from "zod";
import { checkExpression, columnFinder, ExpressionText, keepRowsWhere, planExpression } from "../expressions/index.ts";
import { defineOperator } from "../spec/operator.ts";

/** Keeps the rows for which the SQL condition `where` is true, in order. Rows for which it is unknown are dropped. */
export const filter = defineOperator({
  name: "Filter",
  options: () => z.strictObject({ where: ExpressionText() }),
  plan(planning) {
    const { graph, columns, options } = planning;
    const expression = checkExpression(options.where, columnFinder(planning));
    const { type } = expression.term;
    if (type.kind !== "bool" && type.kind !== "null")
      throw usageError(`where must be a condition, such as "price > 0", but it gives ${typeName(type)}.`);
    const test = planExpression(graph, expression, columns[0], { name: options.where, tags: [], properties: {} });
    const carry = keepRowsWhere(graph, test);
    return { columns: columns.map(carry), carry };
  },
});
