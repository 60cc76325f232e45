import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";
import { branch, draw, writeEvents } from "./support.js";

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
