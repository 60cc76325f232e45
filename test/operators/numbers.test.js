import {
  bucketize,
  clip,
  fillMean,
  fillMedian,
  fillMissing,
  logOp,
  normalize,
  normalizeMinMax,
  reduceDtypeSize,
} from "millrace";
import { describe, expect, test } from "vitest";
import { query } from "../support/duckdb.js";
import { SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { expectRefusal, plain, run } from "./support.js";

const doubles = (list) => `${list}::DOUBLE[]`;

test("integers with nulls stay integers, to the last digit", async () => {
  const { output, schema } = await run([clip({ minValue: 0 }), fillMissing()], { k: "[9007199254740993, NULL]" });
  expect([output.k, schema.k.type.kind]).toEqual([[9007199254740993n, 0], "int64"]);
});

test("Normalize is right far from zero, for constants, and with NaN", async () => {
  const { output } = await run(normalize(), {
    far: doubles("[1e9 + 1, 1e9 + 2, 1e9 + 3]"),
    single: "[1000001, 1000002, 1000003]::FLOAT[]",
    huge: "[4611686018427387905, 4611686018427387906, 4611686018427387907]",
    tenth: doubles("[0.1, 0.1, 0.1]"),
    gaps: doubles("['1', 'NaN', '3']"),
  });
  const unit = [-1, 0, 1];
  expect(output).toEqual({
    far: unit,
    single: unit,
    huge: unit,
    tenth: [0, 0, 0],
    gaps: plain([-Math.SQRT1_2, null, Math.SQRT1_2]),
  });
});

test("NormalizeMinMax survives wide ranges, and gives 0.5 for every value of a constant", async () => {
  const fit = {
    narrow: "[-100, 100]::TINYINT[]",
    same: "[7, 7]",
    huge: "[4611686018427387905, 4611686018427387909]",
    wide: "[-1e308, 1e308]",
  };
  const apply = {
    narrow: "[0, 120]::TINYINT[]",
    same: "[0, NULL]",
    huge: "[4611686018427387906, NULL]",
    wide: "[0, 1e308]",
  };
  const { output } = await run(normalizeMinMax(), fit, apply);
  expect(output).toEqual({ narrow: [0.5, 1.1], same: [0.5, null], huge: [0.25, null], wide: [0.5, 1] });
});

test.each([
  [normalize(), [null, null]],
  [normalizeMinMax(), [null, null]],
  [bucketize({ quantiles: 4 }), [null, null]],
  [fillMean(), [5, null]],
  [fillMedian(), [5, null]],
  [reduceDtypeSize(), [5, null]],
])("%j warns of a column with no values", async (op, expected) => {
  const { output, fitReport } = await run(op, { x: "[NULL, NULL]::INT[]" }, { x: "[5, NULL]" });
  expect(output.x).toEqual(expected);
  expect(fitReport.warnings).toEqual([expect.stringContaining('"x" had no values')]);
});

test.each([normalize, normalizeMinMax, fillMean].flatMap((make) => [make(), make({ perPosition: true })]))(
  "%j refuses an infinite value",
  (op) => expectRefusal(() => run(op, { x: "[['1', 'inf']]::DOUBLE[][]" }), "data", /"x" has an infinite value.*Clip/),
);

test("LogOp keeps small values, and is missing below -1", async () => {
  const { output } = await run(logOp(), { x: doubles("[1e-8, -1, -2, NULL]"), list: "[[0, NULL], [], NULL, [1]]" });
  expect(output).toEqual({
    x: [1e-8, Number.NEGATIVE_INFINITY, null, null],
    list: [[0, null], [], null, plain([Math.LN2])],
  });
});

test("FillMedian does not round, and leaves lists alone", async () => {
  const data = { k: "[1, 2, NULL]", f: "['1', NULL, 'inf']::FLOAT[]", list: "[[NULL], [1], NULL]" };
  const { output, schema } = await run(fillMedian({ addBinaryCols: true }), data);
  expect(output).toMatchObject({ k: [1, 2, 1.5], k_filled: [false, false, true], list: [[null], [1], null] });
  expect(Object.values(schema).map(({ type }) => type.kind)).toEqual([
    "float64",
    "float32",
    "list",
    "bool",
    "bool",
    "bool",
  ]);
});

test("FillMean fills list elements, and flags only what it replaced", async () => {
  const data = { list: "[[1, NULL], NULL, [2]]", none: "[NULL, NULL, NULL]::INT[]" };
  expect((await run(fillMean({ addBinaryCols: true, outDtype: "float32" }), data)).output).toEqual({
    list: [[1, 1.5], null, [2]],
    none: [null, null, null],
    list_filled: [[false, true], null, [false]],
    none_filled: [false, false, false],
  });
});

describe("Bucketize", () => {
  test("compares 64-bit integers and times exactly, and puts missing last", async () => {
    const boundaries = { k: [0.5, 9007199254740993n], t: ["2024-01-01"] };
    const data = {
      k: "[0, 1, 9007199254740992, 9007199254740993, NULL]",
      t: "['2023-12-31 23:59:59.999999', '2024-01-01']::TIMESTAMP[]",
    };
    expect((await run(bucketize({ boundaries }), data)).output).toEqual({ k: [0, 1, 1, 2, 2], t: [0, 1, 1, 1, 1] });
  });

  test("medians and quantiles are exact however the rows are split", async () => {
    tune(SPILL_EVERYTHING);
    const sql = "SELECT (i * i) % 701 // 90 AS k, CASE WHEN i % 7 > 0 THEN sin(i) END AS x FROM range(1000) t(i)";
    const quantiles = (name) =>
      `list_distinct(quantile_cont(${name}, [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]::DOUBLE[]))`;
    const [{ median, ...edges }] = await query(
      `SELECT ${quantiles("k")} AS k, ${quantiles("x")} AS x, median(x) AS median FROM (${sql})`,
    );
    const rows = await query(sql);
    const { output } = await run(bucketize({ quantiles: 10 }), sql);
    for (const name of ["k", "x"])
      expect(output[name]).toEqual(
        rows.map((row) => edges[name].filter((edge) => row[name] === null || edge <= row[name]).length),
      );
    expect((await run(fillMedian(), sql)).rows[0].x).toBe(median);
  });

  test.each([
    [{ boundaries: [2, 1] }, /must ascend, but 1 follows 2/],
    [{ boundaries: [1], quantiles: 2 }, /either boundaries or quantiles/],
    [{ boundaries: ["soon"] }, /"soon"/],
  ])("refuses %j", (options, message) =>
    expectRefusal(async () => run(bucketize(options), { x: "[1]" }), "usage", message),
  );
});

describe("ReduceDtypeSize", () => {
  const fit = {
    a: "[-128, 127]::BIGINT[]",
    b: "[[128], []]",
    c: "[0, 2147483648]",
    u: "[1, 2]::UBIGINT[]",
    x: doubles("[0.5, 1]"),
  };

  test("takes the first type that holds the range", async () => {
    const { output, schema } = await run(reduceDtypeSize(), fit);
    expect(Object.values(schema).map(({ type }) => (type.element ?? type).kind)).toEqual([
      "int8",
      "int16",
      "int64",
      "uint64",
      "float32",
    ]);
    expect(output).toMatchObject({ a: [-128, 127], b: [[128], []], c: [0, 2 ** 31] });
  });

  test.each([
    [{ a: "[300]" }, /"a": The value 300 does not fit int8/],
    [{ x: "[1e300]" }, /"x": The value 1e\+300 does not fit float32/],
  ])("does not wrap %j", (later, message) =>
    expectRefusal(() => run(reduceDtypeSize(), fit, { ...fit, ...later }), "data", message),
  );
});

describe("perPosition", () => {
  // Small integers, one repeated fraction, arbitrary floats, a constant, and a position with no values.
  const parts = [
    "CASE WHEN i % 5 > 0 THEN i % 3 END",
    "CASE WHEN i % 4 = 0 THEN 0.3 ELSE i % 2 END",
    "1e9 + sin(i)",
    "0.1",
    "NULL",
  ];
  const sql = `SELECT CASE WHEN i <> 1 THEN [${parts.map((part) => `(${part})::DOUBLE`)}] END AS v FROM range(300) t(i)`;

  test.each([
    [fillMean, "coalesce(x, avg(x) OVER ())"],
    [normalize, "(x - avg(x) OVER ()) / greatest(stddev(x) OVER (), 1e-3)"],
    [
      normalizeMinMax,
      "CASE WHEN max(x) OVER () = min(x) OVER () THEN 0.5 ELSE (x - min(x) OVER ()) / (max(x) OVER () - min(x) OVER ()) END",
    ],
  ])("%# treats each position as a column, however the rows are split", async (make, formula) => {
    const whole = await run(make({ perPosition: true }), sql);
    expect(whole.rows[1].v).toBeNull();
    for (const position of parts.keys()) {
      const expected = await query(
        `SELECT ${formula} AS y FROM (SELECT v[${position + 1}] AS x FROM (${sql}) WHERE v IS NOT NULL)`,
      );
      expect(whole.rows.flatMap(({ v }) => (v ? [v[position]] : []))).toEqual(
        expected.map(({ y }) => (y === null ? null : expect.closeTo(y, 4))),
      );
    }
    tune(SPILL_EVERYTHING);
    const split = await run(make({ perPosition: true }), sql);
    expect(split.rows).toEqual(whole.rows);
  });

  test.each([
    [{ v: "[[1, 2], [1]]" }, undefined],
    [{ v: "[[1, 2]]" }, { v: "[[1]]" }],
  ])("refuses lists of another length", (fit, apply) =>
    expectRefusal(
      () => run(normalize({ perPosition: true }), fit, apply),
      "data",
      /"v": perPosition needs lists of one length/,
    ),
  );
});
