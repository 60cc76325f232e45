import { readFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";

const UNIFORM = "(hash(i) % 1000003 / 1000003)";
const COLUMNS = {
  doubles: `CASE i % 9 WHEN 0 THEN NULL WHEN 1 THEN 'nan'::DOUBLE ELSE exp(9 * ${UNIFORM}) - 50 END`,
  singles: `CASE WHEN i % 7 > 0 THEN (${UNIFORM} - 0.3)::FLOAT END`,
  codes: "CASE WHEN i % 4 > 0 THEN (i % 10)::INT END",
  wide: "CASE WHEN i % 2 > 0 THEN 9007199254740993 + i END",
  tiny: `CASE WHEN i % 3 > 0 THEN ${UNIFORM} * 1e-320 END`,
  whole: `${UNIFORM}`,
  empty: "NULL::DOUBLE",
  lists: `CASE WHEN i % 5 > 0 THEN [${UNIFORM}, NULL, i] END`,
};
/** It changes no value, but stands between the fill and the statistic. */
const IDENTITY = { op: "Clip", minValue: -1e38 };

async function fit(at, data, ...ops) {
  const workflow = Workflow.fromSpec({ branches: [{ columns: ["*"], ops }] });
  const { stages } = await workflow.fit(await Dataset.open(data));
  await workflow.save(at("saved"));
  const { statistics } = JSON.parse(readFileSync(at("saved/workflow.json"), "utf8"));
  const byName = Object.entries(statistics).map(([id, state]) => [id.replace(/ops\[[1-9]\]/, "scaler"), state]);
  const scans = stages.filter(({ name }) => name.endsWith("scan")).length;
  return { workflow, scans, statistics: Object.fromEntries(byName) };
}

test.each([
  [{ op: "FillMedian" }, "Normalize"],
  [{ op: "FillMedian" }, "NormalizeMinMax"],
  [{ op: "FillMean" }, "Normalize"],
  [{ op: "FillMean", outDtype: "float32" }, "NormalizeMinMax"],
  [{ op: "FillMean", outDtype: "float32" }, "Normalize"],
])("%j and then %s save in one pass what they do in two", async (fill, op) => {
  tune({ taskRows: 2500 });
  const at = workspace();
  const columns = Object.entries(COLUMNS).map(([name, expression]) => `${expression} AS ${name}`);
  const data = await writeQuery(at("data.parquet"), `SELECT ${columns} FROM range(6000) t(i)`, "ROW_GROUP_SIZE 2048");
  const [direct, apart] = [await fit(at, data, fill, { op }), await fit(at, data, fill, IDENTITY, { op })];
  expect([direct.scans, apart.scans]).toEqual([1, 2]);
  expect(direct.statistics).toEqual(apart.statistics);
});

test("the scale of a filled column is DuckDB's", async () => {
  const at = workspace();
  const data = await writeQuery(at("data.parquet"), `SELECT ${COLUMNS.singles}::DOUBLE AS x FROM range(5000) t(i)`);
  const { workflow } = await fit(at, data, { op: "FillMedian" }, { op: "Normalize" });
  const filled = `SELECT coalesce(x, median(x) OVER ()) AS x FROM ${parquet(data)}`;
  const [{ scaled }] = await query(`SELECT (3 - avg(x)) / stddev_samp(x) AS scaled FROM (${filled})`);
  await workflow.prepare();
  expect(workflow.transformRow({ x: 3 }).x).toBeCloseTo(scaled, 11);
});

test("a median that is infinite is refused as an infinite value is", async () => {
  const at = workspace();
  const data = await writeQuery(at("data.parquet"), "SELECT unnest(['inf'::DOUBLE, NULL]) AS x");
  await expect(fit(at, data, { op: "FillMedian" }, { op: "Normalize" })).rejects.toThrow(/"x" has an infinite value/);
});
