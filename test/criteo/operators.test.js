import { categorify, clip, fillMissing, normalize, select } from "millrace";
import { expect, test } from "vitest";
import { readTypes, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";

/** Runs one operator on a column written as a SQL list. */
async function apply(op, type, fit, applied = fit, appliedType = type) {
  const at = workspace();
  const write = (name, list, kind) => writeQuery(at(name), `SELECT unnest(${list})::${kind} AS x`);
  const result = await runWorkflow(
    [select("x").pipe(op)],
    await write("fit.parquet", fit, type),
    await write("apply.parquet", applied, appliedType),
    { threads: 1 },
  );
  return { ...result, values: result.rows.map(({ x }) => x), type: (await readTypes(result.out)).x };
}

test.each([
  ["BOOLEAN", "false", "true", "true"],
  ["TINYINT", "-5", "3", "4"],
  ["UINTEGER", "7", "4000000000", "1"],
  ["BIGINT", "-9007199254740993", "-9007199254740992", "0"],
  ["UBIGINT", "1", "18446744073709551615", "18446744073709551614"],
  ["FLOAT", "'-inf'", "0.5", "0.25"],
  ["VARCHAR", "''", "'é'", "'e'"],
  ["BLOB", "'\\x00'", "'\\xFF'", "'\\x00\\x00'"],
  ["DATE", "'1969-12-31'", "'2024-02-29'", "'2024-03-01'"],
  ["TIMESTAMP_NS", "'2024-01-01 00:00:00.000000001'", "'2024-01-01 00:00:00.000000002'", "'2024-01-01'"],
])("Categorify breaks ties among %s values by value", async (type, low, high, unseen) => {
  const list = (...items) => `[${items.map((item) => `(${item})::${type}`)}]`;
  const { values } = await apply(
    categorify({ dtype: "uint8" }),
    type,
    list(high, low, "NULL"),
    list(low, high, "NULL", unseen),
  );
  expect(values).toEqual([3, 4, 1, unseen === high ? 4 : 2]);
});

test("Categorify takes both zeros as one value, and NaN as missing", async () => {
  expect((await apply(categorify(), "DOUBLE", "['1', '-0.0', '0.0', 'nan']")).values).toEqual([4n, 3n, 3n, 1n]);
});

test("a key too wide for the fitted type is unknown, not wrapped", async () => {
  expect((await apply(categorify(), "INTEGER", "[5]", "[5, 4294967301]", "BIGINT")).values).toEqual([3n, 2n]);
});

test.each([
  ["DOUBLE", "[1e9 + 1, 1e9 + 2, 1e9 + 3]", [-1, 0, 1]],
  ["BIGINT", "[4611686018427387905, 4611686018427387906, 4611686018427387907]", [-1, 0, 1]],
  ["UBIGINT", "[18446744073709551613, 18446744073709551614, 18446744073709551615]", [-1, 0, 1]],
  ["DOUBLE", "[-1e308, 0, 1e308]", [-1, 0, 1]],
  ["DOUBLE", "[0.1, 0.1, 0.1]", [0, 0, 0]],
  ["INTEGER", "[7]", [0]],
  ["FLOAT", "['1', 'nan', '2', NULL, '3']", [-1, null, 0, null, 1]],
])("Normalize of %s %s", async (type, list, expected) => {
  expect((await apply(normalize(), type, list)).values).toEqual(expected);
});

test("Normalize fitted on no values warns, and gives missing", async () => {
  const { values, fitReport } = await apply(normalize(), "INTEGER", "[NULL, NULL]", "[0, NULL]");
  expect(values).toEqual([null, null]);
  expect(fitReport.warnings).toEqual([expect.stringContaining('"x" had no values')]);
});

test.each([
  [fillMissing({ fillVal: 2n ** 63n + 1n }), "UBIGINT", "[1, NULL]", [1n, 2n ** 63n + 1n]],
  [fillMissing({ fillVal: "none" }), "VARCHAR", "['', NULL]", ["", "none"]],
  [fillMissing({ fillVal: true }), "BOOLEAN", "[false, NULL]", [false, true]],
  [fillMissing({ fillVal: "2020-01-02" }), "DATE", "[NULL]", [new Date("2020-01-02")]],
  [fillMissing(), "DOUBLE", "['nan', 'inf']", [0, Infinity]],
  [clip({ minValue: -1000, maxValue: 5 }), "UTINYINT", "[0, 200, NULL]", [0, 5, null]],
  [clip({ maxValue: "9007199254740993" }), "BIGINT", "[9007199254740994]", [9007199254740993n]],
  [clip({ minValue: "2020-01-01" }), "TIMESTAMP", "['1999-01-01']", [new Date("2020-01-01")]],
])("%o keeps the type %s", async (op, type, list, values) => {
  expect(await apply(op, type, list)).toMatchObject({ type, values });
});

test("a fractional bound turns integers into float64", async () => {
  expect(await apply(clip({ minValue: 0.5 }), "INTEGER", "[0, 2]")).toMatchObject({ type: "DOUBLE", values: [0.5, 2] });
});

test.each([
  [normalize(), "DOUBLE", "['1', 'inf']", /"x" has an infinite value.*Clip/],
  [normalize(), "VARCHAR", "['a']", /"x" is string, but this needs numbers/],
  [fillMissing(), "VARCHAR", "['a']", /fillVal is 0, which "x" \(string\) cannot hold/],
  [categorify({ dtype: "int8" }), "INTEGER", "range(200)", /"x" reach 202, which dtype int8 cannot hold/],
  [categorify({ maxSize: 4, numBuckets: 3 }), "INTEGER", "[1]", /maxSize .* 5 ids are reserved/],
  [categorify({ maxSize: 9, freqThreshold: 2 }), "INTEGER", "[1]", /both freqThreshold and maxSize/],
  [categorify({ maxSize: {} }), "INTEGER", "[1]", /maxSize has no entry for "x"/],
])("%o refuses %s %s", async (op, type, list, message) => {
  await expect(apply(op, type, list)).rejects.toThrow(message);
});
