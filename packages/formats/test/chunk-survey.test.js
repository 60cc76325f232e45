import { nothingLarge, readFooter, surveyChunk } from "@millrace/formats";
import { createArena } from "@millrace/kernels";
import { storage, withReader } from "@millrace/storage";
import { Table, Utf8, vectorFromArray } from "apache-arrow";
import { expect, test } from "vitest";
import { writeQuery } from "../../../test/support/duckdb.js";
import { workspace, writeArrow } from "../../../test/support/files.js";

/** The arena is smaller than the pages. */
async function survey(path, allowance = { pages: 1000, decodedBytes: 2 ** 30 }) {
  const scope = createArena(6 << 20).open("the test");
  const largest = nothingLarge();
  await withReader(storage, await storage.stat(path), async (reader) => {
    const footer = await readFooter(reader);
    const [leaf] = footer.fields[0].leaves;
    for (const [group, rows] of footer.groupRows.entries())
      await surveyChunk(scope, { reader, leaf, rows, chunk: footer.chunk(group, leaf.index) }, largest, allowance);
  });
  return largest;
}

const LONGEST = 32 * 200_000;
const TEXTS = `SELECT IF(i % 9 = 1, NULL, repeat(md5(i::VARCHAR), IF(i = 15000, 200000, 1 + i % 3))) AS s FROM range(30000) t(i)`;

test.each(["uncompressed", "snappy", "lz4", "zstd", "gzip", "brotli"])(
  "finds the longest value of a %s page",
  async (codec) => {
    const path = await writeQuery(workspace()("a.parquet"), TEXTS, `COMPRESSION ${codec}, DICTIONARY_SIZE_LIMIT 1`);
    const { valueBytes, pageBytes } = await survey(path);
    expect(valueBytes).toBe(LONGEST);
    expect(pageBytes).toBeGreaterThan(LONGEST);
  },
);

test.each([
  ["version 2 page of prefixes and suffixes", { version: "V2", dictionaryBytes: 0 }],
  ["dictionary", { dictionaryBytes: 2 ** 30 }],
])("finds it in a %s", async (_name, options) => {
  const table = new Table({ s: vectorFromArray(["a", null, "b".repeat(LONGEST), "c"], new Utf8()) });
  expect((await survey(writeArrow(workspace()("a.parquet"), table, options))).valueBytes).toBe(LONGEST);
});

test("finds it in a page that starts with the lengths", async () => {
  const path = await writeQuery(workspace()("a.parquet"), TEXTS, "PARQUET_VERSION V2, DICTIONARY_SIZE_LIMIT 1");
  expect((await survey(path)).valueBytes).toBe(LONGEST);
});

test("finds the longest list, though its page is tiny", async () => {
  const sql = "SELECT [0 FOR j IN range(IF(i = 77, 400000, i % 4))] AS l FROM range(100) t(i)";
  expect((await survey(await writeQuery(workspace()("a.parquet"), sql))).listLength).toBe(400_000);
});

test("goes by headers alone once it has decoded its allowance", async () => {
  const path = await writeQuery(workspace()("a.parquet"), TEXTS, "DICTIONARY_SIZE_LIMIT 1");
  const { valueBytes, pageBytes } = await survey(path, { pages: 1000, decodedBytes: 0 });
  expect(valueBytes).toBeLessThan(1000);
  expect(pageBytes).toBeGreaterThan(LONGEST);
});
