import { ordinalsBeside } from "../../graph/graph.ts";
import type { Column } from "../../graph/nodes.ts";
import { defineOperator } from "../../spec/operator.ts";
import { NoOptions } from "../../spec/options.ts";
import { wholeRowKey } from "./join-keys.ts";

/** The first of the rows that agree in the selected columns, in their order. Missing agrees with missing. */
export const distinct = defineOperator({
  name: "Distinct",
  options: NoOptions,
  plan({ graph, columns }) {
    const key = wholeRowKey(graph, columns);
    const firsts = graph.barrier("firsts", { groupBy: [key], keepsLoneRow: true });
    const ordered = graph.barrier("order", { orderBy: [{ column: firsts.carry(ordinalsBeside(key.slot)) }] });
    const carry = (column: Column) => ordered.carry(firsts.carry(column));
    return { columns: columns.map(carry), carry };
  },
});
