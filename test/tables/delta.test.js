import { readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";
import { DeltaWriter, remove } from "./delta-writer.js";
import { idsOf, rowsOf, writeData, writeFile } from "./support.js";

const ids = (first, end) => `SELECT i AS id FROM range(${first}, ${end}) t(i)`;
const range = (first, end) => Array.from({ length: end - first }, (_, at) => first + at);
const newTable = (columns = { id: "long" }, options = undefined) =>
  new DeltaWriter(workspace()("t")).create(columns, options);

test("deletion vectors apply across row groups and tasks, and a later one replaces the earlier", async () => {
  tune({ taskRows: 1001 });
  const table = newTable();
  const file = await table.add(ids(0, 7000), { copy: "ROW_GROUP_SIZE 2048", stats: { numRecords: 7000 } });
  const first = table.deleteRows(file, [1, 2]);
  const gone = [0, ...range(2040, 4100), 5003, 6999];
  table
    .commit(file)
    .commit(...first)
    .commit(...table.deleteRows(first[0], gone));
  expect(await idsOf(table.folder, { tableVersion: 2 })).toEqual([0, ...range(3, 7000)]);
  const kept = range(0, 7000).filter((id) => !gone.includes(id));
  expect(await idsOf(table.folder)).toEqual(kept);
  const dataset = await Dataset.open(table.folder);
  expect(await dataset.count()).toBe(kept.length);
  expect(await dataset.filter("id % 2 = 1").count()).toBe(kept.filter((id) => id % 2).length);
});

test("columns go by their physical names, within structs too, and partition values come from the log", async () => {
  const field = (name, physical, type) => ({ name, type, metadata: { "delta.columnMapping.physicalName": physical } });
  const struct = { type: "struct", fields: [field("b", "a", "long"), field("a", "new", "string")] };
  const table = newTable(
    [field("x", "y", "long"), field("y", "new", "long"), field("s", "s", struct), field("p", "q", "decimal(9,8)")],
    {
      readerFeatures: ["columnMapping"],
      configuration: { "delta.columnMapping.mode": "name" },
      partitionColumns: ["p"],
    },
  );
  const sql = "SELECT 1 AS y, 2 AS x, {dropped: 5, a: 3} AS s, 7 AS q, 8 AS p";
  table.commit(
    await table.add(sql, { partitionValues: { q: "1E-8" } }),
    await table.add(sql, { partitionValues: { q: "" } }),
  );
  const rows = await rowsOf(table.folder);
  expect(rows.map(({ x, y, s }) => [Number(x), y, Number(s.b), s.a])).toEqual(Array(2).fill([1, null, 3, null]));
  expect(rows.map(({ p }) => p && Number(p))).toEqual([1e-8, null]);
});

test("a checkpoint stands for the commits before it, unless it lacks a part", async () => {
  const table = newTable();
  const [a, b] = [await table.add(ids(0, 2)), await table.add(ids(2, 4))];
  table.commit(a).commit(b).commit(remove(a));
  const [protocol, metadata] = readFileSync(table.logPath(0), "utf8").trim().split("\n");
  await writeData(table.logPath(2, "checkpoint.0000000001.0000000002.parquet"), "SELECT 1 AS add");
  writeFile(`${table.folder}/_delta_log/_last_checkpoint`, "{broken");
  expect(await idsOf(table.folder)).toEqual([2, 3]);
  await writeData(
    `${table.folder}/_delta_log/_sidecars/s.parquet`,
    `SELECT {path: '${a.add.path}', size: ${a.add.size}, tags: MAP {'a': 'b'}} AS add`,
  );
  const checkpoint = table.logPath(1, "checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json");
  writeFile(checkpoint, [protocol, metadata, '{"sidecar":{"path":"s.parquet"}}'].join("\n"));
  for (const version of [0, 1]) rmSync(table.logPath(version));
  expect(await idsOf(table.folder, { tableVersion: 2 })).toEqual([0, 1, 2, 3]);
  await expect(rowsOf(table.folder, { tableVersion: 0 })).rejects.toThrow(
    /version 0 is missing.*next version that can be read is 1/,
  );
});

describe("statistics", () => {
  const skippedBy = async (dataset, condition) =>
    (await Workflow.fromSpec({ branches: [{ columns: ["v"] }] }).explain(dataset.filter(condition))).skipped.files;
  const bounds = (min, max) => `{"numRecords":1,"minValues":{"v":${min}},"maxValues":{"v":${max}},"nullCount":{"v":0}}`;

  test.each([
    ["text that is cut short", "string", "'abcd'", bounds('"ab"', '"ab"'), "v > 'abc'", "v > 'ac'"],
    ["text past its tie-breaker", "string", "'ab😀'", bounds('"ab"', '"ab\ufffd"'), "v = 'ab😀'", "v < 'ab'"],
    [
      "a time cut to milliseconds",
      "timestamp_ntz",
      "TIMESTAMP '2024-01-01 00:00:00.0009'",
      bounds('"2024-01-01T00:00:00.000"', '"2024-01-01T00:00:00.000"'),
      "v > '2024-01-01'",
      "v > '2024-01-02'",
    ],
    ["a float that was widened", "double", "1.1::FLOAT", bounds(1.1, 1.1), "v > 1.1", "v > 1.2"],
    ["NaN", "double", "'NaN'::DOUBLE", bounds(1, 1), "v IS NULL", "v > 2"],
    [
      "a large integer",
      "long",
      "9007199254740993",
      bounds("9007199254740993", "9007199254740993"),
      "v > 9007199254740992",
      "v > 9007199254740993",
    ],
    ["nothing but nulls", "long", "NULL::BIGINT", '{"numRecords":1,"nullCount":{"v":1}}', "v IS NULL", "v < 5"],
  ])("of %s keep the file that has the row, and skip it otherwise", async (_, type, value, stats, matching, other) => {
    const table = newTable({ v: type });
    const dataset = await Dataset.open(table.commit(await table.add(`SELECT ${value} AS v`, { stats })).folder);
    expect(await dataset.filter(matching).count()).toBe(1);
    expect(await skippedBy(dataset, other)).toBe(1);
  });

  test.each([undefined, "", "{broken", "null", '{"minValues":{"v":"a"},"maxValues":{"v":{}}}'])(
    "that are %j skip no file",
    async (stats) => {
      const table = newTable({ v: "long" });
      const dataset = await Dataset.open(table.commit(await table.add("SELECT 5 AS v", { stats })).folder);
      expect([await dataset.filter("v = 5").count(), await skippedBy(dataset, "v = 6")]).toEqual([1, 0]);
    },
  );
});

describe("a table is refused, with the cause, if it has", () => {
  async function withFiles() {
    const table = newTable();
    const file = await table.add(ids(0, 9), { stats: { numRecords: 9 } });
    table.commit(file).commit(...table.deleteRows(file, [1]));
    return table;
  }
  const flipByte = (path, at) =>
    writeFileSync(
      path,
      readFileSync(path).map((byte, place) => byte ^ (place === at)),
    );

  test.each([
    ["a gap in its log", (table) => rmSync(table.logPath(1)), "version 1 is missing"],
    ["an empty commit", (table) => truncateSync(table.logPath(2)), "00002.json is damaged: it is empty"],
    ["half a commit", (table) => truncateSync(table.logPath(1), 20), "00001.json is damaged: it is not valid JSON"],
    ["an action without a path", (table) => table.commit({ add: { size: 1 } }), "add.path"],
    [
      "a vacuumed file",
      (table) => rmSync(`${table.folder}/part-00000.parquet`),
      /part-00000.parquet, a data file.*vacuumed/,
    ],
    [
      "a replaced file",
      (table) => writeData(`${table.folder}/part-00000.parquet`, ids(0, 3)),
      "3 rows, but the table says 9",
    ],
    ["a vacuumed vector", (table) => rmSync(`${table.folder}/vector-1.bin`), "vector-1.bin, a deletion vector"],
    ["a damaged vector", (table) => flipByte(`${table.folder}/vector-1.bin`, 30), "does not match its checksum"],
    [
      "a feature that we lack",
      (table) => table.create({ id: "long" }, { readerFeatures: ["catalogManaged"] }),
      '"catalogManaged"',
    ],
    ["a type that we lack", (table) => table.create({ id: "interval" }), '"id" of'],
  ])("%s", async (_, spoil, message) => {
    const table = await withFiles();
    await spoil(table);
    await expect(rowsOf(table.folder)).rejects.toThrow(message);
  });

  test("a partition value of another type", async () => {
    const table = newTable({ id: "long", day: "date" }, { partitionColumns: ["day"] });
    table.commit(await table.add(ids(0, 1), { partitionValues: { day: "soon" } }));
    await expect(rowsOf(table.folder)).rejects.toThrow('"soon" for "day", which is not date');
  });

  test.each([
    [{ tableVersion: 9 }, "has no version 9. Its latest is 2"],
    [{ tableVersion: "latest" }, "tableVersion"],
    [{ format: "iceberg" }, "has no metadata/*.metadata.json"],
    [{ delimiter: ";" }, "--delimiter does not apply"],
  ])("the options %j", async (options, message) => {
    await expect(rowsOf((await withFiles()).folder, options)).rejects.toThrow(message);
  });
});

test("a table with no files has its columns and no rows", async () => {
  const dataset = await Dataset.open(newTable().folder);
  expect([dataset.schema.map(({ name }) => name), await dataset.head()]).toEqual([["id"], []]);
  expect((await dataset.toParquet(workspace()("out"))).rows).toBe(0);
});

test("a commit is read whatever its line ends, and whatever its strings hold", async () => {
  const table = new DeltaWriter(workspace()("t")).create({ id: "long" });
  const added = await table.add("SELECT 1 AS id");
  const commitInfo = { note: "é\u2028".repeat(100_000) };
  writeFile(table.logPath(1), `\ufeff${JSON.stringify({ commitInfo })}\r\n\r\n${JSON.stringify(added)}`);
  expect(await idsOf(table.folder)).toEqual([1]);
});
