import { copyFileSync, readFileSync, rmSync, statSync, truncateSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { Dataset } from "millrace";
import { describe, expect, test } from "vitest";
import { query } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";
import { IcebergWriter } from "./iceberg-writer.js";
import { idsOf, rowsOf, writeFile } from "./support.js";

const rows = (first, end, part = 0) =>
  `SELECT i AS id, CASE WHEN i % 7 > 0 THEN 'n' || i % 1000 END AS name, ${part} AS part FROM range(${first}, ${end}) t(i)`;
const newTable = () => new IcebergWriter(workspace()("t"));
const byValue = (table, sql, columns, part) => table.file(sql, 1, { content: 2, columns, part });

test("position deletes apply to their own commit, and equality deletes only to earlier ones", async () => {
  const table = newTable();
  await table.commit("append", [await table.file(rows(0, 4), 4)]);
  const upserted = await table.file(rows(2, 6), 4);
  await table.commit("overwrite", [
    upserted,
    await byValue(table, "SELECT unnest([2, 3, 4]) AS id", ["id"]),
    await table.file(`SELECT '${upserted.file_path}' AS file_path, 3 AS pos`, 1, { content: 1 }),
  ]);
  expect(await idsOf(table.folder)).toEqual([0, 1, 2, 3, 4]);
  expect(await idsOf(table.folder, { tableVersion: 1n })).toEqual([0, 1, 2, 3]);
});

test("equality deletes stay in their partition unless they have none, and need no selected column", async () => {
  const table = newTable();
  const hiveFile = (first, part) =>
    table.file(`SELECT id, name FROM (${rows(first, first + 3)})`, 3, { part, columns: ["id", "name"] });
  await table.commit("append", [await hiveFile(1, 1), await hiveFile(1001, 2)]);
  await table.commit("delete", [await byValue(table, "SELECT 'n1' AS name", ["name"], 1)]);
  await table.commit("delete", [await byValue(table, "SELECT 'n2' AS name", ["name"])]);
  await table.commit("delete", [await byValue(table, "SELECT 'n3' AS name, 2 AS part", ["name", "part"])]);
  const left = await (await Dataset.open(table.folder)).select("id", "part").head(9);
  expect(left.map(({ id, part }) => [Number(id), part])).toEqual([
    [3, 1],
    [1001, 2],
  ]);
});

test.each([{}, { tableBytes: 2048, taskRows: 5000 }])(
  "equality deletes are DuckDB's anti-join, with %j",
  async (tuning) => {
    tune(tuning);
    const table = newTable();
    const deleted = (step) => `SELECT name, id FROM (${rows(0, 40_000)}) WHERE id % ${step} = 0`;
    const copy = "ROW_GROUP_SIZE 2048";
    await table.commit("append", [await table.file(rows(0, 20_000), 20_000, { copy })]);
    await table.commit("delete", [await table.file(deleted(3), 1, { content: 2, columns: ["name", "id"], copy })]);
    await table.commit("append", [await table.file(rows(15_000, 30_000), 15_000, { copy })]);
    await table.commit("delete", [await table.file(deleted(5), 1, { content: 2, columns: ["name", "id"], copy })]);
    const without = (data, deletes) =>
      `SELECT * FROM (${data}) a ANTI JOIN (${deletes}) b ON a.id = b.id AND a.name IS NOT DISTINCT FROM b.name`;
    const expected = await query(
      `${without(`${without(rows(0, 20_000), deleted(3))} UNION ALL ${rows(15_000, 30_000)}`, deleted(5))} ORDER BY id`,
    );
    expect((await idsOf(table.folder)).sort((a, b) => a - b)).toEqual(expected.map(({ id }) => Number(id)));
  },
);

describe("the metadata file", () => {
  async function twoCommits() {
    const table = newTable();
    for (const first of [0, 1]) await table.commit("append", [await table.file(rows(first, first + 1), 1)]);
    return { table, at: (name) => `${table.folder}/metadata/${name}` };
  }

  test("may be named outright, or gzipped", async () => {
    const { at } = await twoCommits();
    writeFile(at("00007-a.gz.metadata.json"), gzipSync(readFileSync(at("v1.metadata.json"))));
    for (const name of ["v1.metadata.json", "00007-a.gz.metadata.json"]) expect(await idsOf(at(name))).toEqual([0]);
  });

  test("is found past a hint that lags", async () => {
    const { table, at } = await twoCommits();
    writeFile(at("version-hint.text"), "1");
    expect(await idsOf(table.folder)).toEqual([0, 1]);
  });

  test("is the newest if there is no hint, with a warning, and must be named if two are", async () => {
    const { table, at } = await twoCommits();
    rmSync(at("version-hint.text"));
    const report = await (await Dataset.open(table.folder)).toParquet(workspace()("out"));
    expect([report.rows, report.warnings]).toEqual([2, [expect.stringContaining("v2.metadata.json, is read")]]);
    copyFileSync(at("v1.metadata.json"), at("00002-rival.metadata.json"));
    await expect(rowsOf(table.folder)).rejects.toThrow("Only its catalog knows which is current");
  });

  test.each([
    ["a missing manifest", (at) => rmSync(at("1-m0.avro")), "1-m0.avro, a manifest"],
    [
      "a manifest that is cut short",
      (at) => truncateSync(at("1-m0.avro"), statSync(at("1-m0.avro")).size - 20),
      "1-m0.avro is damaged",
    ],
    ["a list that is not Avro", (at) => writeFile(at("snap-2.avro"), "<html>".repeat(9)), "snap-2.avro is damaged"],
    ["half its JSON", (at) => truncateSync(at("v2.metadata.json"), 50), "v2.metadata.json is damaged"],
    ["format version 3", (_, table) => table.commit("append", [], { "format-version": 3 }), "format version 3"],
    [
      "ORC files",
      async (_, table) => table.commit("append", [{ ...(await table.file(rows(0, 1), 1)), file_format: "ORC" }]),
      '"ORC"',
    ],
    [
      "a delete past the last row",
      async (_, table) =>
        table.commit("delete", [
          await table.file("SELECT 's3a://elsewhere/table/data/00000.parquet' AS file_path, 1 AS pos", 1, {
            content: 1,
          }),
        ]),
      "deletes row 1 of",
    ],
  ])("of a table with %s is refused, with the cause", async (_, spoil, message) => {
    const { table, at } = await twoCommits();
    await spoil(at, table);
    await expect(rowsOf(table.folder)).rejects.toThrow(message);
  });
});
