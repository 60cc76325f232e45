import { readFileSync } from "node:fs";
import { MillraceError, valuesOf } from "@millrace/core";
import { readArrowBatches, readColumn, readFooter } from "@millrace/formats";
import { createArena } from "@millrace/kernels";
import { Table, Utf8, vectorFromArray } from "apache-arrow";
import fc from "fast-check";
import { expect, test } from "vitest";
import { writeQuery } from "../../../test/support/duckdb.js";
import { fixture, workspace, writeArrow } from "../../../test/support/files.js";

const readerOf = (bytes) => ({
  info: { uri: "damaged", size: bytes.length, version: "" },
  read: async (target, offset) => target.set(bytes.subarray(offset, offset + target.length)),
});

/** A decoder that trusted the file would hand on offsets or sizes that do not agree. */
function checkShape(vector) {
  const limit = vector.layout === "list" ? vector.elements.length : vector.bytes?.length;
  if (vector.offsets?.some((offset, at, all) => offset < (all[at - 1] ?? 0) || offset > limit))
    throw new Error("bad offsets");
  for (const child of vector.fields ?? (vector.elements ? [vector.elements] : [])) checkShape(child);
  valuesOf(vector);
}

async function readParquet(arena, bytes) {
  const reader = readerOf(bytes);
  const footer = await readFooter(reader);
  for (const [group, rows] of footer.groupRows.entries())
    for (const field of footer.fields)
      for await (const vector of readColumn(arena, { reader, footer }, field, { group, start: 0, rows }, 512))
        checkShape(vector);
}

async function readArrow(arena, bytes) {
  for await (const { columns } of readArrowBatches(arena, readerOf(bytes))) columns.forEach(checkShape);
}

const duckdb = (sql, codec) => (path) =>
  writeQuery(path, `SELECT ${sql} FROM range(70) t(i)`, `PARQUET_VERSION v2, COMPRESSION ${codec}`);
const FLAT = "nullif(i * i, 4) AS a, (i * 7)::INT AS b, sin(i) AS c, 'text ' || i AS d, (i / 4)::DECIMAL(20, 2) AS e";
const texts = vectorFromArray(
  Array.from({ length: 99 }, (_, at) => (at % 9 ? `shared prefix ${at}` : null)),
  new Utf8(),
);

test.each([
  ["delta and split pages", duckdb(FLAT, "uncompressed"), readParquet],
  ["LZ4 pages", duckdb(FLAT, "lz4_raw"), readParquet],
  [
    "nested pages",
    duckdb("[range(i % 4), NULL] AS a, [{x: i, y: ['t' || i]}] AS b, MAP {i: 'v'} AS c", "uncompressed"),
    readParquet,
  ],
  [
    "shared prefixes",
    (path) =>
      writeArrow(path, new Table({ texts }), { version: "V2", dictionaryBytes: 0, compression: "UNCOMPRESSED" }),
    readParquet,
  ],
  ["an Arrow file", () => fixture("arrow/pyarrow-lz4.arrow"), readArrow],
  ["Arrow views", () => fixture("arrow/polars-views.arrow"), readArrow],
])("damage to %s is read as values or refused, and leaks no memory", async (_name, write, read) => {
  const whole = readFileSync(await write(workspace()("whole.parquet")));
  const arena = createArena(32 * 2 ** 20);
  await read(arena, whole);
  let refused = 0;
  const change = fc.tuple(fc.noBias(fc.nat(whole.length - 1)), fc.oneof(fc.constantFrom(0, 127, 255), fc.nat(255)));
  for (const changes of fc.sample(fc.array(change, { minLength: 1, maxLength: 3 }), { seed: 1, numRuns: 300 })) {
    const bytes = Buffer.from(whole);
    for (const [at, byte] of changes) bytes[at] = byte;
    await read(arena, bytes).catch((error) => {
      if (!(error instanceof MillraceError) || error.message.includes("bad offsets")) throw error;
      refused++;
    });
    expect(arena.freeBytes).toBe(arena.capacity);
  }
  expect(refused).toBeGreaterThan(30);
});
