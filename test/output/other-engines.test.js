// What Spark, pyarrow and DuckDB read from our output.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { plain } from "../serving/helpers.js";
import { literal, query, writeQuery } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";
import { canRun, python } from "../support/programs.js";
import { runPython } from "../support/python.js";

const ROWS = 3000;
const CITIES = [
  "Zürich",
  "東京",
  "Paris",
  "paris",
  "PARIS",
  "École",
  "école",
  "null",
  "NULL",
  "a b/c=d",
  "50%",
  "x.",
  null,
];
const SPEC = {
  branches: [
    { columns: ["user"], ops: [{ op: "Categorify" }] },
    { columns: ["x", "y"], ops: [{ op: "FillMissing", addBinaryCols: true }] },
    { columns: ["id", "city", "tags"] },
    {
      columns: ["user"],
      ops: [
        { op: "HashBucket", numBuckets: 9 },
        { op: "Rename", postfix: "_bucket" },
      ],
    },
  ],
};
const LAYOUTS = {
  ...Object.fromEntries(["snappy", "zstd", "gzip", "none"].map((compression) => [compression, [{ compression }]])),
  byColumns: [{}, { byColumns: true, taskRows: 700 }],
  spilledTables: [{}, { tableBytes: 2048, taskRows: 700 }],
  shuffled: [{ shuffle: 1, files: 3 }],
  split: [{ split: { all: 1 } }],
  partitioned: [{ partitionBy: "city" }],
  twoLevels: [{ partitionBy: ["user_bucket", "city"], shuffle: 2, compression: "zstd" }],
};

async function writeLayouts(at) {
  const cities = `[${CITIES.map((city) => (city === null ? "NULL" : literal(city)))}]`;
  const sql = `SELECT i AS id, 'u' || i * i % 1009 AS user, nullif(i % 7, 3) * 0.5::DOUBLE AS x, nullif(i % 11, 2) AS y,
    ${cities}[1 + i % ${CITIES.length}] AS city, range(i % 3) AS tags FROM range(${ROWS}) t(i)`;
  const dataset = await Dataset.open(await writeQuery(at("in.parquet"), sql, "ROW_GROUP_SIZE 2048"));
  const fitted = Workflow.fromSpec(SPEC);
  await fitted.fit(dataset);
  await fitted.save(at("saved"));
  await fitted.prepare();
  const expected = fitted.transformRows(await query(sql));
  await fitted.dispose();
  for (const [name, [options, tuning = {}]] of Object.entries(LAYOUTS)) {
    tune(tuning);
    await (await Workflow.load(at("saved"))).transform(dataset).toParquet(at(name), options);
  }
  return { expected, folders: Object.keys(LAYOUTS).map((name) => at(name === "split" ? "split/all" : name)) };
}

const byId = (rows) => rows.toSorted((a, b) => a.id - b.id);

test("chunks lie in schema order, DuckDB and Millrace read every row, and no two folders differ only in case", async () => {
  const at = workspace();
  const { expected, folders } = await writeLayouts(at);
  for (const folder of folders) {
    const files = literal(`${folder}/**/*.parquet`);
    const chunks =
      await query(`SELECT list(coalesce(dictionary_page_offset, data_page_offset) ORDER BY column_id) AS starts
      FROM parquet_metadata(${files}) GROUP BY file_name, row_group_id`);
    for (const { starts } of plain(chunks)) expect(starts).toEqual(starts.toSorted((a, b) => a - b));
    expect(byId(plain(await query(`FROM read_parquet(${files}, hive_partitioning = true)`))), folder).toEqual(expected);
    expect(byId(await (await Dataset.open(folder)).head(ROWS)), folder).toEqual(expected);
  }
  const names = readdirSync(at("partitioned"));
  expect(names).toContain("city=Zürich");
  expect(new Set(names.map((name) => name.toLowerCase())).size).toBe(names.length);
});

test.skipIf(!canRun(python))(
  "Spark and pyarrow read every row of every layout and codec",
  { timeout: 300_000 },
  async () => {
    const at = workspace();
    const { expected, folders } = await writeLayouts(at);
    const read = JSON.parse(
      await runPython([join(repository, "test/support/read_output.py"), ...folders], { cwd: at() }),
    );
    for (const folder of folders)
      for (const engine of ["spark", "pyarrow"])
        expect(byId(read[folder][engine]), `${engine}, ${folder}`).toEqual(expected);
  },
);
