import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";

const BRANCHES = 300;
const SQL = "SELECT (i % 500)::DOUBLE AS x FROM range(2000) t(i)";
const POSITIONS = [0, 127, 128, 256, BRANCHES - 1];

const clipped = (source, ...ops) =>
  Array.from({ length: BRANCHES }, (_, at) => ({
    ...source,
    ops: [{ op: "Clip", maxValue: at + 1 }, ...ops, { op: "Rename", postfix: `_${at}` }],
  }));

async function run(spec) {
  const at = workspace();
  const dataset = await Dataset.open(await writeQuery(at("in.parquet"), SQL));
  const workflow = Workflow.fromSpec(spec, { memory: "256MiB", threads: 1 });
  await workflow.fit(dataset);
  await workflow.transform(dataset).toParquet(at("out"));
  await workflow.dispose();
  return (aggregate) =>
    query(`SELECT ${POSITIONS.map((n) => `${aggregate(`x_${n}`)} AS c${n}`)} FROM ${parquet(at("out"))}`);
}

const expected = (rows, value = "x") =>
  query(`SELECT ${POSITIONS.map((n) => `sum(least(${value}, ${n + 1}))::INT AS c${n}`)} FROM (${rows})`);
const total = (column) => `sum(${column})::INT`;

test("hundreds of branches on one column are each fitted and written", async () => {
  const measure = await run({ branches: clipped({ columns: ["x"] }, { op: "NormalizeMinMax" }) });
  const means = POSITIONS.map((n) => `round(avg(least(x, ${n + 1}) / ${n + 1}), 5) AS c${n}`);
  expect(await measure((column) => `round(avg(${column}), 5)`)).toEqual(await query(`SELECT ${means} FROM (${SQL})`));
});

test("they keep the same rows after a filter", async () => {
  const measure = await run({ before: [{ op: "Filter", where: "x > 100" }], branches: clipped({ columns: ["x"] }) });
  expect(await measure(total)).toEqual(await expected(`${SQL} WHERE x > 100`));
});

test("they share a lookup that does not fit in memory", async () => {
  tune({ tableBytes: 1024 });
  const ids = { name: "ids", columns: ["x"], ops: [{ op: "Categorify" }], output: false };
  const measure = await run({ branches: [ids, ...clipped({ from: ["ids"] })] });
  // Equal counts are ranked by value, after the three reserved ids.
  expect(await measure(total)).toEqual(await expected(SQL, "x + 3"));
});
