import { bucketize, Dataset, fillMedian, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";

const UNIFORM = "(hash(i) % 1000003 / 1000003)";
/** Each has enough distinct values to be selected from a list, and a shape that is hard on a histogram. */
const COLUMNS = {
  both_signs: `(${UNIFORM} - 0.3)::DOUBLE`,
  single: `CASE WHEN i % 7 > 0 THEN (${UNIFORM} - 0.5)::FLOAT END`,
  far_ends: `CASE i % 50 WHEN 0 THEN 'inf'::DOUBLE WHEN 1 THEN -1e300 ELSE exp(80 * ${UNIFORM} - 40) END`,
  mostly_zero: `CASE i % 4 WHEN 0 THEN ${UNIFORM} - 0.5 WHEN 1 THEN ${UNIFORM} - 0.5 WHEN 2 THEN -0.0::DOUBLE ELSE 0 END`,
  narrow: "1700000000000000 + (hash(i) % 50000)::BIGINT",
  then_repeats: "(CASE WHEN i < 30000 THEN i ELSE i % 5 END)::INT",
};

test.each([
  ["in memory", {}],
  ["with spills", { tableBytes: 1_500_000, taskRows: 45_000 }],
])("the median and quantiles of many distinct values are DuckDB's, %s", async (_, tuning) => {
  tune(tuning);
  const at = workspace();
  const names = Object.keys(COLUMNS);
  const each = (expression) => names.map((name) => `${expression(name)} AS ${name}`).join(", ");
  // With this many rows, every sixteenth part ends on a row.
  const rows = `SELECT ${each((name) => COLUMNS[name])} FROM range(89601) t(i)`;
  const data = await writeQuery(at("data.parquet"), rows, "ROW_GROUP_SIZE 40960, DICTIONARY_SIZE_LIMIT 100000");
  const dataset = await Dataset.open(data);

  const medians = new Workflow(select(...names).pipe(fillMedian()));
  await medians.fit(dataset);
  await medians.prepare();
  const [expected] = await query(`SELECT ${each((name) => `median(${name}::DOUBLE) + 0`)} FROM ${parquet(data)}`);
  expect(medians.transformRow(Object.fromEntries(names.map((name) => [name, null])))).toEqual(expected);

  const buckets = new Workflow(select(...names).pipe(bucketize({ quantiles: 16 })));
  await buckets.fit(dataset);
  await buckets.transform(dataset).toParquet(at("out"));
  const shares = Array.from({ length: 15 }, (_, part) => (part + 1) / 16);
  const edges = `SELECT ${each((name) => `list_distinct(quantile_cont(${name}::DOUBLE, [${shares}]::DOUBLE[]))`)} FROM ${parquet(data)}`;
  const bucket = (name) => `len(list_filter(e.${name}, lambda edge: coalesce(edge <= d.${name}, true)))::INT`;
  const wanted = await query(`SELECT ${each(bucket)} FROM (SELECT * FROM ${parquet(data)} LIMIT 5000) d, (${edges}) e`);
  expect((await readRows(at("out"))).slice(0, 5000)).toEqual(wanted);
});

test.each([
  ["hardly repeat", COLUMNS.both_signs, 10],
  ["repeat in some tasks", `if(i // 150000 % 2 = 0, ${COLUMNS.both_signs}, i % 9 / 10)`, 6],
  ["rise", "i * i / 7", 10],
])("values that %s are spilled as they came, and their median is DuckDB's", async (_, value, rowBytes) => {
  tune({ tableBytes: 2_500_000, taskRows: 150_000 });
  const rows = 900_001;
  const options = "ROW_GROUP_SIZE 50000, DICTIONARY_SIZE_LIMIT 0";
  const data = await writeQuery(workspace()("data.parquet"), `SELECT ${value} AS x FROM range(${rows}) t(i)`, options);
  const workflow = new Workflow(select("x").pipe(fillMedian()));
  const { spilledBytes } = await workflow.fit(await Dataset.open(data));
  // Sorted, each value would have a count beside it, and be written again when it is merged.
  expect(spilledBytes / rows).toBeGreaterThan(rowBytes / 2);
  expect(spilledBytes / rows).toBeLessThan(rowBytes * 1.5);
  await workflow.prepare();
  expect([workflow.transformRow({ x: null })]).toEqual(await query(`SELECT median(x) AS x FROM ${parquet(data)}`));
});

test.each([
  ["all differ", COLUMNS.both_signs],
  ["are a few, often repeated", "(hash(i) % 5 / 4 - 0.5)::DOUBLE"],
  ["are all the same", "2.5::FLOAT"],
  ["are mostly missing", `CASE WHEN i % 1000 = 0 THEN ${UNIFORM}::FLOAT END`],
])("a few thousand plain floats that %s have DuckDB's median, in one task or several", async (_, value) => {
  const sql = `SELECT ${value} AS x FROM range(5001) t(i)`;
  const data = await writeQuery(workspace()("data.parquet"), sql, "DICTIONARY_SIZE_LIMIT 0");
  const expected = await query(`SELECT median(x::DOUBLE) AS x FROM ${parquet(data)}`);
  for (const tuning of [{}, { taskRows: 1500 }]) {
    tune(tuning);
    const workflow = new Workflow(select("x").pipe(fillMedian()));
    await workflow.fit(await Dataset.open(data));
    await workflow.prepare();
    expect(workflow.transformRow({ x: null }).x).toBeCloseTo(expected[0].x, value.includes("FLOAT") ? 6 : 15);
  }
});

test.each([1, 3, 100_000])("a plain column of %i missing floats has no median, and fails no fit", async (rows) => {
  const sql = `SELECT NULL::DOUBLE AS x, i::DOUBLE AS y FROM range(${rows}) t(i)`;
  const workflow = new Workflow(select("x", "y").pipe(fillMedian()));
  await workflow.fit(await Dataset.open(await writeQuery(workspace()("data.parquet"), sql, "DICTIONARY_SIZE_LIMIT 0")));
  await workflow.prepare();
  expect(workflow.transformRow({ x: 1, y: null })).toEqual({ x: 1, y: (rows - 1) / 2 });
});

test("floats that repeat are counted, and not spilled, where lists of them would not fit", async () => {
  tune({ tableBytes: 1_000_000 });
  const sql = "SELECT (hash(i) % 5)::DOUBLE AS x FROM range(100001) t(i)";
  const data = await writeQuery(workspace()("data.parquet"), sql, "DICTIONARY_SIZE_LIMIT 0");
  const { spilledBytes } = await new Workflow(select("x").pipe(fillMedian())).fit(await Dataset.open(data));
  expect(spilledBytes).toBe(0);
});
