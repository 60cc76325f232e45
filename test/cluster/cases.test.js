import { tmpdir } from "node:os";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { expectCaseOutput, loadCase } from "../support/cases.js";
import { startCluster } from "../support/cluster.js";
import { fixture } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { hasRedis } from "../support/servers.js";
import { filesUnder } from "./support.js";

const SAMPLE = ["pipeline-criteo"];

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

  test("several jobs share them", async () => {
    const all = [...SAMPLE.slice(0, 3), SAMPLE[0]].map(loadCase);
    const results = await Promise.all(all.map(run));
    for (const [at, details] of all.entries()) await expectCaseOutput(details, results[at].rows);
  });
});
