import { readdirSync } from "node:fs";
import { Readable } from "node:stream";
import * as arrow from "apache-arrow";
import fc from "fast-check";
import { categorify, Dataset, normalize, select, Workflow } from "millrace";
import { describe, expect, onTestFinished, test } from "vitest";
import { startCluster } from "../support/cluster.js";
import { parquet, query, readRows, readTypes } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { hasRedis } from "../support/servers.js";

/** Past the rows that decide the types. */
const LATE = 12_000;
const plain = (at) => ({ id: at, user: `u${at % 7}`, price: at / 4 });

/** A cursor, which notes how far it was read and whether it was closed. */
function cursor(count, rowAt = plain) {
  const state = { read: 0, isClosed: false };
  state.rows = (async function* () {
    try {
      while (state.read < count) yield rowAt(state.read++);
    } finally {
      state.isClosed = true;
    }
  })();
  return state;
}

const endingWith = (first, last) => cursor(LATE + 1, (at) => (at < LATE ? first : last));
const batchOf = (columns) => arrow.tableFromArrays(columns).batches[0];

describe("rows", () => {
  test("a cursor is read once, for a fit and then a transform", async () => {
    const at = workspace();
    const source = cursor(30_000);
    const dataset = await Dataset.from(source.rows);
    expect(source.read).toBeLessThan(30_000);
    const branches = [select("id"), select("user").pipe(categorify()), select("price").pipe(normalize())];
    const workflow = new Workflow(branches, { scratch: at("scratch") });
    expect((await workflow.fit(dataset)).rows).toBe(30_000);
    await workflow.transform(dataset).toParquet(at("out"));
    expect(source).toMatchObject({ read: 30_000, isClosed: true });
    const [found] = await query(`SELECT count(*)::INT AS n, count(*) FILTER ("user" = 3 + id % 7)::INT AS ids,
      max(abs(price - (id - 14999.5) / (SELECT stddev(i) FROM range(30000) t(i)))) AS error FROM ${parquet(at("out"))}`);
    expect(found).toMatchObject({ n: 30_000, ids: 30_000, error: expect.closeTo(0, 9) });

    await Promise.all([workflow.dispose(), dataset.dispose()]);
    expect(readdirSync(at("scratch"))).toEqual([]);
    await expect(dataset.count()).rejects.toThrow(/disposed/);
  });

  test("head reads only the start of an endless stream, and dispose closes it", async () => {
    const source = cursor(Number.POSITIVE_INFINITY);
    const dataset = await Dataset.from(source.rows);
    expect(await dataset.head(2)).toEqual([plain(0), plain(1)]);
    await dataset.dispose();
    expect(source.isClosed).toBe(true);
  });

  test("jobs that are stopped, run together or have other scratch lose no row", async () => {
    const at = workspace();
    const stop = new AbortController();
    const dataset = await Dataset.from(cursor(60_000, (id) => (id === 40_000 && stop.abort()) || plain(id)).rows);
    await dataset.head(1);
    await expect(dataset.count({ signal: stop.signal, scratch: at("a") })).rejects.toMatchObject({ code: "aborted" });
    const [count] = await Promise.all([
      dataset.filter("id % 2 = 0").count(),
      dataset.toParquet(at("out"), { scratch: at("b") }),
    ]);
    expect(count).toBe(30_000);
    expect(await query(`SELECT list(id::INT) = range(60000) AS same FROM ${parquet(at("out"))}`)).toEqual([
      { same: true },
    ]);
    await dataset.dispose();
    expect([...readdirSync(at("a")), ...readdirSync(at("b"))]).toEqual([]);
  });

  test.skipIf(!hasRedis)("a cluster's workers read a stream that a local job began", async () => {
    const at = workspace();
    const cluster = await startCluster({ scratch: at("shared"), allow: [at()] });
    onTestFinished(() => cluster.close());
    await cluster.addWorkers(["a"]);
    const dataset = await Dataset.from(cursor(LATE).rows);
    await dataset.head(1);
    const { workers } = await dataset.toParquet(at("out"), cluster.options);
    expect(workers.map(({ id }) => id)).toEqual(["a"]);
    expect(await query(`SELECT list(id::INT) = range(${LATE}) AS same FROM ${parquet(at("out"))}`)).toEqual([
      { same: true },
    ]);
    await dataset.dispose();
  });

  test("a job can be stopped while the stream waits", async () => {
    const stop = new AbortController();
    const dataset = await Dataset.from(
      cursor(LATE + 1, (at) => (at < LATE ? plain(at) : new Promise(() => stop.abort()))).rows,
    );
    await expect(dataset.count({ signal: stop.signal })).rejects.toMatchObject({ code: "aborted" });
    await dataset.dispose();
  });

  test("a stream that fails is never taken for a short one", async () => {
    const lost = new Error("connection lost");
    const dataset = await Dataset.from(cursor(LATE + 1, (at) => (at < LATE ? plain(at) : Promise.reject(lost))).rows);
    await expect(dataset.count()).rejects.toBe(lost);
    await expect(dataset.head()).rejects.toBe(lost);
  });

  test.each([
    ["generator", (rows) => rows],
    ["Node stream", Readable.from],
  ])("a %s is not shared out between two Datasets", async (_, wrap) => {
    const rows = wrap(cursor(LATE + 1, plain).rows);
    const first = await Dataset.from(rows);
    await expect(Dataset.from(rows)).rejects.toThrow("has read this stream before");
    expect(await first.count()).toBe(LATE + 1);
    await first.dispose();
  });

  test("any rows come back as they went in, though the cursor reuses its object", async () => {
    const maybe = (values) => fc.option(values);
    const row = fc.record({
      n: maybe(fc.maxSafeInteger()),
      text: maybe(fc.string({ unit: "grapheme" })),
      at: maybe(fc.date({ min: new Date(0), max: new Date(4e12), noInvalidDate: true })),
      tags: maybe(fc.array(maybe(fc.string()))),
      user: maybe(fc.record({ ok: fc.boolean(), bytes: fc.uint8Array() })),
    });
    const property = fc.asyncProperty(fc.array(row, { minLength: 1 }), async (rows) => {
      const reused = {};
      const dataset = await Dataset.from(cursor(rows.length, (at) => Object.assign(reused, rows[at])).rows);
      expect(await dataset.head(100)).toEqual(rows);
      await dataset.dispose();
    });
    await fc.assert(property, { seed: 19, numRuns: 8 });
  });

  test.each([
    [{ a: 1 }, { a: 1.5 }, '1.5 in column "a" does not fit int64', { a: "float64" }],
    [{ a: 1 }, { a: "1" }, 'column "a" has both number and string', { a: "string" }],
    [{ a: null, b: 1 }, { a: true }, 'column "a" has a value', { a: "bool" }],
    [{ a: 1 }, { a: 1, b: "x" }, 'column "b" is not in the rows before', { b: "string" }],
    [{ a: [1] }, { a: [0.5] }, '0.5 in column "a"', { a: "list<float64>" }],
    [{ a: { b: 1 } }, { a: { c: 2.5 } }, 'column "a.c" is not in', { "a.c": "float64" }],
  ])("%j and later %j name the row, the column and types that work", async (first, last, finding, types) => {
    const source = endingWith(first, last);
    const error = await (await Dataset.from(source.rows)).count().catch((thrown) => thrown);
    expect(error.code).toBe("data");
    expect(error.message).toContain(`row ${LATE} (counting from 0), ${finding}`);
    expect(JSON.parse(/types: (.*)\.$/.exec(error.message)[1])).toEqual(types);
    expect(source.isClosed).toBe(true);
    expect(await (await Dataset.from(endingWith(first, last).rows, { types })).count()).toBe(LATE + 1);
  });

  test("types take what database drivers give, and shape an empty stream", async () => {
    const at = workspace();
    const types = { id: "int64", price: "decimal(9, 2)", day: "date", "x1..x2": "float32", v: "list<int8, 2>" };
    const row = { id: "9007199254740993", price: "1.50", day: "2024-02-29", x1: "0.5", x2: 1, v: Int32Array.of(1, 2) };
    await (await Dataset.from([row], { types })).toParquet(at("out"));
    expect(await query(`SELECT t::TEXT AS text FROM ${parquet(at("out"))} t`)).toEqual([
      { text: "{'id': 9007199254740993, 'price': 1.50, 'day': 2024-02-29, 'x1': 0.5, 'x2': 1.0, 'v': [1, 2]}" },
    ]);
    await (await Dataset.from([], { types })).toParquet(at("empty"));
    expect(await readRows(at("empty"))).toEqual([]);
    expect(await readTypes(at("empty"))).toEqual(await readTypes(at("out")));
    const misspelt = await Dataset.from([{ price: 1 }], { types: { prise: "float64" } });
    expect((await misspelt.toParquet(at("misspelt"))).warnings.join()).toContain('adds the column "prise"');
  });

  const circular = { a: 1 };
  circular.self = circular;
  test.each([
    ["clicks.csv", {}, /needs an iterable/],
    [[], {}, /empty, or was read before/],
    [[{ a: 1 }, null], {}, /row 1 .* type null/],
    [[[{ a: 1 }]], {}, /yield\* page/],
    [[{ a: 1 }, batchOf({ a: [1] })], {}, /row 1 .* Arrow batch/],
    [[batchOf({ a: [1] }), { a: 1 }], {}, /row 1 .* needs an Arrow batch/],
    [[circular], {}, /contains itself/],
    [[{ a: new Date(Number.NaN) }], {}, /Invalid Date in column "a" .* Mend the value\.$/],
    [[{ a: new Map() }], {}, /has a Map/],
    [[{ a: 300 }], { types: { a: "int8" } }, /row 0 .* 300 in column "a" does not fit int8/],
    [[{ a: 1 }], { types: { a: "flaot64" } }, /Did you mean "float64"/],
    [[{ a: 1 }], { types: { "a.b": "int8" } }, /"a.b", which is no field/],
    [[{ a: 1 }], { type: {} }, /Did you mean "types"/],
    [[{ a: 1 }], { memory: "1GiB" }, /does not take "memory"/],
  ])("bad input is refused by name (%#)", async (rows, options, message) => {
    await expect(Dataset.from(rows, options).then((dataset) => dataset.count())).rejects.toThrow(message);
  });
});

describe("Arrow batches", () => {
  const batches = () => [
    batchOf({ n: Int32Array.of(1, 2), s: ["a", "b"] }),
    batchOf({ s: ["c"], n: Int8Array.of(3) }),
    batchOf({ n: Float64Array.of(4, 4.5) }),
  ];

  test("come from a reader, or a table", async () => {
    const table = arrow.tableFromJSON([0, 1, 2].map(plain));
    const reader = arrow.RecordBatchReader.from(arrow.tableToIPC(table.concat(table), "stream"));
    expect(await (await Dataset.from(reader)).head(9)).toEqual([0, 1, 2, 0, 1, 2].map(plain));
    expect(await (await Dataset.from(table)).head()).toEqual([0, 1, 2].map(plain));
  });

  test("are matched by name, and converted only where nothing is lost", async () => {
    const count = async (options) => (await Dataset.from(batches(), options)).count();
    await expect(count()).rejects.toThrow(/row 3 .* "n" is float64, and not int32.* types: \{ "n": "float64" \}/);
    await expect(count({ types: { n: "int64" } })).rejects.toThrow(/row 4 .* 4.5 in column "n"/);
    const rows = await (await Dataset.from(batches(), { types: { n: "float64" } })).head();
    expect(rows.map(({ n, s }) => `${n} ${s}`)).toEqual(["1 a", "2 b", "3 c", "4 null", "4.5 null"]);
  });
});
