import { readdirSync } from "node:fs";
import { categorify, Dataset, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";

/** One key has half the rows, and most of the others appear once. */
const skewed = (rows, key) => `SELECT if(i % 13 = 0, NULL, ${key}) AS key, i AS position
  FROM (SELECT i, if(i % 2 = 0, 0, hash(i) % 30000) AS n FROM range(${rows}) t(i))`;

async function expectRanks({ out }, fit, applied, limit) {
  const wrong = await query(`
    WITH ranks AS (SELECT key, 2 + row_number() OVER (ORDER BY count(*) DESC, key) AS id FROM ${parquet(fit)} WHERE key IS NOT NULL GROUP BY key),
      expected AS (SELECT position, if(key IS NULL, 1, if(id < ${limit}, id, 2)) AS id FROM ${parquet(applied)} LEFT JOIN ranks USING (key)),
      actual AS (SELECT row_number() OVER () - 1 AS position, key AS id FROM ${parquet(out)})
    (FROM expected EXCEPT FROM actual) UNION ALL (FROM actual EXCEPT FROM expected) LIMIT 3`);
  expect(wrong).toEqual([]);
}

test.each([
  ["int32", "n::INTEGER", 1e9],
  ["int64", "n * 1000000007", 5000],
  ["string", "'a-rather-long-prefix/' || n", 1e9],
])(
  "counting, merging, ranking and lookup of %s keys spill, and keep ids and row order",
  async (_type, key, maxSize) => {
    const at = workspace();
    const fit = await writeQuery(at("fit.parquet"), skewed(40_000, key), "ROW_GROUP_SIZE 4096");
    const applied = await writeQuery(at("apply.parquet"), skewed(50_000, key));
    tune({ tableBytes: 40_000, fanIn: 3, taskRows: 15_000 });
    const result = await runWorkflow([select("key").pipe(categorify({ maxSize })), select("position")], fit, applied, {
      scratch: at("scratch"),
    });
    await expectRanks(result, fit, applied, maxSize);
    expect(result.fitReport.spilledBytes).toBeGreaterThan(100_000);
    expect(result.report.spilledBytes).toBeGreaterThan(200_000);
    expect(readdirSync(at("scratch"))).toEqual([]);
  },
);

test("a range of counts that is ranked in several runs gives the same ids", async () => {
  const at = workspace();
  const data = await writeQuery(at("data.parquet"), skewed(200_000, "'key/' || n"), "ROW_GROUP_SIZE 4096");
  tune({ taskRows: 5000, partRows: 7000 });
  const result = await runWorkflow([select("key").pipe(categorify()), select("position")], data);
  await expectRanks(result, data, data, 1e9);
});

test("a statistic downstream of a vocabulary that does not fit is still right", async () => {
  const at = workspace();
  const data = await writeQuery(at("data.parquet"), skewed(6000, "n"));
  const branches = [select("key").pipe(categorify(), categorify({ freqThreshold: 2 }), categorify())];
  const { rows } = await runWorkflow(branches, data);
  tune({ tableBytes: 1000 });
  const spilled = await runWorkflow(branches, data);
  expect(spilled.report.spilledBytes).toBeGreaterThan(0);
  expect(spilled.rows).toEqual(rows);
});

test("one large row group is shared among the threads", async () => {
  const at = workspace();
  const data = await writeQuery(
    at("data.parquet"),
    "SELECT hash(i) % 1000 AS a FROM range(4500000) t(i)",
    "ROW_GROUP_SIZE 5000000",
  );
  const workflow = new Workflow([select("a").pipe(categorify())], { threads: 2 });
  const dataset = await Dataset.open(data);
  expect((await workflow.fit(dataset)).workers).toHaveLength(2);
  expect((await workflow.transform(dataset).toParquet(at("out"))).workers).toHaveLength(2);
  const [pairs] = await query(
    `SELECT count(DISTINCT (x.a, y.a)) AS mappings, count(y.a) AS rows FROM ${parquet(data)} x POSITIONAL JOIN ${parquet(at("out"))} y`,
  );
  expect(pairs).toEqual({ mappings: 1000n, rows: 4500000n });
  await workflow.dispose();
});

test("a value too large for a thread's share gets fewer threads, and one too large for the limit names a limit that works", async () => {
  const at = workspace();
  const copy = async (megabytes, memory) => {
    const source = await writeQuery(at(`${megabytes}.parquet`), `SELECT repeat('x', ${megabytes} * 1000000) AS text`);
    return (await Dataset.open(source)).toParquet(at("out"), { memory, threads: 2, overwrite: true });
  };
  expect((await copy(12, "256MiB")).tasks.retried).toBeGreaterThan(0);
  const error = await copy(60, "256MiB").catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "memory", message: expect.stringMatching(/"text".*--memory \d+MiB/) });
  expect((await copy(60, /--memory (\w+)/.exec(error.message)[1])).rows).toBe(1);
});
