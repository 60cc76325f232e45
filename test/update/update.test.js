import { rmSync } from "node:fs";
import fc from "fast-check";
import {
  categorify,
  Dataset,
  fillMedian,
  groupby,
  joinGroupby,
  normalize,
  normalizeMinMax,
  select,
  targetEncoding,
  Workflow,
} from "millrace";
import { expect, onTestFinished, test } from "vitest";
import { column, datasetOf, disposed, fileOf, fitted } from "../serving/helpers.js";
import { cli } from "../support/cli.js";
import { startCluster } from "../support/cluster.js";
import { readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { hasRedis } from "../support/servers.js";

const encoded = (options) => select("x").pipe(categorify(options));
const letters = (text) => column([...text]);

async function served(workflow, rows) {
  await workflow.prepare();
  return workflow.transformRows(rows);
}

test("known values keep their ids, though a new one is now the most frequent", async () => {
  const workflow = await fitted(encoded(), letters("aab"));
  await workflow.prepare();
  const report = await workflow.update(await datasetOf(column([..."cccb", null])));
  expect(report).toMatchObject({ rows: 5, warnings: [], cardinalities: { x: { before: 5, after: 6 } } });
  expect(await workflow.vocabulary("x")).toMatchObject({
    values: [..."abc"],
    ids: [3, 4, 5],
    counts: [2, 2, 3],
    nullCount: 1,
  });
  expect(() => workflow.transformRow({ x: "c" })).toThrow(/prepare/);
  expect(await served(workflow, [{ x: "c" }])).toEqual([{ x: 5 }]);
});

test("moments merge without the old files", async () => {
  const old = await fileOf(column([1, 2, 3]));
  const workflow = disposed(new Workflow(select("x").pipe(normalize())));
  await workflow.fit(await Dataset.open(old));
  rmSync(old);
  await workflow.update(await datasetOf(column([4, 5])));
  expect(await served(workflow, [{ x: 3 }, { x: 4 }])).toEqual([{ x: 0 }, { x: 1 / Math.sqrt(2.5) }]);
});

test("ranges and keyed aggregates come out as from one fit on all the rows, even when spilled", async () => {
  tune(SPILL_EVERYTHING);
  const rows = (from, to) =>
    `SELECT nullif(i * i % (i // 3 + 1), 4) AS k, i::DOUBLE AS v, i % 2 AS y FROM range(${from}, ${to}) t(i)`;
  const branches = [
    select("v").pipe(normalizeMinMax()),
    select("k").pipe(joinGroupby({ contCols: ["v"], stats: ["count", "sum", "min", "max", "std"] })),
    select("k").pipe(targetEncoding({ target: "y" })),
  ];
  const [old, added] = [await fileOf(rows(0, 200)), await fileOf(rows(200, 450))];
  const updated = disposed(new Workflow(branches, { threads: 1 }));
  await updated.fit(await Dataset.open(old));
  await updated.update(await Dataset.open(added));
  const whole = disposed(new Workflow(branches, { threads: 1 }));
  await whole.fit(await Dataset.open([old, added]));
  const probes = await readRows(await fileOf(rows(0, 500)));
  expect(await served(updated, probes)).toEqual(await served(whole, probes));

  // The new rows are fit data now, so none may see its own target.
  const at = workspace();
  await updated.transform(await Dataset.open(added)).toParquet(at("updated"));
  await whole.transform(await Dataset.open(added)).toParquet(at("whole"));
  expect(await readRows(at("updated"))).toEqual(await readRows(at("whole")));
});

test("statistics behind a Groupby merge too", async () => {
  const branch = select("k", "v").pipe(groupby({ groupbyCols: ["k"], aggs: "sum" }), normalizeMinMax());
  const workflow = await fitted(branch, "SELECT range // 2 AS k, 1 AS v FROM range(3)");
  await workflow.update(await datasetOf("SELECT 4 AS k, 1 AS v FROM range(5)"));
  expect(await served(workflow, [{ k: 1, v: 3 }])).toEqual([{ k: 0.25, v_sum: 0.5 }]);
});

/** The rule, written out with a Map. */
function extend({ kept, leftOut }, values, { maxSize, freqThreshold = 0, keepCounts }) {
  const fresh = keepCounts ? leftOut : new Map();
  for (const value of values) {
    const counts = kept.has(value) ? kept : fresh;
    counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  for (const [value, count] of [...fresh].sort((a, b) => b[1] - a[1] || a[0] - b[0])) {
    if (count < freqThreshold || kept.size + 3 >= (maxSize ?? Number.POSITIVE_INFINITY)) break;
    kept.set(value, count);
    fresh.delete(value);
  }
}

test.each([
  {},
  { maxSize: 120 },
  { freqThreshold: 3 },
  { freqThreshold: 3, keepCounts: true },
  { maxSize: 150, keepCounts: true },
])("spilled updates follow the ranking rule under %j", async (options) => {
  tune(SPILL_EVERYTHING);
  const days = [90, 250, 400].map((max, seed) => fc.sample(fc.nat(max), { seed, numRuns: 320, unbiased: true }));
  const model = { kept: new Map(), leftOut: new Map() };
  const workflow = await fitted(encoded(options), column(days[0]));
  extend(model, days[0], options);
  let report;
  for (const day of days.slice(1)) {
    report = await workflow.update(await datasetOf(column(day)));
    extend(model, day, options);
  }
  const counts = [...model.kept.values()];
  expect(await workflow.vocabulary("x")).toMatchObject({
    values: [...model.kept.keys()],
    counts,
    outOfVocabularyCount: counts.reduce((left, count) => left - count, 960),
  });
  expect(report.spilledBytes).toBeGreaterThan(0);
  expect(/counted from zero/.test(report.warnings.join())).toBe(Object.keys(options).length === 1);
});

test.skipIf(!hasRedis)("an update runs on a cluster's workers", async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.close());
  await cluster.addWorkers(["a"]);
  const workflow = await fitted(encoded(), letters("aab"), cluster.options);
  const { workers } = await workflow.update(await datasetOf(letters("cccb")));
  expect(workers.map(({ id }) => id)).toEqual(["a"]);
  expect(await workflow.vocabulary("x")).toMatchObject({ values: [..."abc"], counts: [2, 2, 3] });
});

test("keys widen with the data", async () => {
  const workflow = await fitted(encoded(), "SELECT 7::SMALLINT AS x");
  await workflow.update(await datasetOf(column([7, 2 ** 40])));
  expect(await workflow.vocabulary("x")).toMatchObject({ values: [7, 2 ** 40], counts: [2, 1] });
});

test("what cannot merge stays as it was, with a warning", async () => {
  const branches = [
    select("x").pipe(fillMedian(), normalizeMinMax()),
    select("y").pipe(normalize(), normalizeMinMax()),
  ];
  const workflow = await fitted(branches, "SELECT range AS x, range AS y FROM range(3)");
  const { warnings } = await workflow.update(await datasetOf("SELECT 10 AS x, 1 AS y FROM range(6)"));
  expect(warnings).toEqual([
    expect.stringMatching(/^FillMedian of "x": left as it was/),
    expect.stringMatching(/^NormalizeMinMax of "y": left as it was, since a statistic before it changed/),
  ]);
  expect(await served(workflow, [{ x: null, y: 2 }])).toEqual([{ x: 0.1, y: 1.5 }]);
});

test.each([
  [{ singleTable: true }, /would renumber "y"/],
  [{ dtype: "int8" }, /int8 cannot hold/],
])("an update that %j cannot take is refused, and changes nothing", async (options, message) => {
  const workflow = await fitted(select("x", "y").pipe(categorify(options)), "SELECT 1 AS x, 1 AS y");
  const before = workflow.outputSchema;
  await expect(workflow.update(await datasetOf("SELECT range::INT AS x, 1 AS y FROM range(200)"))).rejects.toThrow(
    message,
  );
  expect(workflow.outputSchema).toEqual(before);
});

test("the command updates in place, one part at a time, and skips what it has seen", async () => {
  const saved = workspace()("saved");
  await (
    await fitted([encoded(), select("n").pipe(normalizeMinMax())], "SELECT 'a' AS x, range AS n FROM range(2)")
  ).save(saved);
  const [first, second] = [await fileOf("SELECT 'b' AS x, 4 AS n"), await fileOf("SELECT 'c' AS x, 2 AS n")];
  const update = (...args) => cli(["fit", ...args, "--workflow", saved, "--save", saved, "--update", "--json"]);
  const probe = async () => served(await Workflow.load(saved), [{ x: "b", n: 1 }]);

  const { stdout, stderr } = await update(first, "--update-only", "vocabularies");
  expect(JSON.parse(stdout).cardinalities).toEqual({ x: { before: 4, after: 5 } });
  expect(stderr).toMatch(/x +4 +5/);
  expect(await probe()).toEqual([{ x: 4, n: 1 }]);
  expect(await update(first)).toMatchObject({ status: 2, stderr: expect.stringMatching(/--update-only statistics/) });
  await update(first, "--update-only", "statistics");
  expect(await probe()).toEqual([{ x: 4, n: 0.25 }]);

  const workflow = disposed(await Workflow.load(saved));
  const both = await Dataset.open([first, second]);
  const skipped = [expect.stringMatching(/already fitted, and so skipped/)];
  expect(await workflow.update(both)).toMatchObject({ rows: 1, warnings: skipped });
  expect(await workflow.update(both)).toMatchObject({ rows: 0, warnings: skipped });
  expect((await workflow.vocabulary("x")).counts).toEqual([2, 1, 1]);
});
