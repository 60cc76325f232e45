import { readFileSync, writeFileSync } from "node:fs";
import * as arrow from "apache-arrow";
import { Dataset, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { readRows, readTypes, writeQuery } from "../support/duckdb.js";
import { fixture, workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";

const EVERY_TYPE = `SELECT CASE WHEN i % 3 > 0 THEN COLUMNS(* EXCLUDE i) END FROM (SELECT i,
  i % 2 = 0 AS flag, (i - 9)::TINYINT AS tiny, i::USMALLINT AS small, 18446744073709551615::UBIGINT - i::UBIGINT AS huge,
  i / 3 AS double, 'é' || i AS text, ('b' || i)::BLOB AS blob, DATE '1960-01-01' + i::INT AS day,
  TIME '12:00:00' + to_seconds(i) AS time, TIMESTAMPTZ '2024-01-01 00:00:00+00' AS instant,
  (i - 7.25)::DECIMAL(9, 2) AS price, (-1e20 * i)::DECIMAL(38, 1) AS wide, [[i, NULL], [], NULL] AS lists,
  {a: i, b: ['x']} AS record, MAP {'k': i} AS map, '00000000-0000-4000-8000-000000000001'::UUID AS uuid FROM range(40) t(i))`;

describe("Arrow tables", () => {
  test("carry every type out and back in, through IPC bytes and slices", async () => {
    const at = workspace();
    await writeQuery(at("in.parquet"), EVERY_TYPE);
    const table = await (await Dataset.open(at("in.parquet"))).toArrow();
    expect(table.get(1).toJSON()).toMatchObject({ flag: false, tiny: -8, huge: 18446744073709551614n, text: "é1" });
    await Dataset.fromArrow(arrow.tableFromIPC(arrow.tableToIPC(table)).slice(5, 33)).toParquet(at("out"));
    expect(await readTypes(at("out"))).toEqual(await readTypes(at("in.parquet")));
    expect(await readRows(at("out"))).toEqual((await readRows(at("in.parquet"))).slice(5, 33));
  });

  test("keep half floats and the size of lists, missing ones too", async () => {
    const at = workspace();
    const pairs = [[1, 2], null, [null, 4]];
    const type = new arrow.FixedSizeList(2, new arrow.Field("item", new arrow.Int16(), true));
    const half = arrow.makeVector({ type: new arrow.Float16(), data: Uint16Array.of(0x3c00, 0x8001, 0x7bff) });
    await Dataset.fromArrow(new arrow.Table({ pair: arrow.vectorFromArray(pairs, type), half })).toParquet(at("out"));
    const dataset = await Dataset.open(at("out"));
    expect(dataset.schema.map(({ type }) => type)).toEqual([
      { kind: "list", element: { kind: "int16" }, size: 2 },
      { kind: "float16" },
    ]);
    const expected = [1, -(2 ** -24), 65504].map((half, row) => ({ pair: pairs[row], half }));
    expect(await readRows(at("out"))).toEqual(expected);
    expect(await Dataset.fromArrow(await dataset.toArrow()).head()).toEqual(expected);
  });

  test("are refused when they do not fit", async () => {
    const at = workspace();
    await writeQuery(at("in.parquet"), "SELECT repeat('x', 1000) AS text FROM range(40000)");
    await expect((await Dataset.open(at("in.parquet"))).toArrow({ memory: "256MiB" })).rejects.toThrow(
      /32 MiB.*Use batches/,
    );
  });
});

describe("Arrow files", () => {
  const rows = Array.from({ length: 200 }, (_, id) => ({
    id,
    text: id % 7 === 0 ? null : id % 2 ? `a rather long value ${id % 11}` : "é",
    pair: [id, 0 - id],
    tags: Array(id % 3).fill(`t${id}`),
    kind: `k${id % 3}`,
  }));

  test.each(["pyarrow-lz4.arrow", "pyarrow-zstd.arrow", "polars-views.arrow", "pyarrow.parquet"])(
    "reads %s",
    async (name) => {
      const dataset = await Dataset.open(fixture("arrow", name));
      expect(dataset.schema[2].type.size).toBe(2);
      expect(await dataset.head(500)).toEqual(rows);
    },
  );

  test.each(["file", "stream"])(
    "several tasks share a %s's batches, and a fit copies them for the transform",
    async (form) => {
      const at = workspace();
      const written = Array.from({ length: 3000 }, (_, id) => ({
        id,
        flag: id % 5 === 0 ? null : id % 3 === 0,
        kind: `k${id % 7}`,
      }));
      const whole = arrow.tableFromJSON(written);
      const pieces = Array.from({ length: 30 }, (_, piece) => whole.slice(100 * piece, 100 * piece + 100).batches[0]);
      writeFileSync(at("a.arrow"), arrow.tableToIPC(new arrow.Table(pieces), form));
      tune({ taskRows: 500, parallelism: 5 });
      const workflow = new Workflow({
        branches: [
          { columns: ["id", "flag", "kind"] },
          { columns: ["id"], ops: [{ op: "Normalize" }, { op: "Rename", postfix: "_z" }] },
        ],
      });
      const dataset = await Dataset.open(at("a.arrow"));
      const [staging] = (await workflow.fit(dataset)).stages;
      expect([staging.name, staging.tasks > 3]).toEqual(["input: read Arrow", true]);
      const { stages } = await workflow.transform(dataset).toParquet(at("out"));
      expect(stages.map(({ name }) => name)).not.toContain("input: read Arrow");
      expect((await readRows(at("out"))).map(({ id_z: _, ...row }) => row)).toEqual(written);
    },
  );

  test("each share of a stream reads the dictionary that was last sent", async () => {
    const at = workspace();
    const type = new arrow.Dictionary(new arrow.Utf8(), new arrow.Int32(), 0);
    const words = Array.from({ length: 12 }, (_, piece) =>
      Array.from({ length: 200 }, (_, row) => `${piece >> 2}-${row % 3}`),
    );
    const dictionaries = [0, 4, 8].map((piece) => arrow.vectorFromArray(words[piece], type));
    const batches = words.map((_, piece) => new arrow.Table({ word: dictionaries[piece >> 2] }).batches[0]);
    writeFileSync(at("a.arrows"), arrow.RecordBatchStreamWriter.writeAll(batches).toUint8Array(true));
    tune({ taskRows: 100, parallelism: 5 });
    const dataset = await Dataset.open(at("a.arrows"));
    expect((await dataset.head(5000)).map(({ word }) => word)).toEqual(words.flat());
  });

  test("reads a saved stream, and names a file that is cut short", async () => {
    const at = workspace();
    writeFileSync(at("a.arrow"), arrow.tableToIPC(arrow.tableFromJSON([{ a: "x" }, { a: "y" }]), "stream"));
    expect(await (await Dataset.open(at("a.arrow"))).head()).toEqual([{ a: "x" }, { a: "y" }]);
    writeFileSync(at("cut.arrow"), readFileSync(fixture("arrow/pyarrow-lz4.arrow")).subarray(0, -40));
    await expect(Dataset.open(at("cut.arrow"))).rejects.toThrow(/cut\.arrow: The Arrow data is corrupt/);
  });
});

describe("Dataset.fromRows", () => {
  test("infers types from all the values", async () => {
    const first = { n: 1, x: 1, id: 2n ** 63n, at: new Date(5), tags: [], bytes: Uint8Array.of(1), user: { ok: true } };
    const second = { n: null, x: 0.5, id: 1, at: null, tags: ["a", null], bytes: null, user: null };
    const dataset = Dataset.fromRows([first, { ...second, at: undefined }]);
    expect(dataset.schema.map(({ type }) => type.kind)).toEqual([
      "int64",
      "float64",
      "uint64",
      "timestamp",
      "list",
      "binary",
      "struct",
    ]);
    expect(await dataset.head()).toEqual([first, second]);
  });

  test.each([
    [[{ a: 1 }, { a: "1" }], /column "a" has both number and string/],
    [[{ a: 0.5 }, { a: 2n ** 53n + 1n }], /9007199254740993 in column "a" does not fit float64/],
    [[{ a: new Set() }], /has a Set/],
    [[], /one or more objects/],
  ])("refuses what it cannot store (%#)", (rows, message) => {
    expect(() => Dataset.fromRows(rows)).toThrow(message);
  });
});
