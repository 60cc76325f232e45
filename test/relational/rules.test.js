import { rmSync } from "node:fs";
import {
  columnSimilarity,
  Dataset,
  groupby,
  joinExternal,
  joinGroupby,
  sort,
  targetEncoding,
  Workflow,
} from "millrace";
import { expect, test } from "vitest";
import { parquet, readRows, readTypes, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";
import { branch, writeEvents } from "./support.js";

const file = (sql) => writeQuery(workspace()("data.parquet"), sql);
const values = (names, rows) => file(`FROM (VALUES ${rows}) AS t(${names})`);
const transform = async (workflow, files) => {
  const out = workspace()("out");
  const report = await workflow.transform(await Dataset.open(files)).toParquet(out);
  return { report, rows: await readRows(out) };
};

test("any of the fit's files is encoded out of fold later, and new data needs no target", async () => {
  const [first, second] = [
    await writeEvents(workspace()("a.parquet"), 1, 50),
    await writeEvents(workspace()("b.parquet"), 2, 70),
  ];
  const { workflow, rows } = await runWorkflow(branch(["k"], targetEncoding({ target: "x" })), [first, second]);
  const fresh = await file(`SELECT k FROM ${parquet(second)}`);
  const mixed = await transform(workflow, [fresh, second]);
  expect(mixed.report.targetEncoding).toEqual({ rule: "both", outOfFoldRows: 70, allFoldsRows: 70 });
  expect(mixed.rows.slice(70)).toEqual(rows.slice(50));
  const allFolds = await runWorkflow(branch(["k"], targetEncoding({ target: "x", kfold: 1 })), [first, second], fresh);
  expect(mixed.rows.slice(0, 70)).toEqual(allFolds.rows);
});

test("TargetEncoding counts a missing key, skips missing targets, and takes targetMean and outCol", async () => {
  const fit = await values("k, y", "('a', 1), ('a', NULL), (NULL, 1), (NULL, 1), (NULL, 1)");
  const encoding = targetEncoding({ target: "y", kfold: 1, pSmooth: 1, targetMean: 0.5, outCol: "encoded" });
  const { rows } = await runWorkflow(branch(["k"], encoding), fit, await values("k", "('a'), (NULL), ('new')"));
  expect(rows).toEqual([{ encoded: 0.75 }, { encoded: 0.875 }, { encoded: 0.5 }]);
});

test("JoinGroupby gives a missing count for an unseen key", async () => {
  const spec = branch(["k"], joinGroupby({ contCols: "x" }));
  const { rows } = await runWorkflow(
    spec,
    await values("k, x", "(1, 2), (1, 3)"),
    await values("k", "(1), (2), (NULL)"),
  );
  expect(rows).toEqual([{ k_count: 2n }, { k_count: null }, { k_count: null }]);
});

test("Groupby joins a session that spans files, keeps the key's type and sums float32 in float64", async () => {
  const files = [];
  for (const x of [16777216, 1, 2]) files.push(await file(`SELECT 5::TINYINT AS session, ${x}::FLOAT AS x`));
  const { rows, out } = await runWorkflow(
    branch(["session", "x"], groupby({ groupbyCols: "session", aggs: "sum" })),
    files,
  );
  expect(rows).toEqual([{ session: 5, x_sum: 16777219 }]);
  expect((await readTypes(out)).session).toBe("TINYINT");
});

test("no rows give no rows", async () => {
  const spec = branch(["k", "x"], sort({ by: "x" }), groupby({ groupbyCols: "k", aggs: ["list", "median"] }));
  expect((await runWorkflow(spec, await file("SELECT 1 AS k, 2 AS x LIMIT 0"))).rows).toEqual([]);
});

test("the side table is saved with the workflow", async () => {
  const [table, data] = [await values("id, name", "(2, 'two')"), await values("k", "(1), (2)")];
  const { saved } = await runWorkflow(branch(["k"], joinExternal({ table, on: "k", onExt: "id" })), data);
  rmSync(table);
  expect((await transform(await Workflow.load(saved), data)).rows).toEqual([
    { k: 1, id: null, name: null },
    { k: 2, id: 2, name: "two" },
  ]);
});

test.each([
  ["inner", 8],
  ["cosine", 8 / (5 * Math.sqrt(5))],
  [
    "tfidf",
    (8 * Math.log(2) ** 2) / (Math.hypot(3 * Math.log(4), 4 * Math.log(2)) * Math.hypot(2 * Math.log(2), Math.log(4))),
  ],
])("ColumnSimilarity with %s", async (metric, expected) => {
  const leftFeatures = await values("row, col, value", "(3, 2, 1), (0, 1, 4), (0, 0, 3), (3, 1, 2)");
  const { rows } = await runWorkflow(
    branch([["a", "b"]], columnSimilarity({ leftFeatures, metric })),
    await values("a, b", "(0, 3), (0, 9), (NULL, 0)"),
  );
  expect(rows).toEqual([{ a_b_sim: expect.closeTo(expected, 5) }, { a_b_sim: 0 }, { a_b_sim: 0 }]);
});

test("a list that cannot fit is refused by name, though the same group can be summarised", async () => {
  const data = await file("SELECT 1 AS k, i AS x FROM range(1600000) AS t(i)");
  const run = (aggs) =>
    runWorkflow(branch(["k", "x"], groupby({ groupbyCols: "k", aggs })), data, data, { memory: "256MiB" });
  await expect(run("list")).rejects.toThrow(/"x_list" of Groupby.*one group has/);
  expect((await run(["median", "nunique"])).rows).toEqual([{ k: 1, x_median: 799999.5, x_nunique: 1600000n }]);
});

test("wrong plans and impossible sums are refused by name", async () => {
  const data = await values("k, s, x, l", "(1, 'a', 9223372036854775807, [1]), (1, 'b', 1, [2])");
  const refuses = (spec, message) => expect(runWorkflow(spec, data)).rejects.toThrow(message);
  const beside = (op) => ({ branches: [{ columns: ["k"], ops: [op] }, { columns: ["x"] }] });
  const table = await values("k, s", "(1, 'a'), (1, 'b')");
  await refuses(beside(sort({ by: "k" })), /different rows/);
  await refuses(beside(joinExternal({ table, on: "k" })), /different rows/);
  await refuses(branch(["k", "s"], joinExternal({ table, on: "k" })), /"s" is both selected and a column of/);
  await refuses(branch(["k"], joinExternal({ table, on: "k", onExt: "s", columnsExt: "s" })), /can never match/);
  await refuses(branch(["l"], sort({ by: "l" })), /"l" is list<int32>, but this needs scalars/);
  await refuses(
    branch(["s"], groupby({ groupbyCols: "k", sortCols: "x" })),
    /sortCols names "x", which is not selected/,
  );
  await refuses(branch(["s"], groupby({ groupbyCols: "k", aggs: "mean" })), /"s" is string, but this needs numbers/);
  await refuses(branch(["x"], groupby({ groupbyCols: "k", aggs: "sum" })), /"x_sum" of Groupby.*does not fit int64/);
});

test("served rows equal the batch output, with a join that repeats rows, folds and a sort", async () => {
  const table = await values("k, v", "(7, 'a'), (1, 'b'), (7, 'c')");
  const spec = {
    before: [joinExternal({ table, on: "k" }), sort({ by: "v", ascending: false })],
    branches: [{ columns: ["v"], ops: [targetEncoding({ target: "x" })] }, { columns: ["k", "v"] }],
  };
  const fit = await writeEvents(workspace()("events.parquet"), 1, 50);
  const { workflow, rows } = await runWorkflow(spec, fit, await values("k", "(1), (NULL), (7)"));
  await workflow.prepare();
  expect(rows.map(({ v }) => v)).toEqual(["c", "b", "a", null]);
  expect(workflow.transformRows([{ k: 1 }, { k: null }, { k: 7 }])).toEqual(rows);
});
