import { readFileSync } from "node:fs";
import { categorify, joinExternal, joinGroupby, select } from "millrace";
import { expect, test } from "vitest";
import { query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";

// Counts are skewed, so that ties span both ranges and parts.
const ROWS = "SELECT 'key ' || (hash(i) % (1 + hash(i + 1) % 3000)) AS k, i % 13 AS x FROM range(12000) t(i)";

test.each([
  ["a vocabulary", categorify()],
  ["a vocabulary cut by size, at the end of a part", categorify({ maxSize: 1003 })],
  ["a vocabulary cut by count", categorify({ freqThreshold: 4, keepCounts: true })],
  ["sums by key", joinGroupby({ contCols: ["x"], stats: ["sum", "count"] })],
])("tasks that each write some parts of %s save the same bytes as one task", async (_, operator) => {
  const data = await writeQuery(workspace()("data.parquet"), ROWS);
  const fit = async (tuning) => {
    tune({ partRows: 250, ...tuning });
    const { saved, fitReport, rows } = await runWorkflow(select("k").pipe(operator), data);
    const tasks = fitReport.stages.find(({ name }) => name === "fit: finish")?.tasks ?? 0;
    return { tasks, rows, statistics: JSON.parse(readFileSync(`${saved}/workflow.json`, "utf8")).statistics };
  };
  const [alone, shared] = [await fit({}), await fit({ taskRows: 2000 })];
  expect(shared.tasks).toBeGreaterThan(3);
  expect(shared).toEqual({ ...alone, tasks: shared.tasks });
});

test.each([
  ["distinct keys", "i", 1],
  ["a key that repeats within a part", "if(i = 601, 600, i)", 2],
  ["a key that repeats across two parts", "if(i = 500, 499, i)", 2],
  ["a missing key", "nullif(i, 7)", 2],
])("tasks that each write a part of a side table with %s give DuckDB's join", async (_, key, tables) => {
  const at = workspace();
  const side = await writeQuery(
    at("side.parquet"),
    `SELECT ${key} AS k, 'city ' || i % 7 AS city, nullif(md5(i::VARCHAR), md5('3')) AS note, [i, i] AS pair FROM range(1100) t(i)`,
  );
  const data = await writeQuery(at("data.parquet"), "SELECT i * 7 % 1200 AS k FROM range(1200) t(i)");
  const fit = async (options, tuning) => {
    tune({ partRows: 250, ...tuning });
    const result = await runWorkflow(select("k").pipe(joinExternal({ table: side, on: "k" })), data, data, options);
    return { ...result, statistics: JSON.parse(readFileSync(`${result.saved}/workflow.json`, "utf8")).statistics };
  };
  const [{ rows, fitReport, statistics }, other] = [
    await fit({ threads: 2 }),
    await fit({ threads: 1 }, { taskRows: 97 }),
  ];
  expect(fitReport.stages.find(({ name }) => name === "store side tables").tasks).toBe(5);
  expect(Object.values(statistics).flatMap(({ table }) => table?.parts.length ?? [])).toEqual(Array(tables).fill(5));
  expect(other.statistics).toEqual(statistics);
  expect(rows).toEqual(
    await query(`
      SELECT k, city, note, pair FROM read_parquet('${data}', file_row_number = true) AS data
      LEFT JOIN read_parquet('${side}', file_row_number = true) AS side USING (k)
      ORDER BY data.file_row_number, side.file_row_number`),
  );
});
