import { defineOperator } from "../../spec/operator.ts";
import { NoOptions } from "../../spec/options.ts";
import { wholeRowKey } from "./join-keys.ts";
import { keepPresent } from "./shared.ts";

/** The first of the rows that agree in the selected columns, in their order. Missing agrees with missing. */
export const distinct = defineOperator({
  name: "Distinct",
  options: NoOptions,
  plan({ graph, columns }) {
    const carry = keepPresent(graph, graph.firstRows("first row", wholeRowKey(graph, columns)));
    return { columns: columns.map(carry), carry };
  },
});
