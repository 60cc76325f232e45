import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { categorify, Dataset, joinExternal, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";

const KEYS = 200_000;
/** A few keys repeat, and a third of the others are past those of the table. */
const drawn = (rows) => `(SELECT i, if(i % 4 = 0, i % 7, hash(i) % ${1.5 * KEYS}) AS n FROM range(${rows}) t(i))`;

/** Its own limit gives it fresh threads, which have read no footer. */
async function transform(saved, input, out) {
  const workflow = await Workflow.load(saved, { memory: "1GiB" });
  return workflow.transform(await Dataset.open(input)).toParquet(out);
}

test.each([
  ["dense int32", "n::INTEGER"],
  ["int64", "n::BIGINT * 1000000007"],
  ["float", "n / 8"],
  ["short string", "n::VARCHAR"],
  ["long string", "'a-rather-long-prefix/' || n"],
])(
  "a few %s keys get their ids from a large vocabulary that is never built, whether or not it fits",
  async (_type, key) => {
    const at = workspace();
    const fit = await writeQuery(at("fit.parquet"), `SELECT ${key} AS key FROM range(${KEYS}) t(n)`);
    const batch = await writeQuery(
      at("batch.parquet"),
      `SELECT if(i % 13 = 0, NULL, ${key}) AS key FROM ${drawn(3000)}`,
    );
    const expected = await query(`
    SELECT if(key IS NULL, 1, coalesce(id, 2))::INTEGER AS key
    FROM read_parquet('${batch}', file_row_number = true)
    LEFT JOIN (SELECT key, 2 + row_number() OVER (ORDER BY key) AS id FROM ${parquet(fit)}) USING (key)
    ORDER BY file_row_number`);
    const whole = await runWorkflow([select("key").pipe(categorify({ dtype: "int32" }))], fit, batch);
    expect(whole.rows).toEqual(expected);

    tune({ tableBytes: 600_000 });
    const tight = await transform(whole.saved, batch, at("out"));
    expect(await readRows(at("out"))).toEqual(expected);
    expect(tight.spilledBytes).toBe(0);
    // Both read the keys twice.
    expect(whole.report.bytesRead).toBe(tight.bytesRead);
  },
);

test("lists of keys, and keys much longer than the table's, fall back to the whole table or its parts", async () => {
  const at = workspace();
  const fit = await writeQuery(at("fit.parquet"), `SELECT [n::VARCHAR] AS key FROM range(${KEYS}) t(n)`);
  const few = `SELECT [n::VARCHAR, NULL, i::VARCHAR] AS key FROM ${drawn(500)}`;
  const many = `SELECT list_transform(range(500), lambda j: (500 * i + j)::VARCHAR) AS key FROM range(500) t(i)`;
  const long = `SELECT [n::VARCHAR, repeat('x', 4000) || i] AS key FROM ${drawn(500)}`;
  const { saved } = await runWorkflow([select("key").pipe(categorify({ dtype: "int32" }))], fit);
  const ids = new Map(
    Array.from({ length: KEYS }, (_, n) => `${n}`)
      .sort()
      .map((key, rank) => [key, 3 + rank]),
  );
  const spills = [];
  for (const tuning of [{}, { tableBytes: 600_000 }]) {
    tune(tuning);
    for (const rows of [few, many, long]) {
      const batch = await writeQuery(at(`batch-${spills.length}.parquet`), rows);
      const out = at(`out-${spills.length}`);
      const report = await transform(saved, batch, out);
      const idOf = (key) => (key === null ? 1 : (ids.get(key) ?? 2));
      expect(await readRows(out)).toEqual((await query(rows)).map(({ key }) => ({ key: key.map(idOf) })));
      spills.push(report.spilledBytes > 0);
    }
  }
  expect(spills).toEqual([false, false, false, false, true, true]);
});

test.each([
  ["small", "'name ' || n % 5", false],
  ["too large", "if(n < 1000, repeat(n::VARCHAR, 2000), 'a')", true],
])("a few rows join a large side table whose matched values are %s", async (_size, name, spills) => {
  const at = workspace();
  const side = await writeQuery(
    at("side.parquet"),
    `SELECT n AS id, ${name} AS name, if(n % 3 = 0, NULL, [n, NULL]) AS items, n / 2 AS half FROM range(${KEYS}) t(n)`,
  );
  const batch = await writeQuery(
    at("batch.parquet"),
    `SELECT i, if(i % 2 = 0, i, n::BIGINT) AS id FROM ${drawn(1000)}`,
  );
  const expected = await query(`FROM ${parquet(batch)} a LEFT JOIN ${parquet(side)} b USING (id) ORDER BY i`);
  const whole = await runWorkflow([select("i", "id").pipe(joinExternal({ table: side, on: "id" }))], batch);
  expect(whole.rows).toEqual(expected);

  tune({ tableBytes: 2_000_000 });
  const tight = await transform(whole.saved, batch, at("out"));
  expect(await readRows(at("out"))).toEqual(expected);
  expect(tight.spilledBytes > 0).toBe(spills);
});

/** Categorify of keys that a plugin draws at random, wherever `key` is negative. */
async function runRedrawn(key) {
  const at = workspace();
  writeFileSync(
    at("plugin.mjs"),
    `import { defineOperator, mapNumbers, z } from ${JSON.stringify(pathToFileURL(join(repository, "dist/plugin.js")).href)};
     const draw = (scope, [keys]) => [mapNumbers(scope, keys, keys.type, (key) => (key < 0 ? Math.floor(Math.random() * ${KEYS}) : key))];
     export const redraw = defineOperator({
       name: "Redraw",
       options: z.strictObject({}),
       plan: ({ graph, columns }) => graph.mapRows(columns, columns, draw),
     });`,
  );
  const fit = await writeQuery(at("fit.parquet"), `SELECT n::INTEGER AS key FROM range(${KEYS}) t(n)`);
  const batch = await writeQuery(at("batch.parquet"), `SELECT (${key})::INTEGER AS key FROM range(500) t(n)`);
  const spec = { branches: [{ columns: ["key"], ops: [{ op: "Redraw" }, { op: "Categorify", dtype: "int32" }] }] };
  return (await runWorkflow(spec, fit, batch, { plugins: [at("plugin.mjs")] })).rows;
}

test("a plugin that draws random keys is run once, so each of them is found", async () => {
  expect((await runRedrawn("-1")).filter(({ key }) => key > 2)).toHaveLength(500);
});

test.each([["-1"], ["CASE WHEN n = 250 THEN -1 ELSE n END"]])(
  "where the table does not fit, a plugin whose keys change is refused: %s",
  async (key) => {
    tune({ tableBytes: 2 ** 20 });
    await expect(runRedrawn(key)).rejects.toThrow(/plugin's step gave other keys.*Derive any randomness/);
  },
);

test("and one whose keys stay the same gets their ids", async () => {
  tune({ tableBytes: 2 ** 20 });
  const keys = Array.from({ length: 500 }, (_, n) => 7 * n);
  expect((await runRedrawn("7 * n")).map(({ key }) => key - 3)).toEqual(keys);
});
