import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { clicksSpec, clusterForTest, shutGate, startRun, WITH_GATE, writeClicks } from "../cluster/support.js";
import { readRows } from "../support/duckdb.js";
import { SWIFTSHADER } from "../support/gpu.js";
import { runWorkflow } from "../support/jobs.js";
import { hasRedis } from "../support/servers.js";

const MiB = 2 ** 20;

test.skipIf(!hasRedis || SWIFTSHADER.missing)(
  "two GPU workers finish a job within their caps, though one is killed",
  async () => {
    const cluster = await clusterForTest();
    const flags = [...WITH_GATE, "--gpu", "0", "--allow-software-gpu", "--device-memory", "16MiB"];
    const onGpus = await cluster.addWorkers(["a", "b"], flags, { env: SWIFTSHADER.env });
    await cluster.addWorker("no-gpu", WITH_GATE);
    const input = await writeClicks(cluster.at("clicks.parquet"));
    const gate = shutGate(cluster.at("gate"));
    const run = startRun(cluster, input, clicksSpec({ transform: gate }), { flags: ["--device", "gpu"] });
    await (await gate.holder(onGpus)).kill();
    gate.open();

    const { tasks, workers } = await run.report();
    expect(await readRows(cluster.at("out"))).toEqual((await runWorkflow(clicksSpec(), input)).rows);
    expect(tasks.retried).toBeGreaterThanOrEqual(1);
    expect(workers.map(({ id }) => id).sort()).toEqual(["a", "b"]);
    for (const { device } of workers) {
      expect(device).toMatchObject({ kind: "gpu", name: expect.stringContaining("SwiftShader"), capBytes: 16 * MiB });
      expect(device.peakBytes).toBeGreaterThan(0);
      expect(device.peakBytes).toBeLessThanOrEqual(16 * MiB);
    }
  },
);

test.skipIf(!hasRedis || SWIFTSHADER.missing)("a report counts the dispatches of its own job alone", async () => {
  const cluster = await clusterForTest();
  await cluster.addWorker("a", ["--gpu", "0", "--allow-software-gpu"], { env: SWIFTSHADER.env });
  const input = await writeClicks(cluster.at("clicks.parquet"));
  const dataset = await Dataset.open(input);
  const reports = [];
  for (const out of ["first", "second"]) {
    const workflow = new Workflow(clicksSpec(), cluster.options);
    reports.push(await workflow.fit(dataset), await workflow.transform(dataset).toParquet(cluster.at(out)));
    await workflow.dispose();
  }
  const [fit, transform, ...again] = reports.map(({ device }) => device.dispatches);
  expect(Math.min(fit, transform)).toBeGreaterThan(0);
  expect(again).toEqual([fit, transform]);
  const both = await startRun(cluster, input, clicksSpec(), { env: { MILLRACE_TUNING: "{}" } }).report();
  expect(both.device.dispatches).toBe(fit + transform);
});
