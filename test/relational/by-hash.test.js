import { Dictionary, dictionaryVector, vectorOf } from "@millrace/core";
import { createArena, GroupTable } from "@millrace/kernels";
import fc from "fast-check";
import { Dataset, groupby, Workflow } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { branch, draw, writeEvents } from "./support.js";

const ROWS = `SELECT nullif(${draw(3, 1, 9)} - 4, 2)::INT AS small, (${draw(3, 2, 3)} + 4294967290)::UINTEGER AS unsigned,
    ${draw(3, 3, 7)} * -9007199254740993 AS wide, nullif(repeat('é', ${draw(3, 4, 12)}), 'éé') AS text,
    DATE '1969-12-30' + (${draw(3, 5, 4)})::INT AS day, ${draw(3, 6, 2)} = 0 AS flag,
    CASE WHEN ${draw(3, 7, 5)} > 0 THEN (${draw(3, 8, 99991)} - 49999) / 8 END AS x
  FROM range(3000) AS t(i)`;

async function grouped(data, keys, tuning, aggs = ["count", "sum", "min", "max", "std"]) {
  tune(tuning);
  const out = workspace()("out");
  const workflow = new Workflow(branch([...keys, "x"], groupby({ groupbyCols: keys, aggs })), { threads: 2 });
  const dataset = await Dataset.open(data);
  await workflow.fit(dataset);
  const { stages } = await workflow.transform(dataset).toParquet(out);
  return { rows: await readRows(out), stages: stages.map(({ name }) => name.split(": ")[1]) };
}

test.each([["small"], ["wide"], ["text"], ["unsigned", "small"], ["text", "wide"], ["day", "text", "flag", "wide"]])(
  "groups by %s and any further keys are DuckDB's, by hash, with spills and by sorting",
  async (...keys) => {
    const data = await writeQuery(workspace()("data.parquet"), ROWS, "ROW_GROUP_SIZE 2048");
    const hashed = await grouped(data, keys, { byHash: true });
    expect(hashed.stages).toEqual(["aggregate", "merge"]);
    expect(hashed.rows.map(({ x_std: _, ...row }) => row)).toEqual(
      await query(`SELECT ${keys}, count(x) AS x_count, coalesce(sum(x), 0) AS x_sum, min(x) AS x_min, max(x) AS x_max
        FROM ${parquet(data)} WHERE ${keys.map((key) => `${key} IS NOT NULL`).join(" AND ")} GROUP BY ALL ORDER BY ALL`),
    );
    expect((await grouped(data, keys, { ...SPILL_EVERYTHING, taskRows: 1000, byHash: true })).rows).toEqual(
      hashed.rows,
    );
    expect(await grouped(data, keys, { byHash: false })).toEqual({ rows: hashed.rows, stages: ["sort", "merge"] });
  },
);

test.each([
  ["every task", "i // 2", ["aggregate", "merge"], 150_000],
  ["one task", "CASE WHEN i < 150000 THEN i // 2 ELSE 0 END", ["aggregate", "sort", "merge"], 75_000],
])("hashing gives way to sorting when %s meets too many groups", async (_, key, ran, groups) => {
  const sql = `SELECT (${key}) * 7919 % 500009 AS k, i / 4 AS x FROM range(300000) t(i)`;
  const data = await writeQuery(workspace()("data.parquet"), sql, "ROW_GROUP_SIZE 30000");
  const { rows, stages } = await grouped(data, ["k"], { taskRows: 160_000 }, ["sum"]);
  expect([stages.filter((name) => name !== "sample keys"), rows.length]).toEqual([ran, groups]);
  expect(rows.reduce((sum, row) => sum + row.x_sum, 0)).toBe((299_999 * 300_000) / 8);
});

test("hashing goes on when groups stop growing only after the first probe", async () => {
  const sql = `SELECT ${draw(6, 1, 100_000)} AS k, i / 4 AS x FROM range(1000000) t(i)`;
  const data = await writeQuery(workspace()("data.parquet"), sql);
  tune({ taskRows: 2 ** 20, tableBytes: 36 << 20 });
  const { rows, report } = await runWorkflow(branch(["k", "x"], groupby({ groupbyCols: ["k"], aggs: ["sum"] })), data);
  // Sorted rows would take 16 bytes each.
  expect(report.stages[0].spilledBytes).toBeLessThan(4_000_000);
  expect(rows).toEqual(await query(`SELECT k, sum(x) AS x_sum FROM ${parquet(data)} GROUP BY k ORDER BY k`));
});

test("rows that wait in partitions reach their groups, missing values included", async () => {
  const sql = `SELECT ${draw(7, 1, 40_000)} AS k, CASE WHEN i < 500000 OR i % 7 > 0 THEN i / 4 END AS x,
    nullif(${draw(7, 2, 9)}, 3)::INT AS n FROM range(900000) t(i)`;
  const data = await writeQuery(workspace()("data.parquet"), sql);
  tune({ taskRows: 2 ** 20, tableBytes: 16 << 20 });
  const aggs = { x: ["sum", "count"], n: ["max"] };
  const { rows } = await runWorkflow(branch(["k", "x", "n"], groupby({ groupbyCols: ["k"], aggs })), data);
  expect(rows).toEqual(
    await query(`SELECT k, sum(x) AS x_sum, count(x) AS x_count, max(n) AS n_max FROM ${parquet(data)}
      GROUP BY k ORDER BY k`),
  );
});

test("a dictionary that is larger than the task's memory is not numbered whole", () => {
  const arena = createArena(16 << 20);
  const scope = arena.open("the test");
  const type = { kind: "string" };
  const words = Array.from({ length: 1000 }, (_, at) => String(at).padEnd(2000));
  const key = dictionaryVector(
    scope.copy(Int32Array, Int32Array.of(7, 3, 7)),
    new Dictionary(vectorOf(scope, type, words), scope),
  );
  const bytesWith = (dictionaryBytes) => {
    const table = new GroupTable(arena, "the test", [type]);
    expect([...table.intern(scope, [key], dictionaryBytes)]).toEqual([0, 1, 0]);
    return table.bytes;
  };
  expect(bytesWith(1 << 20)).toBeLessThan(1 << 20);
  expect(bytesWith(4 << 20)).toBeGreaterThan(2_000_000);
});

test("groups keep their numbers as small keys grow, batch by batch, into large and negative ones", () => {
  const arena = createArena(64 << 20);
  const types = Array(3).fill({ kind: "int32" });
  const batch = fc.constantFrom(0, 1, 3, 20, 500, 2 ** 31 - 1, -1).chain((most) => {
    const word = fc.integer({ min: Math.min(most, 0), max: Math.abs(most) });
    return fc.array(fc.tuple(word, fc.nat(3), word), { maxLength: 300, size: "max" });
  });
  const property = fc.property(fc.array(batch), (batches) => {
    const [table, scope, numbers] = [new GroupTable(arena, "the test", types), arena.open("the test"), new Map()];
    for (const rows of batches) {
      for (const row of rows) if (!numbers.has(`${row}`)) numbers.set(`${row}`, numbers.size);
      const keys = types.map((type, at) =>
        vectorOf(
          scope,
          type,
          rows.map((row) => row[at]),
        ),
      );
      expect([...table.intern(scope, keys, 0)]).toEqual(rows.map((row) => numbers.get(`${row}`)));
    }
    const sealed = table.seal(scope).map(({ values }) => values);
    expect([...sealed[0].keys()].map((group) => `${sealed.map((key) => key[group])}`)).toEqual([...numbers.keys()]);
    for (const held of [table, scope]) held[Symbol.dispose]();
  });
  fc.assert(property, { seed: 5 });
});

const PICKS = { i: ["first", "last", "sum"], s: ["first", "last", "min", "max"], d: ["last", "min", "max"] };

test.each([
  [["k"], []],
  [["k"], ["x"]],
  [["x"], ["s", "big"]],
  [["big", "s"], ["d"]],
])("first, last and string extremes by %s, in the order of %s, are DuckDB's", async (keys, sortCols) => {
  const data = await writeEvents(workspace()("data.parquet"), 11, 3000);
  const order = [...sortCols.map((column) => `${column} NULLS LAST`), "i"];
  const inSql = (column, kind) =>
    `${kind}(${column} ${["first", "last"].includes(kind) ? `ORDER BY ${order}` : ""}) AS ${column}_${kind}`;
  const picks = Object.entries(PICKS).flatMap(([column, kinds]) => kinds.map((kind) => inSql(column, kind)));
  const expected = await query(`SELECT ${keys}, ${picks} FROM ${parquet(data)}
    WHERE ${keys.map((key) => `${key} IS NOT NULL`).join(" AND ")} GROUP BY ALL ORDER BY ${keys}`);
  const columns = [...new Set([...keys, ...sortCols, ...Object.keys(PICKS)])];
  const spec = branch(columns, groupby({ groupbyCols: keys, sortCols, aggs: PICKS }));
  for (const tuning of [{ byHash: true }, { ...SPILL_EVERYTHING, taskRows: 700, byHash: true }, { byHash: false }]) {
    tune(tuning);
    const { rows, report } = await runWorkflow(spec, data);
    expect(rows).toEqual(expected);
    expect(report.stages[0].name).toMatch(tuning.byHash ? /aggregate$/ : /sort$/);
  }
});

test("the last row of each key is found without spilling the others", async () => {
  const sql = `SELECT ${draw(9, 1, 500)} AS k, ${draw(9, 2, 1e9)} AS at, 'page ' || i AS page FROM range(400000) t(i)`;
  const data = await writeQuery(workspace()("data.parquet"), sql);
  const spec = branch(["k", "at", "page"], groupby({ groupbyCols: ["k"], sortCols: ["at"], aggs: { page: "last" } }));
  const { rows, report } = await runWorkflow(spec, data);
  expect(report.stages[0].spilledBytes).toBeLessThan(200_000);
  expect(rows).toEqual(
    await query(`SELECT k, arg_max(page, "at") AS page_last FROM ${parquet(data)} GROUP BY k ORDER BY k`),
  );
});

test("a float key is that of its group's first row, 0 or -0", async () => {
  const sql = `SELECT k::DOUBLE AS k, t FROM (VALUES ('0', 2), ('-0', 1), ('1', 3), ('0', 3)) AS v(k, t)`;
  const data = await writeQuery(workspace()("data.parquet"), sql);
  for (const [sortCols, zero] of [
    [[], 0],
    [["t"], -0],
  ]) {
    tune({ byHash: true, taskRows: 1 });
    const spec = branch(["k", "t"], groupby({ groupbyCols: ["k"], sortCols, aggs: "count" }));
    expect((await runWorkflow(spec, data)).rows).toEqual([
      { k: zero, t_count: 3n },
      { k: 1, t_count: 1n },
    ]);
  }
});

test("a task that meets a long value after it has spilled groups sorts its rows instead", async () => {
  const sql = `SELECT i % 50 AS k, CASE WHEN i = 59990 THEN repeat('z', 20000) ELSE i::VARCHAR END AS x FROM range(60000) t(i)`;
  const data = await writeQuery(workspace()("data.parquet"), sql, "ROW_GROUP_SIZE 40000");
  const { rows } = await grouped(data, ["k"], { byHash: true, tableBytes: 32 << 10 }, ["max"]);
  expect(rows).toEqual(await query(`SELECT k, max(x) AS x_max FROM ${parquet(data)} GROUP BY k ORDER BY k`));
});

test("no rows give no groups", async () => {
  const data = await writeQuery(workspace()("data.parquet"), `${ROWS} WHERE false`);
  expect((await grouped(data, ["text", "day"], {})).rows).toEqual([]);
});

test("strings that hardly repeat are counted in short runs, and ranked as in one table", async () => {
  // They are hashed at first, then listed, and hashed again where they start to repeat.
  const key = `CASE WHEN i % 12288 < 9000 THEN ${draw(4, 1, 40_000)} ELSE i % 500 END`;
  const sql = `SELECT CASE WHEN i % 97 > 0 THEN 'user-' || ${key} END AS id FROM range(24000) AS t(i)`;
  const data = await writeQuery(workspace()("data.parquet"), sql, "ROW_GROUP_SIZE 2048");
  tune({ taskRows: 12_288 });
  const { rows, fitReport } = await runWorkflow(branch(["id"], { op: "Categorify" }), data);
  expect(fitReport.stages.map(({ name }) => name)).toContain("fit: finish");
  expect(rows).toEqual(
    await query(`WITH ranked AS (SELECT id, row_number() OVER (ORDER BY count(*) DESC, id) + 2 AS place
        FROM ${parquet(data)} WHERE id IS NOT NULL GROUP BY id)
      SELECT coalesce(place, 1) AS id FROM read_parquet('${data}', file_row_number = true) LEFT JOIN ranked USING (id)
      ORDER BY file_row_number`),
  );
});
