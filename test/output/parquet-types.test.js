import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import * as arrow from "apache-arrow";
import fc from "fast-check";
import { Dataset } from "millrace";
import { readParquet } from "parquet-wasm/node";
import { describe, expect, test } from "vitest";
import { literal, parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { hasPublicData, publicData, workspace, writeArrow } from "../support/files.js";

const copy = async (from, to) => (await Dataset.open(from)).toParquet(to, { overwrite: true, threads: 1 });

/** DuckDB's text for every row, in order. It shows the sign of a NaN, and no zone for old UTC annotations. */
const digest = (path) =>
  query(
    `SELECT count(*) AS n, md5(regexp_replace(string_agg(t::VARCHAR, '|'), '-(nan)|[+]00', '\\1', 'g')) AS hash FROM ${parquet(path)} t`,
  );

describe("flat columns", () => {
  const FLAT = `SELECT CASE WHEN i % 5 > 0 THEN COLUMNS(* EXCLUDE i) END FROM (SELECT i, (i * i - 9000)::INT AS delta, (hash(i)::HUGEINT - 9223372036854775808)::BIGINT AS wide,
    sin(i) AS double, sin(i)::FLOAT AS float, repeat('ab', i % 9) || i AS text, ((i - 2000) / 8)::DECIMAL(9, 3) AS small,
    ((i - 2000) * 1e20)::DECIMAL(30, 2) AS large, TIME '01:00:00' + to_seconds(i) AS time FROM range(3000) t(i))`;

  test.each(["brotli", "lz4_raw", "gzip"])(
    "come through delta and split encodings and %s, with right statistics",
    async (codec) => {
      const at = workspace();
      await writeQuery(at("in.parquet"), FLAT, `PARQUET_VERSION v2, COMPRESSION ${codec}`);
      const metadata = (path, columns) => query(`SELECT ${columns} FROM parquet_metadata(${literal(path)})`);
      const encodings = (await metadata(at("in.parquet"), "encodings")).map(({ encodings }) => encodings);
      expect(encodings).toEqual(
        expect.arrayContaining(["DELTA_BINARY_PACKED", "DELTA_LENGTH_BYTE_ARRAY", "BYTE_STREAM_SPLIT"]),
      );
      await copy(at("in.parquet"), at("out"));
      expect(await digest(at("out"))).toEqual(await digest(at("in.parquet")));
      const bounds = "stats_min_value, stats_max_value, stats_null_count";
      expect(await metadata(at("out/*.parquet"), bounds)).toEqual(await metadata(at("in.parquet"), bounds));
    },
  );

  test("are refused by name when encrypted", async () => {
    const at = workspace();
    writeFileSync(at("secret.parquet"), "PARE\0\0\0\0\0\0\0\0PARE");
    await expect(Dataset.open(at("secret.parquet"))).rejects.toThrow(/secret\.parquet: The file is encrypted/);
  });
});

describe("nested columns", () => {
  const field = (name, type) => new arrow.Field(name, type, true);
  const orNull = (values) => fc.option(values, { freq: 4 });
  const { shape } = fc.letrec((tie) => ({
    shape: fc.oneof(
      { maxDepth: 3, depthSize: "large" },
      fc.constantFrom(
        { type: new arrow.Int32(), values: orNull(fc.integer()) },
        { type: new arrow.Utf8(), values: orNull(fc.constantFrom("", "a", "prefix one", "prefix two")) },
        { type: new arrow.Bool(), values: orNull(fc.boolean()) },
      ),
      tie("shape").map(({ type, values }) => ({
        type: new arrow.List(field("item", type)),
        values: orNull(fc.array(values, { maxLength: 5 })),
      })),
      fc.tuple(tie("shape"), tie("shape")).map(([a, b]) => ({
        type: new arrow.Struct([field("a", a.type), field("b", b.type)]),
        values: orNull(fc.record({ a: a.values, b: b.values }, { noNullPrototype: true })),
      })),
    ),
  }));
  const plain = (vector) => JSON.parse(JSON.stringify([...vector]));

  test("keep null lists, empty lists and null elements, as DuckDB and parquet-wasm read them", async () => {
    const at = workspace();
    const column = shape.chain(({ type, values }) =>
      fc.array(values, { minLength: 40, maxLength: 40 }).map((cells) => arrow.vectorFromArray(cells, type)),
    );
    const property = fc.asyncProperty(
      fc.array(column, { minLength: 12, maxLength: 12 }),
      fc.constantFrom("V1", "V2"),
      async (vectors, version) => {
        const table = new arrow.Table(Object.fromEntries(vectors.map((vector, index) => [`c${index}`, vector])));
        writeArrow(at("in.parquet"), table, {
          pageBytes: 32,
          groupRows: 25,
          dictionaryBytes: version === "V2" ? 0 : 24,
          version,
        });
        await copy(at("in.parquet"), at("out"));
        expect(await readRows(at("out"))).toEqual(await readRows(at("in.parquet")));
        const read = arrow.tableFromIPC(readParquet(readFileSync(at("out/part-00000.parquet"))).intoIPCStream());
        expect(vectors.map((_, index) => plain(read.getChildAt(index)))).toEqual(vectors.map(plain));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 12, endOnFailure: true });
  });

  test("keep rows that are longer than a batch, and maps with any keys", async () => {
    const at = workspace();
    await writeQuery(
      at("in.parquet"),
      "SELECT [range(i * 20000), NULL] AS long, MAP {{a: nullif(i, 1)}: [i]} AS map FROM range(4) t(i)",
    );
    await copy(at("in.parquet"), at("out"));
    expect(await digest(at("out"))).toEqual(await digest(at("in.parquet")));
  });
});

test.skipIf(!hasPublicData)(
  "copies every public Parquet file with the values that DuckDB reads in it",
  async () => {
    const at = workspace();
    const files = ["parquet-testing", "parquet"].flatMap((folder) =>
      readdirSync(publicData(folder), { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile() && entry.name.endsWith(".parquet"))
        .map(({ parentPath, name }) => `${parentPath}/${name}`),
    );
    const [differing, unreadable] = [[], []];
    for (const file of files) {
      await copy(file, at("out"));
      const expected = await digest(file).catch(() => undefined);
      if (!expected) unreadable.push(file);
      else if ((await digest(at("out")))[0].hash !== expected[0].hash) differing.push(file);
    }
    // DuckDB overflows on this file's last value. The expected one is in the file's own description.
    const spark = publicData("parquet-testing/int96_from_spark.parquet");
    expect(differing).toEqual([spark]);
    expect((await (await Dataset.open(spark)).toArrow()).getChildAt(0).data[0].values[5]).toBe(9089380393200000000n);
    expect(unreadable.length).toBeLessThan(8);
  },
  120_000,
);
