import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

async function initAndRun(columns) {
  const at = workspace();
  const input = await writeQuery(at("in.parquet"), `SELECT ${columns} FROM range(600) t(i)`);
  expect((await cli(["init", input, "--out", at("spec.yaml")])).status).toBe(0);
  expect(await cli(["run", input, "--workflow", at("spec.yaml"), "--out", at("out")])).toMatchObject({ status: 0 });
  return { spec: readFileSync(at("spec.yaml"), "utf8"), rows: await readRows(at("out")) };
}

test("init finds ids, times and a label, and says what it left out", async () => {
  const { spec, rows } = await initAndRun(`i AS order_id, i % 50 AS userId, 1700000000000 + 3600000 * i AS created_at,
    (DATE '2024-01-01' + i::INT)::VARCHAR AS day, i % 12 AS day_month, exp(i / 40) AS amount, i % 2 = 0 AS is_new,
    'EU' AS "odd\nregion", {a: i} AS extra, if(i % 7 = 0, 'yes', 'no') AS returned`);
  expect(Object.keys(rows[0]).join(" ")).toBe(
    "returned userId day_month amount is_new created_at_hour created_at_dayofweek day_dayofweek created_at_month",
  );
  expect(rows.slice(0, 2).map((row) => [row.returned, row.is_new])).toEqual([
    [1n, 1],
    [0n, 0],
  ]);
  expect(new Set(rows.map((row) => row.created_at_hour)).size).toBe(24);
  for (const part of [
    "order_id: no value repeats",
    '"odd\\nregion": the same value',
    "extra: nested",
    "created_at, day: a time",
    "LogOp",
  ])
    expect(spec).toContain(part);
});

test("init passes through data in which it finds no feature", async () => {
  const { spec, rows } = await initAndRun("'note ' || i AS note");
  expect([spec.includes("No column looks like a label"), rows[1]]).toEqual([true, { note: "note 1" }]);
});
