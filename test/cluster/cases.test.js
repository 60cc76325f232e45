import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { Dataset } from "millrace";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { expectCaseOutput, loadCase } from "../support/cases.js";
import { startCluster } from "../support/cluster.js";
import { readRows } from "../support/duckdb.js";
import { fixture, workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { hasRedis } from "../support/servers.js";
import { windowSpec, writeHistory } from "../time/support.js";
import { filesUnder } from "./support.js";

const SAMPLE = [
  "pipeline-criteo",
  "pipeline-movielens",
  "pipeline-session",
  "groupby-lists",
  "join-external-left",
  "join-groupby",
  "target-encoding",
  "fill-median",
  "categorify-vocabs",
  "difference-lag",
];

describe.skipIf(!hasRedis)("on two workers", () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startCluster({ allow: [tmpdir(), fixture()] });
    await cluster.addWorkers(["a", "b"]);
  });
  afterAll(() => cluster?.close());

  const run = ({ spec, fit, apply }) => runWorkflow(spec, fit, apply, cluster.options);

  test.each(SAMPLE)("%s gives NVTabular's output", async (name) => {
    const details = loadCase(name);
    await expectCaseOutput(details, (await run(details)).rows);
  });

  test("windows and a point-in-time join give what one process does", async () => {
    const at = workspace();
    const fit = await writeHistory(at("events.parquet"), 1, 300);
    const spec = windowSpec([{ partitionCols: "k", orderBy: "ts", range: "1d", aggs: { x: ["mean", "list"] } }]);
    spec.branches[0].ops = [{ op: "JoinExternal", table: fit, on: "k", asOf: "t", columnsExt: ["k", "n"] }];
    const { rows } = await runWorkflow(spec, fit);
    tune(SPILL_EVERYTHING);
    expect((await run({ spec, fit })).rows).toEqual(rows);
  });

  test("spilled counts are merged on both, and nothing is left behind", async () => {
    tune(SPILL_EVERYTHING);
    const details = loadCase("pipeline-criteo");
    const { rows, fitReport } = await run(details);
    await expectCaseOutput(details, rows);
    expect(fitReport.spilledBytes).toBeGreaterThan(0);
    expect(fitReport.workers.map(({ id, device }) => `${id} ${device.kind}`).sort()).toEqual(["a cpu", "b cpu"]);
    expect(await cluster.leftovers()).toEqual([]);
    expect(filesUnder(cluster.scratch)).toEqual([]);
  });

  test("CSV that is sorted and shuffled comes out as it does locally", async () => {
    tune(SPILL_EVERYTHING);
    const lines = Array.from({ length: 300 }, (_, row) => `u${(row * row) % 31},${(row * 37) % 300}`);
    writeFileSync(cluster.at("clicks.csv"), ["user,price", ...lines].join("\n"));
    const spec = {
      before: [{ op: "Sort", by: ["price"] }],
      branches: [{ columns: ["user"], ops: [{ op: "Categorify" }] }, { columns: ["price"] }],
    };
    async function write(name, options) {
      const { workflow, rows } = await runWorkflow(spec, cluster.at("clicks.csv"), undefined, options);
      await workflow
        .transform(await Dataset.open(cluster.at("clicks.csv")))
        .toParquet(cluster.at(name), { shuffle: 7 });
      return { rows, shuffled: await readRows(cluster.at(name)) };
    }
    const local = await write("local", { threads: 1 });
    expect(local.rows.map(({ price }) => Number(price))).toEqual([...lines.keys()]);
    expect(await write("remote", cluster.options)).toEqual(local);
  });

  test("several jobs share them", async () => {
    const all = [...SAMPLE.slice(0, 3), SAMPLE[0]].map(loadCase);
    const results = await Promise.all(all.map(run));
    for (const [at, details] of all.entries()) await expectCaseOutput(details, results[at].rows);
  });
});
