import { writeFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { Workflow as PortableWorkflow } from "millrace/runtime";
import { describe, expect, test } from "vitest";
import { clusterForTest } from "../cluster/support.js";
import { expectRefusal, run, table } from "../operators/support.js";
import { savedFiles } from "../serving/helpers.js";
import { cli } from "../support/cli.js";
import { parquet, readRows } from "../support/duckdb.js";
import { hasPublicData, publicData, repository, workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";
import { hasRedis } from "../support/servers.js";
import { expectClose, hasPython, reference, uniform } from "./support.js";

/** Three factors of falling strength, and noise, about a large mean. Every tenth column is constant. */
function planted(rows, width, firstScale = 1) {
  const factors = [3, 2, 1].map(
    (size, at) => `${size} * ${uniform("i", at, "'row'")} * (${uniform("j", at, "'place'")} - 0.5)`,
  );
  const value = `(${factors.join(" + ")} + 0.3 * ${uniform("i", "j")}) * CASE j WHEN 0 THEN ${firstScale} ELSE 1 END`;
  return table(`SELECT list_transform(range(${width}), lambda j: 1e6 + CASE WHEN j % 10 = 9 THEN 0 ELSE ${value} END) AS x
    FROM range(${rows}) t(i)`);
}

const specOf = (options) => ({ branches: [{ columns: ["x"], ops: [{ op: "PCA", outDtype: "float64", ...options }] }] });
const variancesOf = ({ outputSchema }) => outputSchema.at(-1).properties.explained_variance;
const passesOf = ({ stages }) => stages.filter(({ name }) => name.endsWith("scatter")).length;
const ratios = (found, wanted) => found.map((value, at) => value / wanted[at]);

describe.runIf(hasPython)("PCA gives an exact SVD's components", () => {
  const CASES = [
    ["of a narrow matrix, in one pass", [400, 31], { components: 5 }, [1, 1]],
    ["of a wide one, in a few", [120, 701], { components: 3, tolerance: 1e-9 }, [2, 7]],
    ["of a wide one with few rows", [7, 600], { components: 4, tolerance: 1e-9 }, [2, 3]],
    ["beside a column that dwarfs the others", [120, 600, 3e4], { components: 3, tolerance: 1e-9 }, [2, 7]],
    ["into the noise, through restarts", [300, 601], { components: 36, tolerance: 1e-9 }, [6, 30]],
  ];

  // One test, since Python takes longer to start than a case takes to run.
  test("of narrow and wide matrices", async () => {
    const files = await Promise.all(CASES.map(([, shape]) => planted(...shape)));
    const answers = await reference("pca", ...CASES.flatMap(([, , { components }], at) => [files[at], components]));
    for (const [at, [name, [height], options, [least, most]]] of CASES.entries()) {
      const { variances, scores } = answers[at];
      tune({ taskRows: Math.ceil(height / 2.5) });
      const { rows, workflow, fitReport } = await runWorkflow(specOf(options), files[at], files[at], { threads: 1 });
      expect(fitReport.warnings, name).toEqual([]);
      expect(passesOf(fitReport), name).toBeGreaterThanOrEqual(least);
      expect(passesOf(fitReport), name).toBeLessThanOrEqual(most);
      expectClose(
        ratios(variancesOf(workflow), variances),
        variances.map(() => 1),
        1e-6,
        name,
      );
      expectClose(
        rows.map(({ x }) => x),
        scores,
        1e-5,
        name,
      );
    }
  });

  test.runIf(hasPublicData)("of HapMap in 256 MiB, with the example's spec", async () => {
    const [bed, at] = [publicData("plink/hapmap3.bed"), workspace()];
    const flags = ["--workflow", "examples/hapmap/hapmap.yaml", "--memory", "256MiB", "--save", at("saved"), "--json"];
    const { stdout, stderr } = await cli(["run", bed, ...flags, "--out", at("out")], { cwd: repository });
    expect(stderr).not.toMatch(/warning|millrace:/);
    expect(JSON.parse(stdout).peakMemoryBytes).toBeLessThan(256 * 2 ** 20);
    const { variances } = await reference("bed", bed, 5);
    expectClose(ratios(variancesOf(await Workflow.load(at("saved"))), variances), [1, 1, 1, 1, 1], 1e-4);
    expect((await cli(["inspect", at("saved")])).stdout).toMatch(/list<float32, 5>.*% of the variance/);
  });
});

test("any split gives the same components but for rounding, and a live row has the bits of a batch", async () => {
  const [data, spec] = [await planted(50, 520), specOf({ components: 3, whiten: true })];
  const { rows, saved, workflow } = await runWorkflow(spec, data, data, { threads: 1 });
  const scores = rows.map(({ x }) => x);
  expectClose([scores.reduce((sum, [, , third]) => sum + third ** 2, 0) / 49], [1], 1e-6);
  const inputs = await readRows(data);
  for (const server of [workflow, await PortableWorkflow.load(savedFiles(saved))]) {
    await server.prepare();
    expect(inputs.map((row) => Array.from(server.transformRow(row).x))).toEqual(scores);
  }
  expect(() => workflow.transformRow({ x: [1, 2] })).toThrow(/"x" needs lists of one length.*2 and of 520/);
  expect((await workflow.update(await Dataset.open(await planted(5, 520)))).warnings).toEqual([
    expect.stringMatching(/PCA of "x": left as it was/),
  ]);
  tune({ taskRows: 11 });
  expectClose(
    (await runWorkflow(spec, data, data, { threads: 2 })).rows.map(({ x }) => x),
    scores,
    1e-8,
  );
});

test.runIf(hasRedis)("workers give what threads do, for a wide PCA and the operators that lead to it", async () => {
  const cluster = await clusterForTest();
  await cluster.addWorkers(["a", "b"]);
  tune({ taskRows: 40 });
  const data = await table(
    `SELECT x, nullif(i % 4, 3)::VARCHAR AS kind, nullif(i * i % 17, 1) AS n, [i % 5, NULL, i % 3] AS items, [i, i % 7] AS pair
     FROM (SELECT x, row_number() OVER () AS i FROM ${parquet(await planted(50, 520))})`,
  );
  const ofNumbers = [{ op: "FillMode" }, { op: "Clip", quantiles: [0.1, 0.9] }];
  const spec = {
    before: [
      { op: "Explode", columns: ["pair"] },
      { op: "Distinct", columns: ["pair", "kind"] },
    ],
    branches: [
      { columns: ["x"] },
      { columns: ["kind"], ops: [{ op: "OneHot" }] },
      { columns: ["kind"], ops: [{ op: "LabelEncode" }, { op: "FillMissing" }, { op: "Rename", name: "label" }] },
      { columns: ["n"], ops: ofNumbers },
      { columns: ["pair"], ops: [{ op: "NormalizeRobust" }] },
      { columns: ["pair"], ops: [{ op: "QuantileTransform" }, { op: "Rename", name: "share" }] },
      {
        columns: ["items"],
        ops: [
          { op: "FillMissing", elements: true },
          { op: "ListSlice", start: -4, pad: true, padSide: "left" },
        ],
      },
    ],
    after: [
      { op: "Stack", outDtype: "float64" },
      { op: "PCA", components: 2, outDtype: "float64" },
    ],
  };
  const scoresOn = async (options) => (await runWorkflow(spec, data, data, options)).rows.map((row) => row.features);
  expectClose(await scoresOn(cluster.options), await scoresOn({ threads: 1 }), 1e-8);
});

test("sums that do not fit are refused, with a limit that works and holds", async () => {
  const at = workspace();
  const data = await table(
    "SELECT list_transform(range(800000), lambda j: (i * j % 7)::FLOAT) AS x FROM range(3) t(i)",
  );
  writeFileSync(at("spec.json"), JSON.stringify(specOf({ components: 2 })));
  const runIn = (memory) =>
    cli(["run", data, "--workflow", at("spec.json"), "--out", at("out"), "--memory", `${memory}MiB`, "--json"]);
  const [, limit] = /2 components of "x".*--memory (\d+)MiB/.exec((await runIn(256)).stderr);
  expect(JSON.parse((await runIn(limit)).stdout).peakMemoryBytes).toBeLessThan(limit * 2 ** 20);
});

test("it warns when it stops short, and of components that the data lacks", async () => {
  const short = await runWorkflow(specOf({ components: 8, maxPasses: 2 }), await planted(100, 600));
  expect(short.fitReport.warnings).toEqual([
    expect.stringMatching(/"x" did not converge in 2 passes.*Raise maxPasses/),
  ]);
  for (const [width, step, rank] of [
    [4, "i", 1],
    [600, "i", 1],
    [600, "0", 0],
  ]) {
    const line = `SELECT list_transform(range(${width}), lambda j: j * ${step}) AS x FROM range(5) t(i)`;
    const { output, fitReport } = await run({ op: "PCA", components: 2, whiten: true }, line);
    expect(fitReport.warnings).toEqual([expect.stringContaining(`only ${rank} directions`)]);
    expectClose(
      output.x,
      [-2, -1, 0, 1, 2].map((at) => [(rank * at) / Math.sqrt(2.5), 0]),
      1e-5,
    );
  }
});

test.each([
  ["[[1, 2], [3, NULL]]", 1, "data", /"x" has missing values. Put FillMean/],
  ["[[1, 2], NULL]", 1, "data", /"x" has a missing list.*Dropna/],
  ["[[1, 2], [3, 4, 5]]", 1, "data", /"x" needs lists of one length.*2 and of 3.*ListSlice/],
  ["[[1, 2], [3, 'inf'::DOUBLE]]", 1, "data", /"x" has a value that is infinite.*Clip/],
  ["[[1, 2], [3, 4], [5, 7]]", 3, "usage", /"x" has lists of 2, too few for 3 components. Set components to 2/],
  ["[[1, 2, 3], [3, 4, 6]]", 3, "usage", /"x" has 2 rows, too few for 3 components. Set components to 2/],
  ["[1, 2]", 1, "usage", /"x" is int32.*Stack/],
])("%s is refused", (x, components, code, message) =>
  expectRefusal(() => run({ op: "PCA", components }, { x }), code, message),
);
