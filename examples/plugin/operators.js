// Two operators that Millrace does not have. From this folder:
//   millrace run DATA --workflow workflow.yaml --plugin operators.js --out OUT
import { defineOperator, mapNumbers, numbersOf, requireNumbers, z } from "millrace/plugin";

const FLOAT32 = { kind: "float32" };

/** Not fitted: puts an hour or an angle on a circle, as `<column>_sin` and `<column>_cos`. */
export const cyclical = defineOperator({
  name: "Cyclical",
  options: z.strictObject({ period: z.number().positive() }),
  plan: ({ graph, columns, options }) =>
    columns.flatMap((column) => {
      requireNumbers(column);
      return Object.entries({ sin: Math.sin, cos: Math.cos }).map(([suffix, wave]) => {
        const onCircle = (x) => wave((2 * Math.PI * x) / options.period);
        const output = graph.mapElements(column, FLOAT32, (scope, values) =>
          mapNumbers(scope, values, FLOAT32, onCircle),
        );
        return { ...output, name: `${column.name}_${suffix}` };
      });
    }),
});

/** A statistic. Since its states merge, it runs on any number of threads or workers, and can be updated. */
const largestMagnitude = {
  over: "values",
  empty: () => 0,
  add(largest, { values }, { scope }) {
    const counts = (x, row) => values.valid?.[row] !== 0 && Number.isFinite(x);
    return numbersOf(scope, values).reduce(
      (most, x, row) => (counts(x, row) ? Math.max(most, Math.abs(x)) : most),
      largest,
    );
  },
  merge: (left, right) => Math.max(left, right),
  finish: (largest) => largest,
  save: (largest) => largest,
  load: (saved) => z.number().parse(saved),
};

/** Fitted: divides by the largest finite magnitude, so that zeros stay zeros. */
export const maxAbsScale = defineOperator({
  name: "MaxAbsScale",
  options: z.strictObject({}),
  plan: ({ graph, columns }) =>
    columns.map((column) => {
      requireNumbers(column);
      const largest = graph.summarise(column.name, [column], largestMagnitude);
      const scale = (x) => x / (largest.result || 1);
      return graph.mapElements(column, FLOAT32, (scope, values) => mapNumbers(scope, values, FLOAT32, scale), {
        needs: [largest],
      });
    }),
});
