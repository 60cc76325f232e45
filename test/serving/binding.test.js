// One row has one answer: in a batch and live, whatever types later data comes in.
import { spellsFloat32 } from "@millrace/core";
import fc from "fast-check";
import { bucketize, categorify, Dataset, derive, normalize, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { workflowOf, writeFiles } from "../input/support.js";
import { query, readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { pyarrow } from "../support/python.js";
import { datasetOf, disposed, plain, prepared } from "./helpers.js";

async function batchOf(workflow, dataset) {
  const out = workspace()("out");
  await workflow.transform(dataset).toParquet(out);
  return plain(await readRows(out));
}

const branch = (postfix, ...ops) => ({ columns: ["x"], ops: [...ops, { op: "Rename", postfix }] });
const KEYED = [
  branch("_id", { op: "Categorify", numBuckets: 5 }),
  branch("_hash", { op: "HashBucket", numBuckets: 1000 }),
  { columns: [["x", "k"]], ops: [{ op: "Categorify", encodeType: "combo" }] },
  { columns: [["x", "k"]], ops: [{ op: "HashedCross", numBuckets: 1000 }] },
  { columns: ["x"], ops: [{ op: "TargetEncoding", target: "k" }] },
];
const SCALED = [
  branch("_scaled", { op: "FillMedian" }, { op: "Normalize" }),
  branch("_bucket", { op: "Bucketize", boundaries: [0.7, 3] }),
  branch("_quantile", { op: "Bucketize", quantiles: 3 }),
  branch("_log", { op: "Clip", minValue: 0 }, { op: "LogOp" }),
];

const rowsOf = (type, texts) =>
  `SELECT unnest([${texts.map((text) => (text === null ? "NULL" : `'${text}'`))}]::${type}[]) AS x, 1 AS k`;

async function fittedOn(branches, type, texts) {
  const workflow = disposed(Workflow.fromSpec({ branches }, { threads: 1 }));
  await workflow.fit(await datasetOf(rowsOf(type, texts)));
  await workflow.prepare();
  return workflow;
}

const NUMBER_TYPES = ["TINYINT", "INT", "BIGINT", "UBIGINT", "FLOAT", "DOUBLE", "DECIMAL(9, 2)", "DECIMAL(38, 0)"];
const holdsFractions = (type) => /FLOAT|DOUBLE|2\)/.test(type);
const valuesFor = (type) => [
  ...["0", "3", "7", "100"],
  ...(holdsFractions(type) ? ["0.7", "2.5", "0.1"] : []),
  ...(type === "TINYINT" ? [] : ["300"]),
];

test("numbers of any type give one answer in a batch and live, and that of the fitted type where it holds them", async () => {
  const type = fc.constantFrom(...NUMBER_TYPES);
  const columnOf = (type) => fc.shuffledSubarray([null, ...valuesFor(type)], { minLength: 3 });
  const job = fc
    .tuple(type, type)
    .chain(([a, b]) => fc.tuple(fc.constant(a), columnOf(a), fc.constant(b), columnOf(b)));
  await fc.assert(
    fc.asyncProperty(job, async ([fitType, fitValues, laterType, laterValues]) => {
      const workflow = await fittedOn([...KEYED, ...SCALED], fitType, fitValues);
      const later = rowsOf(laterType, laterValues);
      const batch = await batchOf(workflow, await datasetOf(later));
      const live = plain(await query(later));
      expect(live.map((row) => workflow.transformRow(row))).toEqual(batch);
      expect(workflow.transformRows(live)).toEqual(batch);
      // A float32 is not quite the fraction that it was written from, so only the other types keep those.
      const isKept = (text) =>
        text === null || (valuesFor(fitType).includes(text) && (laterType !== "FLOAT" || !/\.[17]/.test(text)));
      const asFitted = await batchOf(workflow, await datasetOf(rowsOf(fitType, laterValues.filter(isKept))));
      expect(batch.filter((_, row) => isKept(laterValues[row]))).toEqual(asFitted);
    }),
    { seed: 13, numRuns: 30 },
  );
}, 120_000);

test("times in any unit give one answer in a batch and live", async () => {
  const unit = fc.constantFrom("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS");
  const times = fc.shuffledSubarray([null, "1969-12-31 23:59:59", "2024-01-01 00:00:01", "2024-06-01 12:00:00"], {
    minLength: 2,
  });
  await fc.assert(
    fc.asyncProperty(unit, times, unit, times, async (fitType, fitValues, laterType, laterValues) => {
      const workflow = await fittedOn(KEYED, fitType, fitValues);
      const batch = await batchOf(workflow, await datasetOf(rowsOf(laterType, laterValues)));
      expect(laterValues.map((x) => workflow.transformRow({ x, k: 1 }))).toEqual(batch);
      expect(await batchOf(workflow, await datasetOf(rowsOf(fitType, laterValues)))).toEqual(batch);
    }),
    { seed: 13, numRuns: 10 },
  );
}, 60_000);

test("cells give one answer as a file and as live rows, with the fit's spellings of null", async () => {
  const cells = (values) => fc.array(fc.constantFrom("", "?", "-999", "\\N", ...values), { minLength: 2 });
  const job = fc.constantFrom(["oslo", "rome"], ["1", "25"], ["0.5", "7"]).chain((values) => {
    return fc.tuple(cells(values), cells(values));
  });
  const isNull = (text) => /^(|\?|-999|\\N)$/.test(text);
  const open = (texts, options) =>
    Dataset.open(writeFiles({ "a.csv": `x,k\n${texts.map((text) => `${text},1\n`).join("")}` })("a.csv"), options);
  await fc.assert(
    fc.asyncProperty(job, async ([fit, later]) => {
      const workflow = disposed(Workflow.fromSpec({ branches: KEYED.slice(0, 1) }, { threads: 1 }));
      await workflow.fit(await open(fit, { nulls: ["?", "-999"], header: true }));
      await workflow.prepare();
      // A column with no fitted type is typed by the later file's cells, so that needs the flag too.
      const nulls = fit.every(isNull) ? ["?"] : undefined;
      const batch = await batchOf(workflow, await open(later, { nulls, header: true }));
      const live = later.map((text) => ({ x: /^-?\d/.test(text) ? Number(text) : text }));
      expect(live.map((row) => workflow.transformRow(row))).toEqual(batch);
      expect(batch.map(({ x_id }) => x_id === 1)).toEqual(later.map(isNull));
    }),
    {
      seed: 13,
      numRuns: 15,
      examples: [
        [
          [
            ["", "?"],
            ["oslo", "?"],
          ],
        ],
      ],
    },
  );
}, 60_000);

test.each([
  ["a.csv", "x,k\n-999,1\n-999.0,1\n0,1\n-999.00,1\n", undefined],
  ["a.csv", "x,k\n-999,1\n-999.0,1\n0,1\n-999.00,1\n", { x: "decimal(9,2)" }],
  ["a.jsonl", '{"x":-999}\n{"x":-999.0}\n{"x":0}\n{"x":-999.0,"id":12345678901234567}\n', undefined],
])("a number that stands for null does so however %s spells it, and a code is no number", async (name, text, types) => {
  const dataset = await Dataset.open(writeFiles({ [name]: text })(name), { nulls: ["-999", "000"], types });
  const workflow = workflowOf([select("x").pipe(categorify())]);
  await workflow.fit(dataset);
  await workflow.prepare();
  const ids = [1, 1, 3, 1].map((x) => ({ x }));
  expect(await batchOf(workflow, dataset)).toEqual(ids);
  expect([-999, -999, 0, -999].map((x) => workflow.transformRow({ x }))).toEqual(ids);
  expect(plain(await workflow.vocabulary("x")).size).toBe(1);
});

test("a blank column that its writer gave a type takes live values of any kind", async () => {
  const workflow = await fittedOn(KEYED.slice(0, 2), "DOUBLE", [null, null]);
  const batch = await batchOf(workflow, await datasetOf(rowsOf("VARCHAR", ["u", null])));
  const rows = [{ x: "u" }, { x: null }];
  expect(rows.map((row) => workflow.transformRow(row))).toEqual(batch);
  expect(workflow.transformRows(rows)).toEqual(batch);
  expect(() => workflow.transformRow({})).toThrow(/absent/);
});

test("wider numbers than the fit's are served", async () => {
  const spec = [{ columns: ["x"], ops: [{ op: "Bucketize", boundaries: [0.7] }] }];
  expect((await fittedOn(spec, "FLOAT", [0.1, 0.7, 3])).transformRow({ x: 0.7 })).toEqual({ x: 0 });
  const scaled = await prepared(select("x").pipe(normalize()), rowsOf("TINYINT", [1, 2, 3]));
  expect(scaled.transformRow({ x: 300 })).toEqual({ x: 298 });
});

test("a column that was blank at the fit gets a warning, and its later values are unknown", async () => {
  const workflow = workflowOf([select("c").pipe(categorify())]);
  const { warnings } = await workflow.fit(await Dataset.open(writeFiles({ "a.csv": "c,x\n,1\n,2\n" })("a.csv")));
  expect(warnings.join()).toContain('"c"');
  await workflow.prepare();
  expect(workflow.transformRows([{ c: "u" }, { c: null }])).toEqual([{ c: 2 }, { c: 1 }]);
});

test("integers that come back as floats keep their ids, and no fraction is rounded into one", async () => {
  const workflow = await prepared(select("x").pipe(categorify()), rowsOf("BIGINT", [7, 7, 8]));
  const floats = (...values) => datasetOf(rowsOf("DOUBLE", values));
  expect(await batchOf(workflow, await floats(7, null, 8, 7.4))).toEqual([3, 1, 4, 2].map((x) => ({ x })));
  await expect(batchOf(workflow, await floats(2 ** 60))).rejects.toThrow(/lost digits/);
  await expect(workflow.update(await floats(9.5))).rejects.toThrow(/9\.5/);
  await workflow.update(await floats(9, null, 7));
  expect(plain(await workflow.vocabulary("x"))).toMatchObject({ values: [7, 8, 9], counts: [3, 1, 1] });
});

test("unsigned columns that share a vocabulary take text, and signed integers", async () => {
  const pair = (type, a) => datasetOf(`SELECT ${a}::${type} AS a, 9::UBIGINT AS b`);
  const workflow = workflowOf([select(["a", "b"]).pipe(categorify())]);
  await workflow.fit(await pair("UTINYINT", 7));
  const text = await Dataset.open(writeFiles({ "a.csv": "a,b\n9,7\n300,9\n" })("a.csv"));
  expect(await batchOf(workflow, text)).toEqual([
    { a: 4, b: 3 },
    { a: 2, b: 4 },
  ]);
  await expect(batchOf(workflow, await pair("BIGINT", "(-1)"))).rejects.toThrow(/-1 does not fit/);
});

test("durations are scaled in the fitted unit", async () => {
  const at = workspace();
  await pyarrow(
    at(),
    `
    for unit in ("ns", "us", "s"):
        write(f"{unit}.parquet", {"dwell": pa.array([dt.timedelta(seconds=n) for n in (1, 2, 3)], pa.duration(unit))})`,
  );
  const workflow = workflowOf([select("dwell").pipe(normalize())]);
  await workflow.fit(await Dataset.open(at("ns.parquet")));
  for (const unit of ["us", "s"])
    expect(await batchOf(workflow, await Dataset.open(at(`${unit}.parquet`)))).toEqual(
      [-1, 0, 1].map((dwell) => ({ dwell })),
    );
});

test("a column that is constant up to rounding scales as a constant one", async () => {
  const branches = [branch("_z", { op: "Normalize" }), branch("_unit", { op: "NormalizeMinMax" })];
  const workflow = await fittedOn(
    branches,
    "DOUBLE",
    Array(50)
      .fill([0.3, 0.1 + 0.2])
      .flat(),
  );
  expect(workflow.transformRow({ x: 0.31 })).toEqual({ x_z: expect.closeTo(0.01, 12), x_unit: 0.5 });
});

test("an id that a later step changes has no cardinality, and a bucket has one", async () => {
  const workflow = workflowOf([
    select("a").pipe(categorify(), derive({ expr: "x * 100" })),
    select("b").pipe(bucketize({ boundaries: [1, 2] })),
  ]);
  await workflow.fit(Dataset.fromRows([{ a: "p", b: 1 }]));
  expect(workflow.embeddingSizes()).toEqual({ b: { cardinality: 3, dimension: 16 } });
});

test("a float32 is recognised in the digits that DuckDB writes for it, and not in more", async () => {
  const floats = fc.sample(fc.float({ noNaN: true, noDefaultInfinity: true }), { seed: 13, numRuns: 2000 });
  const rows = await query(`SELECT unnest([${floats.map((x) => `'${x}'`)}]::DOUBLE[])::FLOAT::VARCHAR AS text`);
  expect(rows.filter(({ text }) => !spellsFloat32(Number(text)))).toEqual([]);
  expect([0.100000001, 16777217, 0.1 + 0.2, 1e-50, 1e39].filter(spellsFloat32)).toEqual([]);
});

test("a float32 key that may have been rounded is refused", async () => {
  const workflow = await prepared(select("x").pipe(categorify()), rowsOf("INT", [7, 2 ** 24, 2 ** 24 + 1]));
  const singles = (...values) => datasetOf(rowsOf("FLOAT", values));
  expect(await batchOf(workflow, await singles(7, null))).toEqual([{ x: 3 }, { x: 1 }]);
  await expect(batchOf(workflow, await singles(2 ** 24 + 1))).rejects.toThrow(/16777216 is a float32/);
});

test("a duration gets a warning from a workflow that knows no unit for it", async () => {
  const at = workspace();
  await pyarrow(at(), `write("a.parquet", {"x": pa.array([1000], pa.duration("ms"))})`);
  const workflow = await prepared(select("x").pipe(normalize()), rowsOf("BIGINT", [1, 2, 3]));
  const { warnings } = await workflow.transform(await Dataset.open(at("a.parquet"))).toParquet(at("out"));
  expect(warnings).toEqual([expect.stringMatching(/"x" is a duration in ms/)]);
});

test("text may have more digits than the fit's decimals", async () => {
  const workflow = await prepared(select("x").pipe(normalize()), rowsOf("DECIMAL(3, 2)", [1, 2, 3]));
  const later = await Dataset.open(writeFiles({ "a.csv": "x\n12.5\n" })("a.csv"));
  expect(await batchOf(workflow, later)).toEqual([{ x: 10.5 }]);
});
