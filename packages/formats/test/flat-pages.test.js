import { readFileSync } from "node:fs";
import { MillraceError, valuesOf } from "@millrace/core";
import { readColumn, readFooter } from "@millrace/formats";
import { createArena } from "@millrace/kernels";
import { Table, tableFromIPC, Utf8, vectorFromArray } from "apache-arrow";
import fc from "fast-check";
import { Dataset } from "millrace";
import { readParquet } from "parquet-wasm/node";
import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../../../test/support/duckdb.js";
import { workspace, writeArrow } from "../../../test/support/files.js";

const everyType = (rows) => `SELECT
  if(i % 5 = 0, NULL, i % 3 = 0) AS flag, (i % 200 - 100)::TINYINT AS tiny, (i % 60000)::USMALLINT AS small,
  if(i % 7 = 0, NULL, hash(i) % 4294967296)::UINTEGER AS unsigned, if(i > 100, NULL, hash(i)) AS huge, -i * 1000000007 AS big,
  (1 + i / 3)::FLOAT AS single, if(i % 2 = 0, NULL, 1 / (i % 50 - 25.5))::DOUBLE AS real, NULL::INTEGER AS nothing,
  if(i % 11 = 0, NULL, repeat('é', i % 9) || if(i < ${rows / 3}, '', i::VARCHAR)) AS text, encode((i % 13)::VARCHAR) AS bytes,
  DATE '1969-12-01' + (i % 90)::INTEGER AS day, TIMESTAMP '2024-01-01' + to_microseconds(i) AS moment
  FROM range(${rows}) t(i)`;

const arrowOf = (path) => tableFromIPC(readParquet(readFileSync(path)).intoIPCStream());

async function copy(source, out, compression) {
  await (await Dataset.open(source)).toParquet(out, { compression, threads: 1 });
  return `${out}/part-00000.parquet`;
}

async function expectSameRows(a, b) {
  const numbered = (path) => `(SELECT row_number() OVER (), * FROM ${parquet(path)})`;
  expect(await query(`DESCRIBE FROM ${parquet(a)}`)).toEqual(await query(`DESCRIBE FROM ${parquet(b)}`));
  expect(
    await query(`(${numbered(a)} EXCEPT ${numbered(b)}) UNION ALL (${numbered(b)} EXCEPT ${numbered(a)}) LIMIT 3`),
  ).toEqual([]);
}

test.each(["snappy", "zstd", "gzip", "none"])(
  "every flat type is written with %s, as DuckDB and parquet-wasm read it",
  async (compression) => {
    const at = workspace();
    const source = await writeQuery(at("source.parquet"), everyType(70_000));
    const written = await copy(source, at("out"), compression);
    await expectSameRows(written, source);
    await expectSameRows(writeArrow(at("again.parquet"), arrowOf(written)), source);
  },
);

test("written statistics are the true bounds and null counts", async () => {
  const at = workspace();
  const written = await copy(await writeQuery(at("source.parquet"), everyType(5000)), at("out"));
  for (const chunk of await query(`FROM parquet_metadata('${written}')`)) {
    const column = `"${chunk.path_in_schema}"`;
    const [actual] = await query(
      `SELECT min(${column})::VARCHAR AS low, max(${column})::VARCHAR AS high, count(*) - count(${column}) AS nulls FROM ${parquet(written)}`,
    );
    expect({ low: chunk.stats_min_value, high: chunk.stats_max_value, nulls: chunk.stats_null_count }, column).toEqual(
      actual,
    );
  }
});

test("a dictionary that fills up gives way to PLAIN pages, and long strings come through", async () => {
  const at = workspace();
  const sql =
    "SELECT if(i = 90000, repeat('x', 3000000), md5(if(i < 60000, i % 99, i)::VARCHAR)) AS text FROM range(120000) t(i)";
  const source = await writeQuery(at("source.parquet"), sql);
  await expectSameRows(await copy(await copy(source, at("once")), at("twice")), source);
});

test("a read that starts inside a chunk fetches its dictionary only if a page needs it", async () => {
  const rows = 6000;
  const expected = Array.from({ length: rows }, (_, row) => `key ${row}`.padEnd(32));
  const table = new Table({ text: vectorFromArray(expected, new Utf8()) });
  const writing = { compression: "UNCOMPRESSED", pageBytes: 512, dictionaryBytes: 65_536 };
  const path = writeArrow(workspace()("fallback.parquet"), table, writing);
  const bytes = readFileSync(path);
  const [chunk] = await query(`FROM parquet_metadata('${path}')`);
  const inDictionary = Number(chunk.data_page_offset) - 100;
  for (const [start, needsDictionary] of [
    [1, true],
    [1500, true],
    [rows - 100, false],
  ]) {
    let wasFetched = false;
    const reader = {
      info: { uri: path, size: bytes.length, version: "" },
      async read(target, offset) {
        wasFetched ||= offset <= inDictionary && inDictionary < offset + target.length;
        target.set(bytes.subarray(offset, offset + target.length));
      },
    };
    const footer = await readFooter(reader);
    wasFetched = false;
    const slice = { group: 0, start, rows: rows - start };
    let values = [];
    for await (const vector of readColumn(createArena(32 << 20), { reader, footer }, footer.fields[0], slice, 65_536))
      values = values.concat(valuesOf(vector));
    expect(values).toEqual(expected.slice(start));
    expect(wasFetched, `from row ${start}`).toBe(needsDictionary);
  }
});

test("runs of one chunk are read in any order, and a later one does not walk the headers again", async () => {
  const expected = Array.from({ length: 6000 }, (_, row) => (row % 7 ? `key ${row}`.padEnd(32) : null));
  const table = new Table({ text: vectorFromArray(expected, new Utf8()) });
  const writing = { compression: "UNCOMPRESSED", pageBytes: 512, dictionaryBytes: 16_384 };
  const bytes = readFileSync(writeArrow(workspace()("runs.parquet"), table, writing));
  let reads = 0;
  const reader = {
    info: { uri: "runs.parquet", size: bytes.length, version: "" },
    read(target, offset) {
      reads++;
      target.set(bytes.subarray(offset, offset + target.length));
    },
  };
  const file = { reader, footer: await readFooter(reader) };
  const arena = createArena(32 << 20);
  async function readsFor(start) {
    reads = 0;
    let values = [];
    for await (const vector of readColumn(arena, file, file.footer.fields[0], { group: 0, start, rows: 9 }, 65_536))
      values = values.concat(valuesOf(vector));
    expect(values).toEqual(expected.slice(start, start + 9));
    return reads;
  }
  const [first, next] = [await readsFor(5000), await readsFor(5020)];
  expect(next).toBeLessThan(first / 4);
  for (const start of [5020, 5019, 200, 300, 0, 5991, 1, 700, 701]) await readsFor(start);
});

async function readAll(arena, bytes) {
  const reader = {
    info: { uri: "fuzzed.parquet", size: bytes.length, version: "" },
    async read(target, offset) {
      expect(offset >= 0 && offset + target.length <= bytes.length).toBe(true);
      target.set(bytes.subarray(offset, offset + target.length));
    },
  };
  const footer = await readFooter(reader);
  const columns = footer.fields.map(() => []);
  for (const [group, rows] of footer.groupRows.entries()) {
    for (const [at, field] of footer.fields.entries()) {
      for await (const vector of readColumn(arena, { reader, footer }, field, { group, start: 0, rows }, 4096))
        columns[at].push(...valuesOf(vector));
    }
  }
  return columns;
}

test.each([
  ["our own file", undefined],
  ["uncompressed v1 pages", { compression: "UNCOMPRESSED", dictionaryBytes: 64, pageBytes: 128 }],
  ["snappy v2 pages", { version: "V2", pageBytes: 256 }],
  ["zstd without dictionaries", { compression: "ZSTD", dictionaryBytes: 0 }],
])("mutations of %s are read or refused by name, and harm nothing", async (_name, writing) => {
  const at = workspace();
  const ours = await copy(await writeQuery(at("source.parquet"), everyType(120)), at("out"));
  const original = readFileSync(writing ? writeArrow(at("theirs.parquet"), arrowOf(ours), writing) : ours);
  const arena = createArena(32 << 20);
  const expected = await readAll(arena, original);
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 0x7f, 0x80, 0xff));
  const mutations = fc.array(fc.tuple(fc.noBias(fc.nat(original.length - 1)), byte), { minLength: 1, maxLength: 3 });
  let refused = 0;
  for (const changes of fc.sample(mutations, { seed: 3, numRuns: Number(process.env.FUZZ_RUNS ?? 400) })) {
    const bytes = Buffer.from(original);
    for (const [position, value] of changes) bytes[position] = value;
    await readAll(arena, bytes).catch((error) => {
      if (!(error instanceof MillraceError && error.code === "data" && error.message.includes("fuzzed.parquet")))
        throw error;
      refused++;
    });
    expect(arena.freeBytes).toBe(arena.capacity);
  }
  expect(refused).toBeGreaterThan(100);
  expect(await readAll(arena, original)).toEqual(expected);
});
