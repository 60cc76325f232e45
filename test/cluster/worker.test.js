import { Redis } from "ioredis";
import { Dataset, Workflow } from "millrace";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startCluster, until } from "../support/cluster.js";
import { readRows, writeQuery } from "../support/duckdb.js";
import { tune } from "../support/jobs.js";
import { hasRedis } from "../support/servers.js";
import { clicksSpec, GATE_PLUGIN, WITH_GATE, writeClicks } from "./support.js";

describe.skipIf(!hasRedis)("a worker", () => {
  let cluster;
  let worker;
  let input;
  beforeAll(async () => {
    cluster = await startCluster({ password: "hunter2" });
    input = await writeClicks(cluster.at("clicks.parquet"));
    worker = await cluster.addWorker("w1", ["--port", "0", "--memory", "1GiB", "--threads", "2", ...WITH_GATE]);
  });
  afterAll(() => cluster?.close());

  test("gets neither values nor code through Redis, and logs no password", async () => {
    const client = new Redis(cluster.redis.url);
    const monitor = await client.monitor();
    onTestFinished(() => {
      for (const connection of [client, monitor]) connection.disconnect();
    });
    let traffic = "";
    monitor.on("monitor", (_time, words) => (traffic += `${words.join(" ")}\n`));
    const secrets = await writeQuery(
      cluster.at("secrets.parquet"),
      "SELECT 'swordfish' AS user, 86753.09::DOUBLE AS price, 1 AS row",
    );
    const workflow = Workflow.fromSpec(clicksSpec(), cluster.options);
    const report = await workflow.fit(await Dataset.open(secrets));
    await client.echo("the end");
    await until(() => traffic.includes("the end"));
    expect(traffic).toContain('"kind":"scan"');
    expect(traffic).not.toMatch(/swordfish|86753|Categorify|secrets\.parquet|hunter2/);
    expect(JSON.stringify([report, worker.output])).not.toContain("hunter2");
  });

  test("keeps a vocabulary from one task to the next", async () => {
    tune({ taskRows: 200, byColumns: false });
    const workflow = Workflow.fromSpec(clicksSpec(), { ...cluster.options, threads: 1 });
    const dataset = await Dataset.open(input);
    await workflow.fit(dataset);
    const first = await workflow.transform(dataset).toParquet(cluster.at("first"));
    const second = await workflow.transform(dataset).toParquet(cluster.at("second"));
    expect(second.bytesRead).toBeLessThan(first.bytesRead);
    expect(await readRows(cluster.at("second"))).toEqual(await readRows(cluster.at("first")));
  });

  test("keeps to the lower of its own memory limit and the job's", async () => {
    async function fit(mebibytes, memory) {
      const spec = clicksSpec({ fit: { op: { op: "Hog", mebibytes } } });
      const workflow = Workflow.fromSpec(spec, { ...cluster.options, memory, plugins: [GATE_PLUGIN] });
      return workflow.fit(await Dataset.open(input));
    }
    const refusal = { code: "memory", message: expect.stringMatching(/on worker w1: .*--memory/s) };
    await expect(fit(200, "256MiB")).rejects.toMatchObject(refusal);
    await expect(fit(900, "64GiB")).rejects.toMatchObject(refusal);
    expect((await fit(200, "64GiB")).rows).toBe(600);
  });

  test("serves its metrics, and its health as Redis goes and comes", async () => {
    const workflow = Workflow.fromSpec(clicksSpec(), cluster.options);
    await workflow.fit(await Dataset.open(input));
    const metrics = await (await fetch(`${worker.url}/metrics`)).text();
    expect(metrics).toContain(
      `millrace_task_duration_seconds_count{kind="scan",outcome="done"} ${worker.logs("task done").filter(({ kind }) => kind === "scan").length}`,
    );
    expect(metrics).toContain(`millrace_memory_limit_bytes ${2 ** 30}`);
    const health = async () => (await fetch(`${worker.url}/healthz`)).status;
    expect(await health()).toBe(200);
    await cluster.redis.stop();
    await until(async () => (await health()) === 503);
    await cluster.redis.start();
    await until(async () => (await health()) === 200);
  });

  test("stops when asked, even with Redis away", async () => {
    await cluster.redis.stop();
    expect((await worker.kill("SIGTERM")).status).toBe(0);
  });
});
