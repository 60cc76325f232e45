import { readFileSync } from "node:fs";
import { valuesOf } from "@millrace/core";
import { readColumn, readFooter } from "@millrace/formats";
import { createArena } from "@millrace/kernels";
import { Float64, Int32, Table, Utf8, vectorFromArray } from "apache-arrow";
import fc from "fast-check";
import { Dataset } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../../../test/support/duckdb.js";
import { workspace, writeArrow } from "../../../test/support/files.js";

const arena = createArena(32 << 20);

/** Stretches of values and of nulls, so that levels come in short and long runs of both kinds. */
const withNulls = (value) =>
  fc
    .array(fc.tuple(fc.option(value, { freq: 3 }), fc.constantFrom(1, 1, 1, 2, 9, 70, 300)), {
      minLength: 1,
      maxLength: 120,
      size: "max",
    })
    .map((stretches) => stretches.flatMap(([item, times]) => Array(times).fill(item)));

const writing = fc.record({
  pageBytes: fc.constantFrom(16, 200, 4096),
  dictionaryBytes: fc.constantFrom(0, 60, 1 << 20),
  compression: fc.constantFrom("SNAPPY", "SNAPPY", "UNCOMPRESSED", "ZSTD"),
  version: fc.constantFrom("V1", "V1", "V2"),
});

test.each([
  ["int32", new Int32(), fc.oneof(fc.integer(), fc.nat(3))],
  ["float64", new Float64(), fc.double({ noNaN: true })],
  ["string", new Utf8(), fc.oneof(fc.string(), fc.constant("abc".repeat(30)))],
])("any rows of small %s pages are read as written, in batches of any size", async (_name, type, value) => {
  const at = workspace();
  const cuts = fc.tuple(fc.oneof(fc.constant(0), fc.nat()), fc.oneof(fc.constant(0), fc.nat()));
  const property = fc.asyncProperty(
    withNulls(value),
    writing,
    cuts,
    fc.constantFrom(64, 5000, 1 << 20),
    async (values, options, [head, tail], batchBytes) => {
      const bytes = readFileSync(
        writeArrow(at("pages.parquet"), new Table({ a: vectorFromArray(values, type) }), options),
      );
      const reader = {
        info: { uri: "pages.parquet", size: bytes.length, version: "" },
        read: async (target, offset) => target.set(bytes.subarray(offset, offset + target.length)),
      };
      const footer = await readFooter(reader);
      const start = head % values.length;
      const rows = values.length - start - (tail % (values.length - start));
      const read = [];
      for await (const vector of readColumn(
        arena,
        { reader, footer },
        footer.fields[0],
        { group: 0, start, rows },
        batchBytes,
      ))
        read.push(...valuesOf(vector));
      expect(read).toEqual(values.slice(start, start + rows));
      expect(arena.freeBytes).toBe(arena.capacity);
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 80 });
});

test("small integers that give way to large, negative or missing ones are written whole, with true bounds", async () => {
  const at = workspace();
  const sql = `SELECT (i % 900)::INT AS small, if(i < 150000, i % 50, i * 99991) AS growing,
    if(i < 150000, i % 50, -1)::INT AS negative, if(i % 70000 = 69999, NULL, i % 5000) AS gaps,
    if(i < 150000, i % 9, 4294967296 + i % 9)::UBIGINT AS wide, (i % 3 - 1)::TINYINT AS signed FROM range(200000) t(i)`;
  const source = await writeQuery(at("source.parquet"), sql, "ROW_GROUP_SIZE 40000");
  await (await Dataset.open(source)).toParquet(at("out"), { files: 1, threads: 1 });
  const written = at("out/part-00000.parquet");
  const digest = (path) => query(`SELECT sum(hash(t)) FROM (SELECT row_number() OVER (), * FROM ${parquet(path)}) t`);
  expect(await digest(written)).toEqual(await digest(source));
  const bounds = await query(
    `SELECT min(stats_min_value::HUGEINT)::VARCHAR AS low, max(stats_max_value::HUGEINT)::VARCHAR AS high
     FROM parquet_metadata('${written}') GROUP BY column_id ORDER BY column_id`,
  );
  expect(bounds.map(({ low, high }) => `${low} ${high}`)).toEqual([
    "0 899",
    "0 19998100009",
    "-1 49",
    "0 4999",
    "0 4294967304",
    "-1 1",
  ]);
});
