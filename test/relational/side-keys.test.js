// A side table is kept by its key if it has one row for each, and otherwise with an index.
import { readdirSync, readFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { describe, expect, onTestFinished, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { branch, draw } from "./support.js";

const SIDE_ROWS = 300;
const SIDE = `SELECT 2 * i AS n, 'value ' || i AS v, [i, NULL][:i % 3] AS l, i AS place FROM range(${SIDE_ROWS}) t(i)`;

const tablesIn = (saved) => readdirSync(`${saved}/vocabularies`).map((file) => file.split("-")[0]);

describe.each([
  ["in memory", {}],
  ["spilled", SPILL_EVERYTHING],
])("%s", (_, tuning) => {
  test.each([
    ["integers of another width", "n::INT", "n::UBIGINT", "", ["by_key"]],
    ["text", "'é' || n", "'é' || n", "", ["by_key"]],
    ["floats beside integers", "n / 4", "n::INT", "", ["by_key"]],
    ["a missing float", "n / 4", "n / 4", "SELECT NULL, 'none', [], 1000", ["by_key"]],
    ["a missing integer", "n", "n", "SELECT NULL, 'none', [], 1000", ["index", "rows"]],
    ["one repeat of the last key", "n", "n", `SELECT ${2 * SIDE_ROWS - 2}, 'again', [], 1000`, ["index", "rows"]],
    ["one repeat of the first", "'k' || n", "'k' || n", "SELECT 0, 'again', [], 1000", ["index", "rows"]],
  ])("left and inner joins are DuckDB's, on %s", async (_, key, sideKey, extraRow, tables) => {
    const at = workspace();
    const side = await writeQuery(
      at("side.parquet"),
      `SELECT ${sideKey} AS k, v, l, place FROM (${SIDE} ${extraRow && `UNION ALL ${extraRow}`}) ORDER BY hash(place)`,
    );
    const data = await writeQuery(
      at("data.parquet"),
      `SELECT i, ${key} AS k FROM (SELECT i, nullif(${draw(1, 1, 2 * SIDE_ROWS + 9)}, 5) - 4 AS n FROM range(3000) t(i))`,
    );
    tune({ ...tuning, taskRows: tuning.taskRows && 1000 });
    for (const how of ["left", "inner"]) {
      const { rows, saved } = await runWorkflow(branch(["i"], { op: "JoinExternal", table: side, on: "k", how }), data);
      const joined = `SELECT i, v, l, place FROM ${parquet(data)} a ${how} JOIN ${parquet(side)} b ON a.k IS NOT DISTINCT FROM b.k`;
      expect(rows).toEqual(await query(`${joined} ORDER BY i, hash(place)`));
      expect(tablesIn(saved).sort()).toEqual(tables);
    }
  });
});

test("keys that repeat only in duplicate rows count as distinct once those are dropped", async () => {
  const at = workspace();
  const table = await writeQuery(at("side.parquet"), "SELECT i % 4 AS k, [i % 4] AS l FROM range(12) t(i)");
  const data = await writeQuery(at("data.parquet"), "SELECT i AS k FROM range(3, 5) t(i)");
  const join = { op: "JoinExternal", table, on: "k", dropDuplicatesExt: true };
  const { rows, saved } = await runWorkflow(branch(["k"], join), data);
  expect(rows).toEqual([
    { k: 3n, l: [3n] },
    { k: 4n, l: null },
  ]);
  expect(tablesIn(saved)).toEqual(["by_key"]);
});

test("the saved table is the same for any order of the side rows, and any memory", async () => {
  const at = workspace();
  const data = await writeQuery(at("data.parquet"), "SELECT 2 AS n");
  const savedWith = async (order, tuning) => {
    tune(tuning);
    const table = await writeQuery(at("side.parquet"), `${SIDE} ORDER BY ${order}`);
    const { saved } = await runWorkflow(branch(["n"], { op: "JoinExternal", table, on: "n" }), data);
    return JSON.parse(readFileSync(`${saved}/workflow.json`, "utf8")).statistics;
  };
  expect(await savedWith("hash(i)", SPILL_EVERYTHING)).toEqual(await savedWith("i", {}));
});

test("a repeat is found where it spans two batches", async () => {
  const at = workspace();
  const data = await writeQuery(at("data.parquet"), "SELECT 'b' AS k");
  // Each of these rows fills a batch by itself.
  const table = await writeQuery(
    at("side.parquet"),
    "SELECT ['a', 'b', 'b', 'c'][i + 1] AS k, i, repeat(i::VARCHAR, 3000000) AS long FROM range(4) t(i)",
  );
  const spec = { before: [{ op: "JoinExternal", table, on: "k" }], ...branch(["i"]) };
  expect((await runWorkflow(spec, data)).rows).toEqual([{ i: 1n }, { i: 2n }]);
});

test.each([
  ["is held whole", {}],
  ["does not fit", { tableBytes: 12 << 20 }],
])("a large table of numbers beside text gives DuckDB's rows, also when served, if it %s", async (_, tuning) => {
  const at = workspace();
  const table = await writeQuery(
    at("side.parquet"),
    `SELECT 3 * i AS k, i::INT AS a, 'text ' || i % 9 AS s, nullif(i % 5, 2) / 4 AS b, i % 3 = 0 AS c, [i::INT] AS l, -i::DOUBLE AS d
     FROM range(300000) t(i)`,
  );
  const data = await writeQuery(
    at("data.parquet"),
    `SELECT i::INT AS i, ${draw(3, 1, 900_000)} AS k FROM range(200000) t(i)`,
  );
  tune(tuning);
  const workflow = new Workflow(branch(["i"], { op: "JoinExternal", table, on: "k" }), { threads: 1 });
  onTestFinished(() => workflow.dispose());
  await workflow.fit(await Dataset.open(data));
  await workflow.transform(await Dataset.open(data)).toParquet(at("out"));
  const expected = `SELECT * EXCLUDE k FROM ${parquet(data)} LEFT JOIN ${parquet(table)} USING (k)`;
  expect(await query(`(${expected}) EXCEPT ALL FROM ${parquet(at("out/*.parquet"))}`)).toEqual([]);
  await workflow.prepare();
  const live = await query(`FROM ${parquet(data)} LIMIT 30`);
  expect(live.map((row) => workflow.transformRow(row))).toEqual(await query(`${expected} ORDER BY i LIMIT 30`));
});

test.each([
  ["is held whole", {}],
  ["does not fit", { tableBytes: 2048 }],
])("a later key that may have lost digits is refused by name, if the table %s", async (_, tuning) => {
  const at = workspace();
  const table = await writeQuery(at("side.parquet"), SIDE);
  const data = await writeQuery(at("data.parquet"), "SELECT 2 AS n");
  const later = await writeQuery(at("later.parquet"), "SELECT 9007199254740994::DOUBLE AS n");
  tune(tuning);
  await expect(runWorkflow(branch(["n"], { op: "JoinExternal", table, on: "n" }), data, later)).rejects.toThrow(
    /^JoinExternal of "n": The key 9007199254740994 is a float/,
  );
});
