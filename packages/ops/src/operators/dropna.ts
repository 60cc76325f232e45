import { bothValid, nonZeroRows, sequence, validityOf } from "@millrace/kernels";
import { defineOperator } from "../spec/operator.ts";
import { NoOptions } from "../spec/options.ts";

/** Drops the rows in which any selected column is missing. A list with missing elements is not itself missing. */
export const dropna = defineOperator({
  name: "Dropna",
  options: NoOptions,
  plan({ graph, columns }) {
    const carry = graph.chooseRows(columns, (scope, vectors) => {
      const valid = vectors.map((vector) => validityOf(scope, vector)).reduce((a, b) => bothValid(scope, a, b));
      return valid ? nonZeroRows(scope, valid) : sequence(scope, vectors[0].length);
    });
    return { columns: columns.map(carry), carry };
  },
});
