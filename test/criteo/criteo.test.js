import { existsSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { categorify, clip, Dataset, fillMissing, normalize, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { parquet, query, readRows, readTypes } from "../support/duckdb.js";
import { hasPublicData, publicData, repository, workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";

const numbered = (prefix, count) => Array.from({ length: count }, (_, at) => `${prefix}${at + 1}`);
const SPEC = `${repository}/examples/criteo/criteo.yaml`;
const branches = [
  select("C1..C26").pipe(categorify({ maxSize: 10_000_000 })),
  select("I1..I13").pipe(fillMissing(), clip({ minValue: 0 }), normalize()),
  select("label"),
];

/** The whole job in SQL, a column at a time. */
async function expectAsInDuckDB(rows, train, valid) {
  const ordered = `(SELECT *, row_number() OVER () AS position FROM ${parquet(valid)})`;
  const column = async (sql) => (await query(`${sql} ORDER BY position`)).map(({ value }) => value);
  for (const name of numbered("C", 26)) {
    const ranks = `SELECT ${name} AS key, 2 + row_number() OVER (ORDER BY count(*) DESC, ${name}) AS id FROM ${parquet(train)} WHERE ${name} IS NOT NULL GROUP BY 1`;
    const ids = await column(
      `SELECT if(${name} IS NULL, 1, coalesce(id, 2)) AS value FROM ${ordered} LEFT JOIN (${ranks}) ON ${name} = key`,
    );
    expect(
      rows.map((row) => row[name]),
      name,
    ).toEqual(ids);
  }
  for (const name of numbered("I", 13)) {
    const x = `greatest(coalesce(${name}, 0), 0)`;
    const scaled = await column(
      `SELECT (${x} - mean) / deviation AS value FROM ${ordered}, (SELECT avg(${x}) AS mean, stddev_samp(${x}) AS deviation FROM ${parquet(train)})`,
    );
    expect(Math.max(...scaled.map((value, at) => Math.abs(rows[at][name] - value))), name).toBeLessThan(1e-10);
  }
  expect(rows.map(({ label }) => label)).toEqual(await column(`SELECT label AS value FROM ${ordered}`));
}

test.skipIf(!hasPublicData)("real click logs give what DuckDB computes", async () => {
  const [train, valid] = [publicData("criteo/train.parquet"), publicData("criteo/valid.parquet")];
  await expectAsInDuckDB((await runWorkflow(branches, train, valid)).rows, train, valid);
});

test.each(["int", "string"])("the commands fit, move and apply a workflow on %s keys", async (keys) => {
  const at = workspace();
  const succeed = async (...args) => {
    const result = await cli(args, { env: { MILLRACE_SCRATCH: at("scratch") } });
    expect(result.status, result.stderr).toBe(0);
    return result.stdout;
  };
  await succeed("generate", "--rows", "20000", "--keys", keys, "--out", at("train"));
  await succeed("generate", "--rows", "3000", "--keys", keys, "--seed", "1", "--out", at("valid.parquet"));
  const report = JSON.parse(await succeed("fit", at("train"), "--workflow", SPEC, "--save", at("saved"), "--json"));
  expect(report).toMatchObject({
    rows: 20000,
    spilledBytes: 0,
    device: { kind: "cpu" },
    tasks: { reused: 0, retried: 0 },
    warnings: [],
  });
  expect(readdirSync(at("scratch"))).toEqual([]);
  renameSync(at("saved"), at("moved"));
  await succeed("transform", at("valid.parquet"), "--workflow", at("moved"), "--out", at("out"));

  expect(readdirSync(at("out")).sort()).toEqual([".merlin", "_SUCCESS", "part-00000.parquet"]);
  expect(await readTypes(at("out"))).toMatchObject({ C1: "BIGINT", I1: "DOUBLE", label: "INTEGER" });
  await expectAsInDuckDB(await readRows(at("out")), at("train"), at("valid.parquet"));
  const [, , , , , smallest] = JSON.parse(readFileSync(at("out/.merlin/schema.json"), "utf8")).feature;
  expect(smallest).toMatchObject({
    name: "C6",
    type: "INT",
    intDomain: { name: "C6", max: "5", isCategorical: true },
    annotation: {
      tag: ["categorical"],
      extraMetadata: [{ embedding_sizes: { cardinality: 6, dimension: 16 }, dtype_item_size: 64, _dims: [[0, null]] }],
    },
  });
  expect(await succeed("inspect", at("train"))).toContain("40 columns, 20,000 rows");
  expect(await succeed("inspect", at("moved"))).toMatch(/C6 +int64 +categorical +6 ids, embedding 16/);
  const plan = JSON.parse(await succeed("plan", at("train"), "--workflow", SPEC, "--memory", "300MiB", "--json"));
  expect(plan.passes.map(({ name }) => name)).toEqual(["fit", "transform"]);
  expect(plan.expectedPeakMemoryBytes).toBeLessThanOrEqual(300 * 2 ** 20);
});

test("an abort stops a job, and leaves the workflow and the disk as they were", async () => {
  const at = workspace();
  await cli(["generate", "--rows", "2000", "--out", at("data")]);
  const dataset = await Dataset.open(at("data"));
  const workflow = new Workflow(branches, { scratch: at("scratch") });
  const aborting = () => {
    const controller = new AbortController();
    return { signal: controller.signal, onProgress: ({ fraction }) => fraction > 0 && controller.abort() };
  };
  await expect(workflow.fit(dataset, aborting())).rejects.toMatchObject({ name: "AbortError" });
  expect(() => workflow.outputSchema).toThrow(/needs a fitted workflow/);
  await workflow.fit(dataset);
  await expect(workflow.transform(dataset).toParquet(at("out"), aborting())).rejects.toMatchObject({
    name: "AbortError",
  });
  expect(existsSync(at("out/_SUCCESS"))).toBe(false);
  await workflow.dispose();
  expect(readdirSync(at("scratch"))).toEqual([]);
});
