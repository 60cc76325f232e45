import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Dataset, Workflow } from "millrace";
import { Workflow as PortableWorkflow } from "millrace/runtime";
import { expect, test } from "vitest";
import { cyclical, maxAbsScale } from "../../examples/plugin/operators.js";
import { savedFiles } from "../serving/helpers.js";
import { cli } from "../support/cli.js";
import { readRows } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";
import { SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { expectRefusal, runSpec, table } from "./support.js";

const folder = join(repository, "examples/plugin");
const plugins = [join(folder, "operators.js")];
const FIT =
  "SELECT i % 24 AS hour, CASE WHEN i > 0 THEN i - 400 END AS change FROM range(401) t(i) WHERE i <> 1 UNION ALL SELECT 0, -400";

test("a plugin's operators are fitted in parts, saved, loaded and served", async () => {
  tune(SPILL_EVERYTHING);
  const branches = [
    { columns: ["hour"], ops: [cyclical({ period: 24 })] },
    { columns: ["change"], ops: [maxAbsScale()] },
  ];
  const apply = { hour: "[2, NULL]::BIGINT[]", change: "[100, NULL]::BIGINT[]" };
  const { output, workflow, saved } = await runSpec({ branches }, FIT, apply, { plugins });
  expect(output).toEqual({ hour_sin: [0.5, null], hour_cos: [0.866025, null], change: [0.25, null] });
  await workflow.prepare();
  expect(workflow.transformRow({ hour: 0, change: -200 })).toEqual({ hour_sin: 0, hour_cos: 1, change: -0.5 });
  await expectRefusal(() => Workflow.load(saved), "usage", /operators\.js/);
});

test("a saved workflow takes its operators from a module of any name, and names the one that it lacks", async () => {
  const { saved } = await runSpec({ branches: [{ columns: ["change"], ops: [maxAbsScale()] }] }, FIT, FIT, { plugins });
  const at = workspace();
  const [row, expected] = [{ change: -200 }, { change: -0.5 }];
  writeFileSync(at("bundle.mjs"), `export * from "${pathToFileURL(plugins[0])}";`);
  const renamed = await Workflow.load(saved, { plugins: [at("bundle.mjs")], threads: 1 });
  expect(await renamed.transform(Dataset.fromRows([row])).head()).toEqual([expected]);
  expect(() => renamed.without("change")).toThrow(/^There is no column left/);
  const portable = await PortableWorkflow.load(savedFiles(saved), { plugins: [{ maxAbsScale }] });
  await portable.prepare();
  expect(portable.transformRow(row)).toEqual(expected);
  await expect(PortableWorkflow.load(savedFiles(saved), { plugins: [{ cyclical }] })).rejects.toThrow(
    /needs the plugin operators\.js.*"MaxAbsScale"/,
  );
});

test("a plugin's steps and statistics over rows see plain values, however the file encodes them", async () => {
  const at = workspace();
  writeFileSync(
    at("plugin.mjs"),
    `import { defineOperator, mapNumbers, numbersOf, z } from "${pathToFileURL(join(repository, "dist/plugin.js"))}";
     const same = (total) => total;
     const total = {
       over: "rows", empty: () => 0, merge: (a, b) => a + b, save: same, load: same, finish: same,
       add: (sum, [vector], { scope }) =>
         numbersOf(scope, vector).reduce((all, x, row) => all + (vector.valid?.[row] === 0 ? 0 : x), sum),
     };
     export const addTotal = defineOperator({
       name: "AddTotal",
       options: z.strictObject({}),
       plan({ graph, columns }) {
         const fitted = graph.summarise("total", columns, total);
         const add = (scope, [vector]) => [mapNumbers(scope, vector, vector.type, (x) => x + fitted.result)];
         return graph.mapRows(columns, columns, add, { needs: [fitted] });
       },
     });`,
  );
  const repeating = "SELECT nullif(i % 3, 0)::INTEGER AS x FROM range(3000) t(i)";
  const spec = { branches: [{ columns: ["x"], ops: [{ op: "AddTotal" }] }] };
  const { output } = await runSpec(spec, repeating, repeating, { plugins: [at("plugin.mjs")] });
  expect(output.x).toEqual(Array.from({ length: 3000 }, (_, row) => (row % 3 ? 3000 + (row % 3) : null)));
});

test("the example runs from the command line", async () => {
  const out = workspace()("out");
  const args = ["run", await table(FIT), "--workflow", "workflow.yaml", "--plugin", "operators.js", "--out", out];
  expect(await cli(args, { cwd: folder })).toMatchObject({ status: 0 });
  expect((await readRows(out)).at(-1)).toEqual({ hour_sin: 0, hour_cos: 1, change: -1 });
});

test("a plugin's options are checked", () => {
  expect(() => cyclical({ peroid: 24 })).toThrow(/Did you mean "period"/);
});

test("a plugin that cannot find millrace is told where to be", async () => {
  const stray = workspace()("stray.mjs");
  writeFileSync(stray, 'import "millrace/plugin";');
  const refused = await cli(["plan", await table(FIT), "--workflow", "workflow.yaml", "--plugin", stray], {
    cwd: folder,
  });
  expect(refused).toMatchObject({ status: 2, stderr: expect.stringContaining("project that has millrace installed") });
});

test("a plugin's step after a Sort is told where its rows lie, however it declares its parameters", async () => {
  const module = workspace()("rank.mjs");
  writeFileSync(
    module,
    `import { defineOperator, vectorOf, z } from "${pathToFileURL(join(repository, "dist/plugin.js"))}";
     const type = { kind: "float64" };
     const places = (scope, [{ length }], { ordinal } = { ordinal: 0 }) =>
       [vectorOf(scope, type, Array.from({ length }, (_, row) => ordinal + row))];
     export const rank = defineOperator({
       name: "Rank",
       options: z.strictObject({}),
       plan: ({ graph, columns: [x] }) => [x, ...graph.mapRows([x], [{ ...x, name: "rank", type }], places)],
     });`,
  );
  tune({ taskRows: 30 });
  const branches = [{ columns: ["x"], ops: [{ op: "Sort", by: ["x"] }, { op: "Rank" }] }];
  const query = "SELECT 99 - i AS x FROM range(100) t(i)";
  const { output } = await runSpec({ branches }, query, undefined, { plugins: [module] });
  expect(output.rank).toEqual([...Array(100).keys()]);
});

test("a plugin's own measure and aggregate work through spills, large groups and an update", async () => {
  const module = workspace()("totals.mjs");
  writeFileSync(
    module,
    `import { defineOperator, valuesOf, vectorOf, z } from "${pathToFileURL(join(repository, "dist/plugin.js"))}";
     const type = { kind: "float64" };
     const addUp = ([totals], keys, values) => keys.forEach((key, row) => key >= 0 && (totals[key] += values[row]));
     const measure = {
       cells: [{ name: "total", type }],
       add: (cells, keys, [{ values }]) => addUp(cells, keys, values),
       merge: (cells, keys, [values]) => addUp(cells, keys, values),
     };
     export const keyTotal = defineOperator({
       name: "KeyTotal",
       options: z.strictObject({}),
       plan({ graph, columns: [key, x] }) {
         const table = graph.countKeys("totals", [key, x], { keyType: key.type, measures: [measure], result: { kind: "table" } });
         return graph.lookUp(key, table, { values: ["total"], types: [type] }, (_scope, _keys, { values }) => values);
       },
     });
     const compute = (scope, [x], bounds) =>
       vectorOf(scope, type, Array.from(bounds.subarray(1), (end, at) => valuesOf(x).slice(bounds[at], end).reduce((a, b) => a + b)));
     export const groupTotal = defineOperator({
       name: "GroupTotal",
       options: z.strictObject({}),
       plan: ({ graph, columns: [key, x] }) => ({
         columns: [graph.barrier("groups", { groupBy: [key] }).aggregate(x, [x], { type, compute })],
       }),
     });`,
  );
  tune(SPILL_EVERYTHING);
  const rows = "SELECT i % 2 AS k, i::DOUBLE AS x FROM range(1000) t(i)";
  const run = (op) =>
    runSpec({ branches: [{ columns: ["k", "x"], ops: [{ op }] }] }, rows, rows, { plugins: [module] });
  expect((await run("GroupTotal")).output).toEqual({ x: [249500, 250000] });
  const { workflow } = await run("KeyTotal");
  await workflow.update(await Dataset.open(await table(rows)));
  expect(await workflow.transform(await Dataset.open(await table(rows))).head(2)).toEqual([
    { k: 499000 },
    { k: 500000 },
  ]);
  await workflow.dispose();
});
