import { mkdirSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { stretchesOf } from "../../packages/engine/dist/table/joined-batches.js";
import { draw } from "../relational/support.js";
import { parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";

/** `few` and `word` have dictionaries that repeat, except in the files where they are nearly all distinct. */
const rowsOf = (start, end) => `SELECT i,
    nullif(${draw(1, 1, 7)} + CASE WHEN i // 900 % 5 = 3 THEN i ELSE i // 2000 END, 4)::INT AS few,
    CASE WHEN i // 1500 % 2 = 0 OR i % 11 > 0 THEN 'w' || (${draw(1, 2, 9)} + i // 3000) END AS word,
    CASE WHEN i % 13 > 0 THEN ${draw(1, 3, 99991)} / 8 END AS x, range(i % 3) AS tags
  FROM range(${start}, ${end}) AS t(i)`;

const ENDS = [300, 300, 301, 1200, 2100, 2700, 3600, 4500, 40_000, 40_500, 41_000];

async function writeBoth(at) {
  mkdirSync(at("many"));
  for (const [number, end] of ENDS.entries())
    await writeQuery(at(`many/part-${String(number).padStart(2, "0")}.parquet`), rowsOf(ENDS[number - 1] ?? 0, end));
  return [at("many"), await writeQuery(at("one.parquet"), rowsOf(0, ENDS.at(-1)))];
}

const SPECS = {
  "several lanes": {
    branches: [
      { columns: ["few", "word", "tags"], ops: [{ op: "Categorify" }] },
      { columns: ["x"], ops: [{ op: "FillMedian" }, { op: "Normalize" }] },
      { columns: ["i"] },
    ],
  },
  "one lane": {
    before: [{ op: "Filter", where: "few > 1 AND word <> 'w3'" }],
    branches: [
      { columns: ["word"], ops: [{ op: "JoinGroupby", contCols: ["x"], stats: ["sum"] }] },
      { columns: ["i"] },
    ],
  },
};

test.each(Object.keys(SPECS))("small files give what one file does, in %s", async (name) => {
  const [many, one] = await writeBoth(workspace());
  const { rows } = await runWorkflow(SPECS[name], one);
  expect(rows.length).toBeGreaterThan(10_000);
  for (const tuning of [{}, { taskRows: 2500 }, { byColumns: true, taskRows: 5000 }]) {
    tune(tuning);
    expect((await runWorkflow(SPECS[name], many)).rows).toEqual(rows);
  }
});

test("small files are copied as DuckDB reads them", async () => {
  const at = workspace();
  const [many] = await writeBoth(at);
  const workflow = new Workflow({ branches: [{ columns: ["*"] }] });
  await workflow.fit(await Dataset.open(many));
  await workflow.transform(await Dataset.open(many)).toParquet(at("out"));
  expect(await readRows(at("out"))).toEqual(await query(`FROM ${parquet(many)} ORDER BY i`));
});

test("only small slices that follow one another in a group are joined", () => {
  const slice = (ordinal, rows) => ({ ordinal, rows });
  const groups = [
    [slice(0, 10), slice(10, 0), slice(10, 20), slice(30, 50_000), slice(50_030, 5), slice(60_000, 5)],
    Array.from({ length: 5 }, (_, at) => slice(60_005 + 30_000 * at, 30_000)),
  ];
  expect(stretchesOf(groups).map(({ rows, isJoined }) => [rows, isJoined])).toEqual([
    [30, true],
    [50_000, false],
    [5, false],
    [5, false],
    [120_000, true],
    [30_000, false],
  ]);
});
