import { writeFileSync } from "node:fs";
import { Dataset } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { branch, draw, expectRows, writeEvents } from "./support.js";

const firsts = (data, keys) => query(`FROM ${parquet(data)} QUALIFY i = min(i) OVER (PARTITION BY ${keys}) ORDER BY i`);

function distinct(data, columns, tuning) {
  tune(tuning);
  return runWorkflow({ before: [{ op: "Distinct", columns }], branches: [{ columns: ["*"] }] }, data);
}

test.each([[["k"]], [["s"]], [["x", "d"]], [["big", "s", "tags"]]])(
  "Distinct on %s keeps DuckDB's rows, whether or not repeats are dropped before the sort",
  async (keys) => {
    const data = await writeEvents(workspace()("data.parquet"), 5, 3000);
    const expected = await firsts(data, keys);
    for (const tuning of [{}, { byHash: false }, { taskRows: 700 }, { taskRows: 700, tableBytes: 4096 }])
      expect((await distinct(data, keys, tuning)).rows).toEqual(expected);
  },
);

test("a Groupby of first values by several keys gives each group's first row", async () => {
  const data = await writeEvents(workspace()("data.parquet"), 6, 3000);
  tune({ taskRows: 1100 });
  const spec = branch(["k", "s", "i", "x"], { op: "Groupby", groupbyCols: ["k", "s"], aggs: "first" });
  expect((await runWorkflow(spec, data)).rows).toEqual(
    await query(`SELECT k, s, i AS i_first, x AS x_first FROM ${parquet(data)} WHERE k IS NOT NULL AND s IS NOT NULL
      QUALIFY i = min(i) OVER (PARTITION BY k, s) ORDER BY k, s`),
  );
});

test.each([
  ["few keys are hardly spilled", draw(8, 1, 1000), 32 << 20, 200_000],
  ["keys that outgrow the table are still thinned", `i // 20 * 1000003 + ${draw(8, 1, 2)}`, 6 << 20, 4_000_000],
  ["repeats that come after the probe are left to the merge", "i % 290000", 256 << 20, Number.POSITIVE_INFINITY],
])("%s", async (_, key, tableBytes, mostBytes) => {
  const sql = `SELECT i, ${key} AS k FROM range(400000) t(i)`;
  const data = await writeQuery(workspace()("data.parquet"), sql, "ROW_GROUP_SIZE 8192");
  const { rows, report } = await distinct(data, ["k"], { taskRows: 2 ** 20, tableBytes });
  expect(rows.map(({ i }) => i).join()).toBe((await firsts(data, "k")).map(({ i }) => i).join());
  expect(report.stages[0].spilledBytes).toBeLessThan(mostBytes);
});

test.each([
  "[NULL, [], [NULL], [NULL, NULL], [''], ['', ''], [chr(0)], [chr(1)], ['a', 'b'], ['ab'], ['a' || chr(0) || '0b']]",
  "[NULL, [], [[]], [[], []], [NULL], [[1], [2]], [[1, 2]], [[1], [], [2]], [[NULL]], [[0]], [[-1]], [[255]]]",
  "[NULL, {a: NULL, b: NULL}, {a: 1, b: NULL}, {a: 1, b: []}, {a: 1, b: [0.0::DOUBLE]}, {a: 1, b: [-0.0::DOUBLE]}]",
  "[[{a: 1, b: 'x'}], [{a: 1, b: NULL}], [NULL], [{a: NULL, b: NULL}], [{a: 1, b: 'x'}, NULL]]",
])("Distinct tells apart the values in %s as DuckDB does", async (values) => {
  const sql = `SELECT i, v[1 + ${draw(2, 1, "len(v)")}] AS x FROM range(400) t(i), (SELECT ${values} AS v)`;
  const data = await writeQuery(workspace()("data.parquet"), sql);
  const { rows } = await distinct(data, ["x"], { taskRows: 150 });
  expect(rows.map(({ i }) => i)).toEqual((await firsts(data, "x")).map(({ i }) => i));
});

test("any NaN in a struct agrees with a missing value", async () => {
  const sql = "SELECT i, {a: ['nan'::DOUBLE, -('nan'::DOUBLE), NULL, 1][i + 1]} AS x FROM range(4) t(i)";
  const { rows } = await distinct(await writeQuery(workspace()("data.parquet"), sql), ["x"], {});
  expect(rows.map(({ i }) => i)).toEqual([0n, 3n]);
});

const TUNINGS = [{}, { byHash: false, taskRows: 64 }, SPILL_EVERYTHING];
const on = (...columns) => ({ op: "Distinct", columns });
const firstBy = (keys) => `QUALIFY i = min(i) OVER (PARTITION BY ${keys})`;

test.each([
  [
    "a filter that leaves long gaps",
    [{ op: "Filter", where: "i % 700 < 90 OR i > 2990" }, on("k", "s")],
    `SELECT i, k FROM events WHERE i % 700 < 90 OR i > 2990 ${firstBy("k, s")}`,
  ],
  [
    "another Distinct",
    [on("k", "x"), on("s", "big")],
    `SELECT i, k FROM (FROM events ${firstBy("k, x")}) ${firstBy("s, big")}`,
  ],
  [
    "a Sort",
    [{ op: "Sort", by: "i", ascending: false }, on("k", "s"), { op: "Sort", by: "i" }],
    "SELECT i, k FROM events QUALIFY i = max(i) OVER (PARTITION BY k, s)",
  ],
])("Distinct after %s keeps DuckDB's rows", async (_, before, sql) => {
  const data = await writeEvents(workspace()("data.parquet"), 7, 3000);
  for (const tuning of TUNINGS) {
    tune(tuning);
    const { rows } = await runWorkflow({ before, branches: [{ columns: ["i", "k"] }] }, data);
    await expectRows(rows, data, `${sql} ORDER BY i`);
  }
});

test.each(TUNINGS)(
  "later windows, lags and statistics see only the rows that Distinct kept, with %j",
  async (tuning) => {
    tune(tuning);
    const data = await writeEvents(workspace()("data.parquet"), 8, 3000);
    const ops = [
      { op: "Window", partitionCols: "s", orderBy: "i", rows: 3, aggs: "count" },
      { op: "DifferenceLag", partitionCols: "s" },
      { op: "Normalize" },
    ];
    const { rows } = await runWorkflow(
      { before: [on("k", "s")], branches: ops.map((op) => ({ columns: ["i"], ops: [op] })) },
      data,
    );
    await expectRows(
      rows,
      data,
      `SELECT count(i) OVER (PARTITION BY s ORDER BY i ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING) AS i_count_3,
       CASE WHEN s = lag(s) OVER (ORDER BY i) THEN i - lag(i) OVER (ORDER BY i) END::FLOAT AS i_difference_lag_1,
       (i - avg(i) OVER ()) / stddev(i) OVER () AS i
     FROM (FROM events ${firstBy("k, s")}) kept ORDER BY kept.i`,
    );
  },
);

test("only the key of a row is spilled, however wide the row is", async () => {
  const sql = "SELECT i, i // 2 AS k, md5(i::VARCHAR) AS text FROM range(50000) t(i)";
  const { rows, report } = await distinct(await writeQuery(workspace()("data.parquet"), sql), ["k"], {});
  expect(rows.length).toBe(25_000);
  expect(report.spilledBytes / rows.length).toBeLessThan(24);
});

test("files, shuffles, shards and live rows all keep the same rows", async () => {
  const at = workspace();
  const data = await writeEvents(at("data.parquet"), 9, 3000);
  tune({ taskRows: 400 });
  const { workflow } = await runWorkflow({ before: [on("k", "s")], branches: [{ columns: ["i"] }] }, data);
  const expected = (await firsts(data, "k, s")).map(({ i }) => Number(i));
  const output = workflow.transform(await Dataset.open(data));
  const numbers = (rows) => rows.map(({ i }) => Number(i));
  const split = { early: "i < 500", late: "TRUE" };
  for (const [name, options] of Object.entries({ shuffled: { shuffle: 1 }, split: { split } })) {
    expect((await output.toParquet(at(name), options)).warnings).toEqual([]);
    expect(numbers(await query(`FROM '${at(name)}/**/*.parquet' ORDER BY i`))).toEqual(expected);
  }
  const shards = [[], [], []];
  for (const [index, rows] of shards.entries())
    for await (const batch of output.batches({ shard: { index, count: 3 } })) rows.push(...batch.toArray());
  expect(numbers(shards.flat())).toEqual(expected);
  for (const { length } of shards) expect(Math.abs(length - expected.length / 3)).toBeLessThan(1);
  await workflow.prepare();
  expect(numbers(workflow.transformRows(await query(`SELECT i, k, s FROM ${parquet(data)}`)))).toEqual(expected);
  expect(workflow.transformRows([])).toEqual([]);
});

const COPYING_PLUGIN = `
import { defineOperator, z } from ${JSON.stringify(new URL("../../dist/plugin.js", import.meta.url))};
export default defineOperator({
  name: "Thrice",
  options: z.strictObject({}),
  plan({ graph, columns }) {
    const counting = (scope, length, valueOf) => scope.copy(Int32Array, Int32Array.from({ length }, valueOf));
    const carry = graph.chooseRows(columns, (scope, [{ length }]) => counting(scope, 3 * length, (_, at) => at / 3));
    const type = { kind: "int32" };
    const [copy] = graph.mapRows([carry(columns[0])], [{ name: "copy", type, tags: [], properties: {} }], (scope, [{ length }]) => [
      { layout: "fixed", type, length, valid: null, values: counting(scope, length, (_, at) => at % 3) },
    ]);
    return { columns: [...columns.map(carry), copy], carry };
  },
});`;

test.each(TUNINGS)("copies of one row that a plugin has made are told apart, with %j", async (tuning) => {
  tune(tuning);
  const at = workspace();
  writeFileSync(at("thrice.mjs"), COPYING_PLUGIN);
  const data = await writeQuery(at("data.parquet"), "SELECT i FROM range(500) t(i)");
  const key = { op: "Derive", name: "key", expr: "(i + 7 * copy) % 400", columns: ["copy"] };
  const spec = { before: [{ op: "Thrice" }, key, on("key")], branches: [{ columns: ["i", "key"] }] };
  const { out } = await runWorkflow(spec, data, data, { plugins: [at("thrice.mjs")] });
  expect(await readRows(out)).toEqual(
    await query(`SELECT i, (i + 7 * copy) % 400 AS key FROM range(500) t(i), range(3) c(copy)
      QUALIFY row_number() OVER (PARTITION BY key ORDER BY i, copy) = 1 ORDER BY i, copy`),
  );
});
