import { expect, test } from "vitest";
import { expectRefusal, run, runSpec } from "./support.js";

const numbers = (type) => ({ x: `[1.5, 2.5, NULL, 2.5, 8]::${type}[]`, k: "[1, 1, 1, 2, 2]" });

test.each([
  [{ op: "Categorify" }],
  [{ op: "Normalize" }],
  [{ op: "NormalizeMinMax" }],
  [{ op: "LogOp" }],
  [{ op: "FillMissing", fillVal: 1 }],
  [{ op: "FillMedian" }],
  [{ op: "FillMean" }],
  [{ op: "Clip", minValue: 2, maxValue: 3 }],
  [{ op: "Bucketize", boundaries: [2.5] }],
  [{ op: "Bucketize", quantiles: 2 }],
  [{ op: "Derive", expr: "x * 2" }],
  [{ op: "DifferenceLag", partitionCols: "k" }],
  [{ op: "ReduceDtypeSize" }],
  [{ op: "TargetEncoding", target: "x", kfold: 1 }, ["k"]],
  [{ op: "JoinGroupby", contCols: ["x"], stats: ["sum", "mean", "min", "std"] }, ["k"]],
  [{ op: "Groupby", groupbyCols: ["k"], aggs: ["sum", "mean", "max", "median"] }],
])("%j gives decimals what it gives floats", async (op, columns = ["x"]) => {
  const { output } = await run(op, numbers("DECIMAL(10, 2)"), undefined, columns);
  expect(output).toEqual((await run(op, numbers("DOUBLE"), undefined, columns)).output);
});

test("ids that were exported as decimals match the same integers", async () => {
  const { output } = await run({ op: "Categorify" }, { x: "[7, 8, 7]::DECIMAL(38, 0)[]" }, { x: "[8, 9]" });
  expect(output.x).toEqual([4, 2]);
});

const USERS = {
  user: "[{'country': 'fr', 'age': 20}, {'country': 'jp', 'age': 30}, NULL, {'country': 'fr', 'age': 40}]",
  events: "[[{'item': 5}, {'item': 6}], [], [{'item': 6}], NULL]",
};

test("a struct's fields are selected by path, and those of a list of structs as lists", async () => {
  const branches = [
    { columns: ["user.country", "events.item"], ops: [{ op: "Categorify" }] },
    { columns: ["user.age"], ops: [{ op: "Normalize" }] },
  ];
  expect((await runSpec({ branches }, USERS)).output).toEqual({
    "user.country": [3, 4, 1, 3],
    "events.item": [[4, 3], [], [3], null],
    "user.age": [-1, 0, null, 1],
  });
});

test("a column with a field's name comes first, and a misspelt field is named", async () => {
  const both = { ...USERS, "user.age": "[1, 2, 3, 4]" };
  expect((await run([], both, undefined, ["user.age"])).output).toEqual({ "user.age": [1, 2, 3, 4] });
  await expectRefusal(() => run([], USERS, undefined, ["user.contry"]), "usage", /user\.country/);
});
