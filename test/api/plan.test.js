import { writeFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";

const EVENTS = "SELECT i % 50 AS k, i % 3 AS day, (i * 7919 % 1000) / 8 AS x FROM range(4000) t(i)";
const branch = (columns, ...ops) => ({ columns, ops });
const SCALED = { branches: [branch(["k"], { op: "Categorify" }), branch(["x"], { op: "Normalize" }), branch(["day"])] };

const JOBS = {
  "ids and scaling": [SCALED],
  "two passes": [{ branches: [branch(["x"], { op: "Normalize" }, { op: "FillMedian" })] }],
  "a derived statistic": [{ branches: [branch(["x"], { op: "FillMedian" }, { op: "Normalize" }, { op: "FillMean" })] }],
  "a sort": [{ branches: [branch(["k", "x"], { op: "Sort", by: ["x"] })] }],
  "ids of groups": [
    { branches: [branch(["k", "x"], { op: "Groupby", groupbyCols: ["k"], aggs: ["max"] }, { op: "Categorify" })] },
  ],
  "a shuffle": [SCALED, { shuffle: 7, files: 2 }],
  partitions: [SCALED, { partitionBy: "day" }],
  "a split": [SCALED, { split: { train: 0.8, valid: 0.2 } }],
};

describe.each(Object.entries(JOBS))("the plan of %s", (_, [spec, layout = {}]) => {
  test("is plain data, and has the stages and tasks that then run", async () => {
    tune({ taskRows: 1000 });
    const at = workspace();
    const dataset = await Dataset.open(await writeQuery(at("events.parquet"), EVENTS));
    const workflow = Workflow.fromSpec(spec, { threads: 2 });
    const { stages } = await workflow.explainWrite(dataset, layout);
    const fitted = await workflow.fit(dataset);
    const written = await workflow.transform(dataset).toParquet(at("out"), layout);
    await workflow.dispose();

    expect(JSON.parse(JSON.stringify(stages))).toEqual(stages);
    const ran = [...fitted.stages, ...written.stages];
    for (const [position, { name, tasks, from }] of stages.entries()) {
      const count = ran[0]?.name === name ? ran.shift().tasks : 0;
      if (tasks) expect([name, count]).toEqual([name, tasks.length]);
      expect(stages.slice(0, position).map((stage) => stage.name)).toEqual(expect.arrayContaining(from));
    }
    expect(ran).toEqual([]);
  });
});

test("a report's stages add up to its totals, and --verbose prints them", async () => {
  const at = workspace();
  const spec = at("spec.json");
  writeFileSync(spec, JSON.stringify(SCALED));
  const input = await writeQuery(at("events.parquet"), EVENTS);
  const flags = ["--workflow", spec, "--shuffle", "1"];
  const { stdout, stderr } = await cli(["run", input, ...flags, "--out", at("out"), "--json", "--verbose"]);
  const { stages, tasks, bytesRead, spilledBytes } = JSON.parse(stdout);
  const total = (key) => stages.reduce((sum, stage) => sum + stage[key], 0);

  expect(stages.map(({ name }) => name)).toEqual(["fit: scan", "shuffle", "write"]);
  expect([total("tasks"), total("bytesRead"), total("spilledBytes")]).toEqual([tasks.total, bytesRead, spilledBytes]);
  const printed = (await cli(["plan", input, ...flags])).stdout;
  for (const { name, taskSeconds, longestTaskSeconds } of stages) {
    expect(longestTaskSeconds).toBeLessThanOrEqual(taskSeconds);
    expect(stderr).toContain(`\n${name} `);
    expect(printed).toContain(`. ${name}: `);
  }
});

test("a layout that cannot be written is refused by its plan", async () => {
  const dataset = await Dataset.open(await writeQuery(workspace()("events.parquet"), EVENTS));
  await expect(Workflow.fromSpec(SCALED).explainWrite(dataset, { partitionBy: "dya" })).rejects.toThrow(/"dya".*"day"/);
});
