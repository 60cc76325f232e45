import { FLOAT64, INT32, plainColumn, valuesOf, vectorOf } from "@millrace/core";
import { createArena } from "@millrace/kernels";
import { BarrierPlan, builtInOperators, compile } from "@millrace/ops";
import { expect, test } from "vitest";

test.each([
  [
    [1, 1, 1, 1, 1],
    [[10, 11], [12, 13], [14]],
  ],
  [
    [2, 0, 1, 1, 1],
    [[10, 10], [12, 13], [14]],
  ],
])("rows with the counts %j are repeated a few at a time", (counts, expected) => {
  const scope = createArena(2 ** 20).open("test");
  const input = [plainColumn({ name: "items", type: { kind: "list", element: INT32 } })];
  const spec = { branches: [{ columns: ["items"], ops: [{ op: "Explode" }] }] };
  const [{ slot }] = compile(builtInOperators, { spec, input, fitted: {} }).outputs;
  const columns = [vectorOf(scope, FLOAT64, counts), vectorOf(scope, INT32, [10, 11, 12, 13, 14])];
  const batches = [...new BarrierPlan([slot.node]).repeated(scope, columns, 2)];
  expect(batches.map(([items]) => valuesOf(items))).toEqual(expected);
});
