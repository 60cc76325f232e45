import { mkdirSync } from "node:fs";
import {
  Field,
  Int64,
  makeVector,
  Null,
  Schema,
  Table,
  tableFromArrays,
  tableToIPC,
  vectorFromArray,
} from "apache-arrow";
import { categorify, Dataset, select } from "millrace";
import { expect, test } from "vitest";
import { literal, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace, writeArrow } from "../support/files.js";
import { pyarrow } from "../support/python.js";
import { convert, kindsOf, workflowOf, writeFiles } from "./support.js";

test("partitioned output reads back with its rows, types, nulls and awkward values", async () => {
  const at = workspace();
  const source = "SELECT * FROM (VALUES (1, 1, '12'), (2, 1, '12'), (3, 2, '7'), (4, NULL, NULL)) AS t(n, day, code)";
  const dataset = await Dataset.open(await writeQuery(at("in.parquet"), source));
  await dataset.toParquet(at("out"), { partitionBy: ["day", "code"], threads: 1 });
  const { kinds, rows } = await convert(at("out"));
  expect(kinds).toEqual({ n: "int32", day: "int32", code: "string" });
  expect(rows).toEqual(await query(source));
});

test("partitions written by DuckDB are typed, unescaped, and in natural order", async () => {
  const at = workspace();
  const source =
    "SELECT * FROM (VALUES (1, 2::bigint, 'a/b é=%', DATE '2024-01-31'), (2, 10, 'c', DATE '2024-02-01')) AS t(n, day, s, d)";
  await query(`COPY (${source}) TO ${literal(at("lake"))} (FORMAT parquet, PARTITION_BY (day, s, d))`);
  const expected = await query(source);
  expect((await convert(at("lake"))).rows).toEqual(expected);
  expect((await convert([at("lake/day=2"), at("lake/day=10")])).rows).toEqual(expected);
  expect(kindsOf(await Dataset.open(at("lake"), { types: { day: "string" } })).day).toBe("string");
});

test("partitions that name versions stay text", async () => {
  const at = writeFiles({ "in/v=1.1/w=10.11.12/a.csv": "n\n1\n", "in/v=1.10/w=10.11.13/a.csv": "n\n2\n" });
  expect(kindsOf(await Dataset.open(at("in")))).toEqual({ n: "int64", v: "string", w: "string" });
});

test("text in partition folders is reported as parsed, as any other text is", async () => {
  const at = writeFiles({ "in/day=1/a.csv": "n\n1\n", "in/day=2/a.csv": "n\n2\n" });
  const { stages } = await (await Dataset.open(at("in"))).toParquet(at("out"));
  expect(stages[0].name).toBe("input: parse text");
});

const inArrow = (columns) => tableToIPC(tableFromArrays(columns), "file");

test.each([
  ["parquet"],
  ["csv", "x\n1\n", "x,day\n2,2\n3,\n"],
  ["jsonl", '{"x":1}\n', '{"x":2,"day":2}\n{"x":3}\n'],
  ["arrow", inArrow({ x: [1n] }), inArrow({ x: [2n, 3n], day: [2n, null] })],
])("a %s file that lacks a column which others hold takes its folder's value", async (format, first, second) => {
  const at = writeFiles(first ? { [`t/day=1/a.${format}`]: first, [`t/day=2/a.${format}`]: second } : {});
  if (!first)
    await pyarrow(
      at(),
      `write("t/day=1/a.parquet", {"x": [1]}); write("t/day=2/a.parquet", {"x": [2, 3], "day": [2, None]})`,
    );
  const { rows, warnings } = await convert(at("t"));
  expect(rows.map(({ day }) => day)).toEqual([1n, 2n, null]);
  expect(warnings.join()).not.toContain("is null there");
  const dataset = await Dataset.open(at("t"));
  expect(await dataset.filter("day = 1").head(9)).toEqual([{ x: 1, day: 1 }]);
  expect(await dataset.filter("day IS NULL").head(9)).toEqual([{ x: 3, day: null }]);
});

test("that value gives a blank column its type, and must fit any other", async () => {
  const at = writeFiles({
    "blank/day=mon/a.csv": "x\n1\n",
    "blank/day=tue/a.csv": "x,day\n2,\n",
    "odd/day=2/a.csv": "x,day\n2,2\n",
    "odd/day=mon/a.csv": "x\n1\n",
  });
  expect((await convert(at("blank"))).rows.map(({ day }) => day)).toEqual(["mon", null]);
  await expect(convert(at("odd"))).rejects.toThrow(/"day=mon" is not int64/);
});

async function drifting(...values) {
  const at = workspace();
  const files = [];
  for (const value of values) files.push(await writeQuery(at(`${files.length}.parquet`), `SELECT ${value} AS x`));
  return (await convert(files)).rows.map(({ x }) => x);
}

test("integers beside floats are never rounded", async () => {
  expect(await drifting("9007199254740994", "0.5::double")).toEqual([9007199254740994, 0.5]);
  await expect(drifting("9007199254740993", "1::double")).rejects.toThrow(/0\.parquet, column "x".*9007199254740993/);
  await expect(drifting("[{a: 1::float}]", "[{a: 18446744073709551615::ubigint}]")).rejects.toThrow(
    /1\.parquet, column "x".*18446744073709551615/,
  );
});

test("decimals widen, and structs gain fields", async () => {
  expect(
    await drifting("(-1.25)::decimal(5,2)", "12345678.5::decimal(10,2)", "0.125::decimal(4,3)", "NULL::decimal(5,2)"),
  ).toEqual([-1.25, 12345678.5, 0.125, null]);
  expect(await drifting("[{a: 1}, NULL]", "[{b: 'x', a: 0.5::double}]")).toEqual([
    [{ a: 1, b: null }, null],
    [{ a: 0.5, b: "x" }],
  ]);
});

test("a NULL folder is null, except among text", async () => {
  const at = writeFiles({ "in/d=1/s=NULL/a.csv": "x\n1\n", "in/d=NULL/s=b/a.csv": "x\n2\n" });
  expect((await convert(at("in"))).rows).toEqual([
    { x: 1n, d: 1n, s: "NULL" },
    { x: 2n, d: null, s: "b" },
  ]);
});

test("overwriting with a split removes the files of another partitioning", async () => {
  const at = workspace();
  const dataset = await Dataset.open(await writeQuery(at("in.parquet"), "SELECT 1 AS n, 2 AS a, 3 AS day"));
  await dataset.toParquet(at("out"), { partitionBy: ["a", "day"], threads: 1 });
  const next = await Dataset.open(await writeQuery(at("next.parquet"), "SELECT 5 AS n, 4 AS day"));
  await next.toParquet(at("out"), { partitionBy: "day", split: { x: 0.9, y: 0.1 }, overwrite: true, threads: 1 });
  expect((await convert(at("out"))).rows).toEqual([{ n: 5, day: 4 }]);
});

test("a required column of the null type is missing throughout", async () => {
  const at = workspace();
  writeArrow(at("in.parquet"), new Table({ n: vectorFromArray([null, null], new Null()) }));
  const dataset = await Dataset.open(at("in.parquet"));
  const workflow = workflowOf([select("n").pipe(categorify())]);
  await workflow.fit(dataset);
  await workflow.transform(dataset).toParquet(at("out"));
  expect(await readRows(at("out"))).toEqual([{ n: 1n }, { n: 1n }]);
});

test("text and Arrow files may be partitioned too, and markers are skipped", async () => {
  const arrow = tableToIPC(tableFromArrays({ n: BigInt64Array.of(1n) }), "file");
  const at = writeFiles({
    "csv/m=01/a.csv": "n\n1\n",
    "csv/m=02/empty.csv": "",
    "csv/_SUCCESS": "",
    "csv/.a.crc": "\0",
    "ipc/m=01/a.arrow": arrow,
  });
  for (const folder of ["csv", "ipc"]) expect((await convert(at(folder))).rows).toEqual([{ n: 1n, m: "01" }]);
});

test("drifting Parquet files are matched by name, widened and filled with nulls", async () => {
  const at = workspace();
  mkdirSync(at("in"));
  const required = new Schema([new Field("x", new Int64(), false)]);
  writeArrow(
    at("in/0.parquet"),
    new Table(
      required,
      new Table({ x: makeVector(BigInt64Array.of(2n ** 40n)) }).batches.map((batch) =>
        Object.assign(batch, { schema: required }),
      ),
    ),
  );
  await writeQuery(at("in/1.parquet"), "SELECT 'a' AS y, NULL::int AS x");
  await writeQuery(at("in/2.parquet"), "SELECT 1 AS x, 'b' AS y LIMIT 0");
  const { rows, warnings } = await convert(at("in"));
  expect(rows).toEqual([
    { x: 2n ** 40n, y: null },
    { x: null, y: "a" },
  ]);
  expect(warnings).toEqual(['Column "y" is absent from 1 of 3 files, and is null there.']);
  await writeQuery(at("in/3.parquet"), "SELECT 'text' AS x");
  await expect(convert(at("in"))).rejects.toThrow(/"x" is int64 in .*0\.parquet, but string in .*3\.parquet/);
});

test("drifting text files are read as one", async () => {
  const { rows, warnings } = await convert(
    writeFiles({ "in/a.csv": "x,y\n1,a\n", "in/b.tsv": "y\tx\tz\nb\t1.5\t2\n", "in/c.csv": "x,y,z\n" })("in"),
  );
  expect(rows).toEqual([
    { x: 1, y: "a", z: null },
    { x: 1.5, y: "b", z: 2n },
  ]);
  expect(warnings.join()).toContain('"z" is absent');
});

test("a folder of mixed formats is refused", async () => {
  await expect(Dataset.open(writeFiles({ "in/a.csv": "x\n1\n", "in/b.parquet": "" })("in"))).rejects.toThrow(
    "mixes formats",
  );
});

test("the tags and properties of an output select and describe its columns", async () => {
  const at = writeFiles({ "in.csv": "c,x\na,1\nb,2\n" });
  const first = workflowOf([select("c").pipe(categorify()), select("x")]);
  const dataset = await Dataset.open(at("in.csv"));
  await first.fit(dataset);
  await first.transform(dataset).toParquet(at("out"));
  const output = await Dataset.open(at("out"));
  expect(output.schema).toEqual(first.outputSchema);
  const second = workflowOf([select({ tag: "categorical" })]);
  await second.fit(output);
  await second.transform(output).toParquet(at("again"));
  expect(await readRows(at("again"))).toEqual([{ c: 3n }, { c: 4n }]);
});
