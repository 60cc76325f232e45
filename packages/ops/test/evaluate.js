import { plainColumn, typeName, valuesOf, vectorOf } from "@millrace/core";
import { createArena } from "@millrace/kernels";
import { builtInOperators, compile, Pipeline } from "@millrace/ops";

const scope = createArena(2 ** 24).open("test");

/** Runs Derive over columns, each of which is its type in SQL, its type here and its values. */
export function evaluateOver(columns, expr, options = { name: "result" }) {
  scope.reset();
  const input = Object.entries(columns).map(([name, [, type]]) => plainColumn({ name, type }));
  const spec = { branches: [{ columns: ["*"], ops: [{ op: "Derive", expr, ...options }] }] };
  const [output] = compile(builtInOperators, { spec, input, fitted: {} }).outputs;
  const pipeline = new Pipeline([output.slot], {});
  const vectors = pipeline.sources.map(({ name }) => vectorOf(scope, columns[name][1], columns[name][2]));
  const [result] = pipeline.run(scope, vectors, { rows: vectors[0].length, ordinal: 0 });
  return { type: typeName(output.type), values: valuesOf(result) };
}
