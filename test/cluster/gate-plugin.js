import { existsSync, writeFileSync } from "node:fs";
import { defineOperator } from "@millrace/ops";
import * as z from "zod";

const nap = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);

/** Passes values through, but holds its task while the gate is shut, so that a test can strike in the middle of one. */
export const gate = defineOperator({
  name: "Gate",
  options: z.strictObject({ folder: z.string() }),
  plan: ({ graph, columns, options: { folder } }) =>
    columns.map((column) =>
      graph.mapElements(column, column.type, (_scope, values) => {
        if (existsSync(`${folder}/shut`)) writeFileSync(`${folder}/held-${process.pid}`, "");
        while (existsSync(`${folder}/shut`)) nap();
        return values;
      }),
    ),
});

/** Passes values through, after asking for this much memory. */
export const hog = defineOperator({
  name: "Hog",
  options: z.strictObject({ mebibytes: z.number() }),
  plan: ({ graph, columns, options }) =>
    columns.map((column) =>
      graph.mapElements(column, column.type, (scope, values) => {
        scope.allocate(Uint8Array, options.mebibytes * 2 ** 20);
        return values;
      }),
    ),
});
