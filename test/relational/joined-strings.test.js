// A side table's strings are held as numbers where few are distinct.
import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";
import { draw } from "./support.js";

const word = (salt, count) => `nullif(repeat('é', ${draw(1, salt, count)}), 'éé')`;
const SIDE = `SELECT 3 * i AS k, ${word(1, 6)} AS few, 'name ' || i AS many, NULL::VARCHAR AS "none",
    CASE WHEN i < 5500 THEN 'early' ELSE 'late ' || i END AS late, repeat(${word(2, 4)}, 200) AS long,
    CASE WHEN i % 7 > 0 THEN [${word(3, 5)}, ${word(4, 5)}][:i % 3] END AS tags, [[${word(5, 5)}], NULL, []] AS nested
  FROM range(10000) t(i)`;

test.each([
  ["plain keys", `${draw(2, 1, 33_000)}`, {}],
  ["keys in a dictionary", `nullif(${draw(2, 1, 400)}, 6)`, {}],
  ["a table that does not fit", `${draw(2, 1, 33_000)}`, { tableBytes: 1 << 20 }],
])("joined strings are DuckDB's, in batches, later steps and live rows, with %s", async (_, key, tuning) => {
  const at = workspace();
  const side = await writeQuery(at("side.parquet"), SIDE);
  const data = await writeQuery(at("data.parquet"), `SELECT i::INT AS i, ${key} AS k FROM range(5000) t(i)`);
  tune(tuning);
  const { rows, workflow } = await runWorkflow(
    {
      before: [{ op: "JoinExternal", table: side, on: "k" }],
      branches: [
        { columns: ["i", "few", "many", "none", "late", "long", "tags", "nested"] },
        { columns: ["few"], ops: [{ op: "Derive", name: "size", expr: "length(few)::INT" }] },
        {
          columns: ["few"],
          ops: [
            { op: "FillMissing", fillVal: "?" },
            { op: "Rename", name: "filled" },
          ],
        },
      ],
    },
    data,
  );
  expect(rows).toEqual(
    await query(`SELECT * EXCLUDE k, length(few)::INT AS size, coalesce(few, '?') AS filled
      FROM ${parquet(data)} LEFT JOIN ${parquet(side)} USING (k) ORDER BY i`),
  );
  await workflow.prepare();
  const live = await query(`FROM ${parquet(data)} LIMIT 200`);
  expect(workflow.transformRows(live)).toEqual(rows.slice(0, 200));
  expect(live.slice(0, 20).map((row) => workflow.transformRow(row))).toEqual(rows.slice(0, 20));
});
