import { readdirSync } from "node:fs";
import { Dataset, groupby, joinGroupby, targetEncoding, Workflow } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { branch, draw } from "./support.js";

const file = (sql) => writeQuery(workspace()("data.parquet"), sql);
const STATS = ["count", "sum", "mean", "var", "std", "min", "max"];

/** Floats of many sizes, a large mean with a small variance, and integers past 2^53. Key 0 has half the rows. */
const writeRows = (where = "true", order = "i") =>
  file(`SELECT i, CASE WHEN ${draw(1, 1, 2)} = 0 THEN 0 ELSE nullif(${draw(1, 2, 40)}, 5) END AS k,
      CASE WHEN ${draw(1, 3, 9)} > 0 THEN (${draw(1, 4, 999983)} - 499991) / 7 * pow(10, ${draw(1, 5, 12)} - 6) END AS x,
      1e9::DOUBLE + ${draw(1, 6, 1000)} / 1024 AS t, 9007199254740993 + ${draw(1, 7, 50)} AS big
    FROM range(1500) AS t(i) WHERE ${where} ORDER BY ${order}`);

const GROUPBY = branch(["k", "x", "t", "big"], groupby({ groupbyCols: "k", aggs: STATS }));
const JOIN = branch(["k"], joinGroupby({ contCols: ["x", "t", "big"], stats: STATS }));
const encoding = (kfold) => branch(["k"], targetEncoding({ target: ["x", "big"], kfold, outDtype: "float64" }));

test.each([
  ["Groupby", GROUPBY, "hash(i)"],
  ["JoinGroupby", JOIN, "hash(i)"],
  ["TargetEncoding", encoding(1), "hash(i)"],
  // A row's fold follows from its place.
  ["TargetEncoding with folds", encoding(3), "i"],
])("%s has one answer, to the last bit, for any order, split and spilling", async (_name, spec, order) => {
  const [data, later] = [await writeRows(), await writeRows("i >= 0")];
  const whole = await runWorkflow(spec, data, later, { threads: 1 });
  tune(SPILL_EVERYTHING);
  const reordered = await writeRows("true", order);
  const spilled = await runWorkflow(spec, reordered, spec === GROUPBY ? reordered : later, { threads: 2 });
  expect(spilled.rows).toEqual(whole.rows);
  // A table's name ends in the checksum of its bytes.
  if (spec !== GROUPBY)
    expect(readdirSync(`${spilled.saved}/vocabularies`)).toEqual(readdirSync(`${whole.saved}/vocabularies`));
});

test.each([
  ["JoinGroupby", JOIN],
  ["TargetEncoding", encoding(3)],
  ["both", { branches: [...JOIN.branches, ...encoding(3).branches] }],
])("an update of %s equals one fit, and serves the same", async (_name, spec) => {
  const [first, second, later] = [await writeRows("i < 700"), await writeRows("i >= 700"), await writeRows("i < 200")];
  const whole = await runWorkflow(spec, [first, second], later);
  const { saved } = await runWorkflow(spec, first, later);
  const workflow = await Workflow.load(saved);
  await workflow.update(await Dataset.open(second));
  const out = workspace()("out");
  await workflow.transform(await Dataset.open(later)).toParquet(out);
  expect(await readRows(out)).toEqual(whole.rows);
  await workflow.prepare();
  const asNumbers = (rows) => rows.map((row) => Object.values(row).map((value) => Number(value ?? Number.NaN)));
  expect(asNumbers(workflow.transformRows(await readRows(later)))).toEqual(asNumbers(whole.rows));
  await workflow.dispose();
});

test.each([
  ["in one task", { parallelism: 1 }],
  ["spilled", SPILL_EVERYTHING],
])("operators on one key save the tables that each does alone, %s", async (_name, tuning) => {
  const data = await writeRows();
  const vocabulary = branch(["k"], { op: "Categorify", maxSize: 20, keepCounts: true });
  const counts = branch(["k"], joinGroupby({ contCols: [] }), { op: "Rename", name: "seen" });
  const specs = [vocabulary, encoding(3), counts, JOIN];
  const apart = [];
  for (const spec of specs) apart.push(await runWorkflow(spec, data));
  tune(tuning);
  const together = await runWorkflow({ branches: specs.flatMap(({ branches }) => branches) }, data);
  expect(together.rows).toEqual(together.rows.map((_, at) => Object.assign({}, ...apart.map(({ rows }) => rows[at]))));
  const tablesOf = ({ saved }) => readdirSync(`${saved}/vocabularies`);
  expect(tablesOf(together)).toEqual(apart.flatMap(tablesOf).sort());
});

test("many large states for one key are fitted in little memory", async () => {
  const data = await file("SELECT i % 300 AS k, (i % 2)::INT AS y FROM range(900) t(i)");
  const branches = Array.from({ length: 40 }, (_, at) => ({
    columns: ["k"],
    ops: [targetEncoding({ target: "y", kfold: 255, outCol: `te_${at}` })],
  }));
  const workflow = new Workflow({ branches }, { memory: "256MiB" });
  expect((await workflow.fit(await Dataset.open(data))).rows).toBe(900);
  await workflow.dispose();
});

test("variances lose no digits to a large mean, and Groupby and JoinGroupby agree", async () => {
  const data = await writeRows("k IS NOT NULL");
  const exact = await query(
    `SELECT var_samp(t - 1e9) AS t, var_samp(big - 9007199254740993) AS big, sum(big)::BIGINT AS sum
     FROM ${parquet(data)} GROUP BY k ORDER BY k`,
  );
  const { rows: groups } = await runWorkflow(GROUPBY, data);
  const { rows: joined } = await runWorkflow(
    JOIN,
    data,
    await file(`SELECT DISTINCT k FROM ${parquet(data)} ORDER BY k`),
  );
  expect(groups).toHaveLength(exact.length);
  for (const [at, { t, big, sum }] of exact.entries()) {
    const [group, join] = [groups[at], joined[at]];
    expect([group.t_var / t, group.big_var / big]).toEqual([expect.closeTo(1, 13), expect.closeTo(1, 13)]);
    expect([group.big_sum, join.k_big_sum, join.k_x_sum]).toEqual([sum, sum, group.x_sum]);
    expect([join.k_t_var, join.k_big_var]).toEqual([group.t_var, group.big_var].map(Math.fround));
  }
});

test("a sum and a mean are the same beside a variance, even one that overflows", async () => {
  const data = await file(`SELECT k, if(k = 3, 1e300 * sign(x), x) AS x, big FROM ${parquet(await writeRows())}`);
  const rowsOf = async (aggs) =>
    (await runWorkflow(branch(["k", "x", "big"], groupby({ groupbyCols: "k", aggs })), data)).rows;
  const alone = await rowsOf(["sum", "mean"]);
  expect(alone).toHaveLength(39);
  expect(await rowsOf(["sum", "var", "mean"])).toMatchObject(alone);
});

test("infinities sum, have no mean, and an integer sum by key that overflows is refused", async () => {
  const data = await file(
    "FROM (VALUES (1, 'inf'::DOUBLE, 9223372036854775807), (1, 2, 1), (NULL, '-0.0'::DOUBLE, 1), (NULL, 0, 1)) AS t(k, x, n)",
  );
  const join = (contCols, stats) => runWorkflow(branch(["k"], joinGroupby({ contCols, stats })), data);
  const { rows } = await join("x", ["sum", "min", "max"]);
  expect([rows[0], rows[2]].map(Object.values)).toEqual([
    [Number.POSITIVE_INFINITY, 2, Number.POSITIVE_INFINITY],
    [0, -0, 0],
  ]);
  await expect(join("x", "mean")).rejects.toThrow(/infinite/);
  await expect(join("n", "sum")).rejects.toThrow(/does not fit int64/);
  await expect(runWorkflow(branch(["k", "x"], groupby({ groupbyCols: "k", aggs: "std" })), data)).rejects.toThrow(
    /"x_std" of Groupby.*infinite/,
  );
});
