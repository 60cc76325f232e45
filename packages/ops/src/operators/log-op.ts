import { FLOAT32 } from "@millrace/core";
import { logOfOnePlus } from "@millrace/kernels";
import { withOrigin } from "../graph/origin.ts";
import { defineOperator } from "../spec/operator.ts";
import { asContinuous, asNumbers, NoOptions } from "../spec/options.ts";
import { mapNumbers } from "../statistics/numbers.ts";

/** Fewer, such as a served row, take less time than a call of the kernel. The results are the same. */
const LEAST_KERNEL_ROWS = 64;

/** `ln(1 + x)` as float32. -1 gives negative infinity; anything lower, or missing, gives missing. */
export const logOp = defineOperator({
  name: "LogOp",
  options: NoOptions,
  plan: ({ graph, columns }) =>
    columns.map((given) => {
      const column = asNumbers(graph, given);
      const logs = graph.mapElements(column, FLOAT32, (scope, values) =>
        values.length < LEAST_KERNEL_ROWS
          ? mapNumbers(scope, values, FLOAT32, Math.log1p)
          : logOfOnePlus(scope, values),
      );
      return asContinuous(withOrigin(logs, { kind: "function", source: column, invert: Math.expm1 }));
    }),
});
