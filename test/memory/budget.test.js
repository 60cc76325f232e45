import { readdirSync, writeFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { expect, onTestFinished, test, vi } from "vitest";
import { cli } from "../support/cli.js";
import { parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

const limitIn = (message) => /--memory (\w+)/.exec(message)[1];

test("pages that wait for their row group spill, and come back in order behind their dictionary", async () => {
  const at = workspace();
  const sql = "SELECT i AS id, {a: i % 7, b: md5(i::VARCHAR)} AS s, [i % 5, i % 3] AS l FROM range(250000) t(i)";
  const dataset = await Dataset.open(await writeQuery(at("in.parquet"), sql, "ROW_GROUP_SIZE 250000"));
  vi.stubEnv("MILLRACE_TUNING", JSON.stringify({ tableBytes: 64 }));
  onTestFinished(() => vi.unstubAllEnvs());
  const report = await dataset.toParquet(at("out"), { threads: 1, memory: "256MiB" });
  expect(report.spilledBytes).toBeGreaterThan(0);
  expect(await query(`SELECT count(*) AS rows FROM (${sql} INTERSECT FROM ${parquet(at("out"))})`)).toEqual([
    { rows: 250000n },
  ]);
});

test("statistics for more positions than fit are refused before they are made", async () => {
  const at = workspace();
  const sql = "SELECT [(hash(i, j) % 1000) / 7 + 0.01 FOR j IN range(50000)] AS e FROM range(2) t(i)";
  const dataset = await Dataset.open(await writeQuery(at("in.parquet"), sql));
  const spec = { branches: [{ columns: ["e"], ops: [{ op: "Normalize", perPosition: true }] }] };
  const error = await Workflow.fromSpec(spec, { memory: "256MiB" })
    .fit(dataset)
    .catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "memory", message: expect.stringMatching(/for its perPosition statistics/) });
  const workflow = Workflow.fromSpec(spec, { memory: limitIn(error.message) });
  expect((await workflow.fit(dataset)).rows).toBe(2);
  await workflow.dispose();
});

test("a large spec keeps its digits as JSON, and as YAML is refused before it is parsed", async () => {
  const at = workspace();
  await writeQuery(at("in.parquet"), "SELECT NULL::BIGINT AS a");
  const spec = `{"branches": [{"columns": ["a"], "ops": [{"op": "FillMissing", "fillVal": 9007199254740993}]}]}`;
  writeFileSync(at("spec.json"), spec + " ".repeat(500_000));
  writeFileSync(at("spec.yaml"), `${spec}\n#${" ".repeat(500_000)}`);
  const run = (file) =>
    cli(["run", "in.parquet", "--workflow", file, "--out", "out", "--memory", "256MiB"], { cwd: at() });
  expect(await run("spec.yaml")).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/as JSON.*--memory \d+MiB/),
  });
  expect(readdirSync(at())).not.toContain("out");
  expect((await run("spec.json")).status).toBe(0);
  expect(await readRows(at("out"))).toEqual([{ a: 9007199254740993n }]);
});
