import { ClusterExecutor } from "@millrace/cluster";
import { storage } from "@millrace/storage";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { hasRedis } from "../support/servers.js";
import { clusterForTest } from "./support.js";

async function openExecutor(cluster, inputBytes = 0) {
  const request = { redis: cluster.redis.url, device: "auto", limits: {}, inputBytes, waitSeconds: 600 };
  const executor = await ClusterExecutor.open(storage, request);
  onTestFinished(() => executor.close());
  return executor;
}

describe.skipIf(!hasRedis)("a cluster's executor", () => {
  test("cuts a large job for more threads than are present", async () => {
    const cluster = await clusterForTest();
    await cluster.addWorkers(["w1", "w2"], ["--lock-duration", "60"]);
    const threadsFor = async (gibibytes) => (await openExecutor(cluster, gibibytes * 2 ** 30)).parallelism;
    expect(await Promise.all([0, 3, 7, 1000].map(threadsFor))).toEqual([4, 4, 8, 32]);
  });

  test("does not count its own pause as time without workers", async () => {
    const cluster = await clusterForTest();
    const worker = await cluster.addWorker("w1");
    await openExecutor(cluster);
    await worker.kill("SIGTERM");
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 3_600_000 });
    onTestFinished(() => vi.useRealTimers());
    await cluster.ask("CONFIG", "RESETSTAT");
    // One that has given up asks for the workers no more.
    await expect
      .poll(() => cluster.ask("INFO", "commandstats"), { timeout: 60_000 })
      .toMatch(/cmdstat_smembers:calls=(?!1,)/);
  });
});
