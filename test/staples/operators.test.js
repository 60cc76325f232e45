import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { expectRefusal, run, runSpec, table } from "../operators/support.js";
import { cli } from "../support/cli.js";
import { parquet, query, readRows } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";

test("OneHot ranks as Categorify does, takes lists and any scalar, and keeps its width through an update", async () => {
  const fit = {
    tags: "[['b', 'c'], ['c', 'a', 'd'], [NULL], NULL]",
    day: "['2024-01-02', '2024-01-01', '2024-01-02', NULL]::DATE[]",
    big: "[9007199254740993, 1, 9007199254740993, 2]",
    price: "[1.5, -2.5, 3.5, 0.5]::DECIMAL(4, 1)[]",
  };
  const { output, schema, workflow } = await run({ op: "OneHot", maxSize: 2 }, fit);
  expect(Object.values(schema).map(({ properties }) => properties.categories)).toEqual([
    ["c", "a"],
    ["2024-01-02", "2024-01-01"],
    ["9007199254740993", 1],
    ["-2.5", "0.5"],
  ]);
  expect(schema.tags.type).toEqual({ kind: "list", element: { kind: "uint8" }, size: 2 });
  expect(output.tags).toEqual([
    [1, 0],
    [1, 1],
    [0, 0],
    [0, 0],
  ]);
  expect(output.big).toEqual([
    [1, 0],
    [0, 1],
    [1, 0],
    [0, 0],
  ]);
  expect((await workflow.update(await Dataset.open(await table(fit)))).warnings).toEqual([
    expect.stringMatching(/OneHot.*left as it was/),
  ]);
  const frequent = await run(
    { op: "OneHot", freqThreshold: 2 },
    { x: "[1, 2, 2]", y: "[NULL, NULL, NULL]::INT[]" },
    { x: "[2.0, 2.5]::DOUBLE[]", y: "[1, 2]" },
  );
  expect(frequent.output).toEqual({ x: [[1], [0]], y: [[], []] });
  await expectRefusal(
    () => run({ op: "OneHot" }, "SELECT i AS id FROM range(10001) t(i)"),
    "data",
    /"id" has more than 10,000 values.*maxSize/,
  );
});

test("OneHot bounds the text of the values that it keeps, whatever it passes over", async () => {
  const texts = "SELECT repeat(i::VARCHAR, 25000) AS x FROM range(1000, 1050) t(i)";
  await expectRefusal(() => run({ op: "OneHot" }, texts), "data", /"x" take more than 2.*MiB.*maxSize to 20 or less/);
  const withShort = `${texts} UNION ALL SELECT 'z' || i % 30 FROM range(60) t(i)`;
  expect((await run({ op: "OneHot", maxSize: 50 }, withShort)).schema.x.type.size).toBe(50);
});

test("LabelEncode shares ids in a group, undoes them, appends on an update and shows in the report", async () => {
  const edges = { source: "['m', 'c', NULL]", target: "['c', 'x', 'x']" };
  const { output, workflow, saved } = await run({ op: "LabelEncode", dtype: "int32" }, edges, undefined, [
    ["source", "target"],
  ]);
  expect(output).toEqual({ source: [1, 0, null], target: [0, 2, 2] });
  const later = await table({ source: "['z', 'z', NULL, 'c']", target: "['a', 'm', 'm', 'm']" });
  const { stdout } = await cli(["report", later, "--workflow", saved, "--out", workspace()("report.html"), "--json"]);
  expect(
    JSON.parse(stdout)
      .checks.slice(-2)
      .map(({ measure, found }) => [measure, found]),
  ).toEqual([
    ["nullShare", 1 / 8],
    ["unseenShare", 3 / 7],
  ]);
  await workflow.update(await Dataset.open(later));
  expect((await workflow.vocabulary("target")).values).toEqual(["c", "m", "x", "a", "z"]);
  await workflow.prepare();
  expect(workflow.transformRow({ source: "a", target: "new" })).toEqual({ source: 3, target: null });
  expect(workflow.inverse("source", [0, 4, null])).toEqual(["c", "z", null]);
  await workflow.dispose();
  await expectRefusal(
    () => run({ op: "LabelEncode", dtype: "int8" }, "FROM range(129) t(id)"),
    "usage",
    /"id" reach 128/,
  );
  expect((await run({ op: "LabelEncode" }, { x: "[1.5, -2.5, 0]::DECIMAL(4, 1)[]" })).output.x).toEqual([2, 0, 1]);
});

test("FillMode takes any scalar, and the scalers can be undone", async () => {
  const fit = {
    flag: "[true, false, NULL]",
    at: "['2024-01-02', NULL, '2024-01-01']::TIMESTAMP[]",
    d: "[1.5, -2.5, NULL]::DECIMAL(4, 1)[]",
  };
  const { rows } = await run({ op: "FillMode", addBinaryCols: true }, fit);
  expect([rows[2].flag, rows[1].at, rows[2].d, rows[2].d_filled]).toEqual([false, new Date("2024-01-01"), -2.5, true]);
  expect((await run({ op: "FillMode" }, { x: "[3, 3, 1]" }, { x: "[NULL, 0.5]::DOUBLE[]" })).output.x).toEqual([
    3, 0.5,
  ]);
  const wide = { x: "[9007199254740993, 9007199254740995, 9007199254740997]" };
  expect((await run({ op: "NormalizeRobust" }, wide)).output.x).toEqual([-1, 0, 1]);
  for (const op of [
    { op: "NormalizeRobust" },
    { op: "QuantileTransform" },
    { op: "QuantileTransform", output: "normal" },
  ]) {
    const { workflow } = await run(op, { x: "[1, 2, 4, 8, 16]" });
    await workflow.prepare();
    for (const x of [1, 3, 16]) expect(workflow.inverse("x", workflow.transformRow({ x }).x)).toBeCloseTo(x, 9);
  }
  await expectRefusal(
    () => run({ op: "QuantileTransform" }, { x: "[1, 'inf'::DOUBLE]" }),
    "data",
    /"x" has an infinite.*Clip/,
  );
});

test.each([
  ["in memory", {}],
  ["in parts", SPILL_EVERYTHING],
])("FillMode with keepCounts updates to the mode of all the rows, %s", async (_, tuning) => {
  tune(tuning);
  const rowsOf = (values) => `SELECT unnest(${values} || range(100, 400)) AS x`;
  const ops = [{ op: "FillMode", keepCounts: true }, { op: "NormalizeMinMax" }];
  const { workflow } = await run(ops, rowsOf("[1, 1, 1, 2, 2, NULL]"));
  const update = async (values) => (await workflow.update(await Dataset.open(await table(values)))).warnings;
  expect(await update({ x: "[0, 400]" })).toEqual([]);
  // 2 is the mode of neither part.
  expect(await update(rowsOf("[3, 3, 3, 2, 2]"))).toEqual([
    expect.stringMatching(/NormalizeMinMax.*before it changed/),
  ]);
  const saved = workspace()("updated");
  await workflow.save(saved);
  const loaded = await Workflow.load(saved);
  await loaded.prepare();
  expect(loaded.transformRow({ x: null }).x).toBeCloseTo(2 / 400, 9);
});

test("more quantiles than fit are refused before the fit", async () => {
  const data = await Dataset.open(await table(`SELECT ${Array.from({ length: 8 }, (_, at) => `1 AS c${at}`)}`));
  const spec = { branches: [{ columns: ["*"], ops: [{ op: "QuantileTransform", quantiles: 100_000 }] }] };
  await expectRefusal(() => new Workflow(spec, { memory: "256MiB" }).fit(data), "memory", /for its quantiles.*\d+MiB/);
});

test("FillMissing fills elements if asked and warns if not, and ListSlice pads on the left", async () => {
  const lists = { x: "[[1, NULL], [], NULL]" };
  const padded = [
    { op: "FillMissing", fillVal: 7, elements: true },
    { op: "ListSlice", start: -3, pad: true, padSide: "left" },
  ];
  expect((await run(padded, lists)).output.x).toEqual([[0, 1, 7], [0, 0, 0], null]);
  expect((await run({ op: "FillMissing" }, lists)).fitReport.warnings).toEqual([
    expect.stringMatching(/"x" is a list.*elements/),
  ]);
});

test("Stack joins numbers and lists, names their places, and feeds PCA", async () => {
  const fit = {
    n: "[1, NULL, 3]::BIGINT[]",
    v: "[[1, 2, 3, 4, 5], NULL, [6, NULL, 8, 9, 10]]",
    c: "['a', 'b', 'b']",
    flag: "[true, false, true]",
  };
  const branches = [{ columns: ["n", "v", "flag"] }, { columns: ["c"], ops: [{ op: "OneHot" }] }];
  const { output, schema, workflow } = await runSpec({ branches, after: [{ op: "Stack", name: "x" }] }, fit);
  expect(output.x).toEqual([
    [1, 1, 2, 3, 4, 5, 1, 0, 1],
    [...Array(6).fill(null), 0, 1, 0],
    [3, 6, null, 8, 9, 10, 1, 1, 0],
  ]);
  expect(schema.x.type).toEqual({ kind: "list", element: { kind: "float32" }, size: 9 });
  expect(schema.x.properties.features).toEqual(["n", "v_0", "v_1", "v_2", "v_3", "v_4", "flag", "c_b", "c_a"]);
  await workflow.prepare();
  expect(() => workflow.transformRow({ n: 1, v: [1], c: "a", flag: true })).toThrow(/"v" needs lists of one length/);
  const after = [{ op: "Stack" }, { op: "FillMean", perPosition: true }, { op: "PCA", components: 1 }];
  expect((await runSpec({ branches, after }, fit)).output.features.flat()).toHaveLength(3);
  await expectRefusal(
    () => run({ op: "Stack" }, { v: "[[1], [1, 2]]" }),
    "data",
    /"v" needs lists of one length.*ListSlice/,
  );
  await expectRefusal(() => run({ op: "Stack" }, { s: "['a']" }), "usage", /"s" is string/);
});

const EVENTS = `SELECT i AS id, CASE WHEN i % 11 > 0 THEN hash(i) % 7 END AS k, ['a', NULL, ''][1 + i % 3] AS s,
  CASE WHEN i % 13 > 0 THEN list_transform(range(i % 5), lambda j: nullif((i * j) % 9, 4)) END AS items,
  CASE WHEN i % 13 > 0 THEN list_transform(range(i % 5), lambda j: 't' || j) END AS tags FROM range(600) t(i)`;

test.each([
  ["in memory", {}],
  ["in parts", SPILL_EVERYTHING],
])("Explode and Distinct give DuckDB's rows, %s", async (_, tuning) => {
  tune(tuning);
  const data = await table(EVENTS);
  const after = (...before) => runWorkflow({ before, branches: [{ columns: ["*"] }] }, data);
  const explode = { op: "Explode", columns: ["items", "tags"] };
  const exploded = `SELECT id, k, s, unnest(items) AS items, unnest(tags) AS tags FROM ${parquet(data)}`;
  const firsts = (rows, keys) =>
    query(
      `SELECT * EXCLUDE n FROM (SELECT *, row_number() OVER () AS n FROM (${rows})) QUALIFY n = min(n) OVER (PARTITION BY ${keys}) ORDER BY n`,
    );
  const { rows, workflow } = await after(explode);
  expect(rows).toEqual(await query(exploded));
  const shuffled = workspace()("shuffled");
  await workflow.transform(await Dataset.open(data)).toParquet(shuffled, { shuffle: 1 });
  const sorted = (some) => some.map((row) => Object.values(row).join()).sort();
  expect(sorted(await readRows(shuffled))).toEqual(sorted(rows));
  expect((await after(explode, { op: "Distinct", columns: ["k", "items"] })).rows).toEqual(
    await firsts(exploded, "k, items"),
  );
  const running = { op: "Window", columns: ["items"], partitionCols: ["s"], orderBy: "id", aggs: ["count"] };
  const counts =
    await query(`SELECT count(items) OVER (PARTITION BY s ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS count
    FROM (SELECT *, row_number() OVER () AS n FROM (${exploded})) ORDER BY n`);
  expect((await after(explode, running)).rows.map((row) => row.items_count_all)).toEqual(
    counts.map(({ count }) => count),
  );
  const distinct = await after({ op: "Distinct", columns: ["s", "items"] });
  expect(distinct.rows).toEqual(await firsts(`FROM ${parquet(data)}`, "s, items"));

  const row = { id: 1, k: 2, s: "a", items: [5, 6], tags: ["x", "y"] };
  for (const each of [workflow, distinct.workflow]) await each.prepare();
  expect(workflow.transformRows([row]).map(({ tags }) => tags)).toEqual(["x", "y"]);
  expect(distinct.workflow.transformRow(row)).toEqual(row);
  expect(() => workflow.transformRows([{ ...row, tags: null }])).toThrow(/2 elements in "items" and 0 in "tags"/);
});

test("a plugin that declares itself is known by its name and version, whatever its file is called", async () => {
  const [at, file] = [workspace(), join(repository, "examples/plugin/yeo-johnson.js")];
  const data = { x: "[1, 2, 4, 30]" };
  const { saved, workflow } = await runSpec(
    { branches: [{ columns: ["x"], ops: [{ op: "YeoJohnson" }] }] },
    data,
    data,
    { plugins: [file] },
  );
  expect(readFileSync(join(saved, "workflow.json"), "utf8")).not.toContain("yeo-johnson.js");
  expect((await workflow.update(await Dataset.open(await table(data)))).warnings).toEqual([
    expect.stringMatching(/left as it was/),
  ]);
  writeFileSync(at("renamed.mjs"), `export * from "${pathToFileURL(file)}";`);
  const renamed = await Workflow.load(saved, { plugins: [at("renamed.mjs")] });
  await renamed.prepare();
  expect(renamed.inverse("x", renamed.transformRow({ x: -3 }).x)).toBeCloseTo(-3, 9);
  writeFileSync(
    at("newer.mjs"),
    `import { definePlugin } from "${pathToFileURL(join(repository, "dist/plugin.js"))}";
     export { yeoJohnson } from "${pathToFileURL(file)}";
     export default definePlugin({ name: "yeo-johnson", version: "2" });`,
  );
  await expectRefusal(
    () => Workflow.load(saved, { plugins: [at("newer.mjs")] }),
    "usage",
    /version 1 of the plugin "yeo-johnson".*given version 2/,
  );
  await expectRefusal(
    () => Workflow.load(saved),
    "usage",
    /version 1 of the plugin "yeo-johnson". Give it with --plugin/,
  );
});

test("categories that do not fit the limit are refused once they are counted", async () => {
  const columns = Array.from({ length: 30 }, (_, at) => `'value-${at}-' || i AS c${at}`);
  const data = await Dataset.open(await table(`SELECT ${columns} FROM range(9000) t(i)`));
  const spec = { branches: [{ columns: ["*"], ops: [{ op: "OneHot" }] }] };
  const fit = () => Workflow.fromSpec(spec, { memory: "256MiB" }).fit(data);
  await expectRefusal(fit, "memory", /categories\. Run it with --memory \d+MiB/);
});
