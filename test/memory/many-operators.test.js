import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

test("batches shrink to leave room for the columns that are computed from them", async () => {
  const at = workspace();
  const sql = "SELECT i::DOUBLE AS x FROM range(135000) t(i)";
  const dataset = await Dataset.open(await writeQuery(at("in.parquet"), sql, "ROW_GROUP_SIZE 200000"));
  const ops = Array.from({ length: 200 }, (_, step) => ({ op: "Clip", minValue: step + 1 }));
  const workflow = Workflow.fromSpec({ branches: [{ columns: ["x"], ops }] }, { memory: "256MiB", threads: 1 });
  await workflow.fit(dataset);
  await workflow.transform(dataset).toParquet(at("out"));
  expect(await query(`SELECT count(*), sum(x) AS total FROM ${parquet(at("out"))}`)).toEqual(
    await query(`SELECT count(*), sum(greatest(x, 200)) AS total FROM (${sql})`),
  );
});

test("they also leave room for long text that is made from numbers", async () => {
  const at = workspace();
  const sql = "SELECT i::DOUBLE AS x FROM range(135000) t(i)";
  const dataset = await Dataset.open(await writeQuery(at("in.parquet"), sql, "ROW_GROUP_SIZE 200000"));
  const ops = [{ op: "Derive", expr: `CASE WHEN x >= 0 THEN '${"y".repeat(1000)}' END` }];
  const workflow = Workflow.fromSpec({ branches: [{ columns: ["x"], ops }] }, { memory: "256MiB", threads: 1 });
  await workflow.fit(dataset);
  await workflow.transform(dataset).toParquet(at("out"));
  expect(await query(`SELECT sum(length(x))::INT AS bytes FROM ${parquet(at("out"))}`)).toEqual([{ bytes: 135e6 }]);
});
