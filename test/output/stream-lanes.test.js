// Slices of 64K rows or more are streamed one lane of columns at a time, with small dictionaries kept packed.
import { categorify, Dataset, filter, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";

const ROWS = 140_001;
const MIXED = `i::INT AS id, (i % 7)::INT AS few, nullif(i % 300, 5) AS gaps, NULL::INT AS nothing,
  CASE WHEN i > 100000 THEN (i % 3)::DOUBLE END AS late, 'k' || nullif(i % 13, 0) AS word,
  CASE WHEN i % 11 > 0 THEN range(i % 3) END AS list`;

async function written(columns) {
  // Left alone, the first task would be too small for lanes.
  tune({ taskRows: ROWS });
  const sql = `SELECT ${columns} FROM range(${ROWS}) t(i)`;
  const path = await writeQuery(workspace()("in.parquet"), sql, "ROW_GROUP_SIZE 200000");
  return { dataset: await Dataset.open(path), table: parquet(path) };
}

/** Each row as a line of text, which is quicker to compare than objects are. */
async function streamed(batches) {
  const lines = [];
  for await (const batch of batches) {
    const columns = batch.schema.fields.map(({ name }) => [...batch.getChild(name)]);
    for (let row = 0; row < batch.numRows; row++) lines.push(lineOf(columns.map((column) => column[row])));
  }
  return lines;
}
const cellOf = (value) => (value !== null && typeof value === "object" ? `[${[...value]}]` : String(value));
const lineOf = (values) => values.map(cellOf).join(" ");
const queried = async (sql) => (await query(sql)).map((row) => lineOf(Object.values(row)));

function expectSame(lines, expected) {
  expect(lines.length).toBe(expected.length);
  const differing = lines.findIndex((line, row) => line !== expected[row]);
  expect(lines[differing]).toBe(expected[differing]);
}

test("columns of every layout line up again, in a whole stream and in a shard that starts within a page", async () => {
  const { dataset, table } = await written(MIXED);
  const expected = await queried(`FROM ${table}`);
  expectSame(await streamed(dataset.batches({ size: 30_000, memory: "256MiB" })), expected);
  const shard = await streamed(dataset.batches({ size: 30_000, shard: { index: 1, count: 2 } }));
  expect(Math.abs(shard.length - ROWS / 2)).toBeLessThan(1);
  expectSame(shard, expected.slice(-shard.length));
});

test.each(["id % 50 == 1 and id > 90000", "id < 0"])(
  "a filter keeps the same rows of each column: %s",
  async (where) => {
    const { dataset, table } = await written(MIXED);
    const workflow = new Workflow({
      before: [filter({ where })],
      branches: [select("id", "few", "gaps", "nothing", "late", "word", "list")],
    });
    await workflow.fit(dataset);
    expectSame(await streamed(workflow.transform(dataset).batches()), await queried(`FROM ${table} WHERE ${where}`));
  },
);

test("more columns than lanes keep their order and their ids", async () => {
  const positions = [...Array(67).keys()];
  const { dataset } = await written(positions.map((at) => `(i % ${at + 2})::INT AS c${at}`).join());
  const workflow = new Workflow(select("c0..c66").pipe(categorify()));
  await workflow.fit(dataset);
  const table = await workflow.transform(dataset).toArrow();
  expect(table.numRows).toBe(ROWS);
  for (const at of positions) {
    // Smaller values are at least as frequent, so ids follow the values.
    const ids = table.getChild(`c${at}`).toArray();
    const [first] = (await workflow.vocabulary(`c${at}`)).ids;
    expect(ids.findIndex((id, row) => Number(id) !== Number(first) + (row % (at + 2)))).toBe(-1);
  }
});

test("every buffer of a batch can be transferred, and later batches are whole", async () => {
  const { dataset } = await written("i::INT AS id, (i % 7)::INT AS few");
  let rows = 0;
  for await (const batch of dataset.batches({ size: 50_000 })) {
    const arrays = batch.data.children.flatMap(({ values, nullBitmap }) => [values, nullBitmap]);
    const [ids, , few] = structuredClone(arrays, { transfer: arrays.map(({ buffer }) => buffer) });
    expect([ids[0], few[0]]).toEqual([rows, rows % 7]);
    rows += ids.length;
  }
  expect(rows).toBe(ROWS);
});
