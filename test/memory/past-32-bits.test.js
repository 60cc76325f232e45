import { readFileSync, writeFileSync } from "node:fs";
import { categorify, Dataset, normalize, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { ParquetFileWriter } from "../../packages/formats/dist/parquet/file-writer.js";
import { encodeThrift } from "../../packages/formats/dist/parquet/thrift-writer.js";
import { parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

function varint(value) {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}

function page(type, details, body) {
  return [
    encodeThrift({ 1: type, 2: body.length, 3: body.length, [type === 0 ? 5 : 7]: details }),
    Uint8Array.from(body),
  ];
}

/** One row group of the values 0 and 1, as runs: a few hundred bytes for billions of rows. */
async function writeRuns(path, runs) {
  const dictionary = page(2, { 1: 2, 2: 0 }, [0, 0, 0, 0, 1, 0, 0, 0]);
  const data = runs.flatMap(([value, rows]) => {
    const levels = [...varint(2 * rows), 1];
    return page(0, { 1: rows, 2: 8, 3: 3, 4: 3 }, [levels.length, 0, 0, 0, ...levels, 1, ...varint(2 * rows), value]);
  });
  const parts = [];
  const file = new ParquetFileWriter({ write: async (more) => parts.push(...more) }, [
    { name: "x", type: { kind: "int32" } },
  ]);
  await file.write([...dictionary, ...data]);
  const [size, rows] = [
    Buffer.concat([...dictionary, ...data]).length,
    runs.reduce((sum, [, count]) => sum + count, 0),
  ];
  const dictionarySize = Buffer.concat(dictionary).length;
  file.endChunk(file.layout[0].leaves[0], {
    codec: 0,
    encodings: [0, 3, 8],
    valueCount: rows,
    size,
    uncompressedSize: size,
    dictionarySize,
    statistics: {},
  });
  file.endGroup(rows);
  await file.finish();
  writeFileSync(path, Buffer.concat(parts));
  return path;
}

test("counts and row numbers are right past 2^32", async () => {
  const at = workspace();
  // Wrapped to 32 bits, the ones would number 5 and rank below the 9 zeros, which come last.
  const data = await writeRuns(at("runs.parquet"), [...Array(64).fill([1, 2 ** 26]), [1, 5], [0, 9]]);
  const rows = 2 ** 32 + 14;
  const ids = select("x").pipe(categorify());
  const workflow = new Workflow([ids], { memory: "256MiB" });
  expect((await workflow.fit(await Dataset.open(data))).rows).toBe(rows);
  await workflow.save(at("saved"));
  await workflow.dispose();
  expect(await query(`FROM ${parquet(at("saved/vocabularies/*.parquet"))}`)).toEqual([
    { value: 1, count: 2n ** 32n + 5n },
    { value: 0, count: 9n },
  ]);
  expect(JSON.parse(readFileSync(at("saved/workflow.json"), "utf8")).fit.rows).toBe(rows);
});

test("moments are exact when one value has more rows than a batch of weights can hold", async () => {
  const at = workspace();
  const workflow = new Workflow([select("x").pipe(normalize())], { threads: 1 });
  await workflow.fit(
    await Dataset.open(
      await writeRuns(at("runs.parquet"), [
        [1, 2 ** 31 - 1],
        [1, 1],
        [0, 2],
      ]),
    ),
  );
  await workflow
    .transform(await Dataset.open(await writeQuery(at("zero.parquet"), "SELECT 0 AS x")))
    .toParquet(at("out"));
  await workflow.dispose();
  const [ones, rows] = [2 ** 31, 2 ** 31 + 2];
  expect((await readRows(at("out")))[0].x).toBeCloseTo(-(ones / rows) / Math.sqrt((2 * ones) / rows / (rows - 1)), 7);
});
