import { createServer } from "node:tls";
import { openLink } from "@millrace/cluster";
import { describe, expect, onTestFinished, test } from "vitest";
import { makeCertificate } from "../support/certificates.js";
import { cli } from "../support/cli.js";
import { until } from "../support/cluster.js";
import { readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";
import { forward, startRedisCluster, startReplicatedRedis } from "../support/managed-redis.js";
import { hasRedis, startRedis } from "../support/servers.js";
import { clicksSpec, clusterForTest, shutGate, startRun, WITH_GATE, writeClicks } from "./support.js";

const RIGHTS = ["~millrace:*", "~{millrace}:*", "&millrace:*", "+@all", "-@dangerous"];

let local;

/** Runs a job on one worker, and calls `meanwhile` when it is in the middle of a task. */
async function expectJobToWork(cluster, meanwhile = () => {}) {
  const worker = await cluster.addWorker("w1", WITH_GATE);
  const input = await writeClicks(cluster.at("clicks.parquet"));
  const gate = shutGate(cluster.at("gate"));
  const run = startRun(cluster, input, clicksSpec({ fit: gate }), { flags: ["--wait-for-workers", "100"] });
  local ??= (await runWorkflow(clicksSpec(), input)).rows;
  await gate.holder([worker]);
  await meanwhile(worker);
  gate.open();
  await run.report();
  expect(await readRows(cluster.at("out"))).toEqual(local);
}

async function diagnose(url, env) {
  const { stdout, stderr } = await cli(["doctor", "--device", "cpu", "--redis", url, "--json"], { env });
  expect(stdout + stderr).not.toContain("hunter2");
  return JSON.parse(stdout).find(({ subject }) => subject === "Redis");
}

async function redisForTest() {
  const redis = await startRedis();
  onTestFinished(() => redis.close());
  return redis;
}

async function userOf(redis, ...rights) {
  await redis.ask("ACL", "SETUSER", "app", "reset", "on", ">hunter2", ...rights);
  return redis.url.replace("//", "//app:hunter2@");
}

describe.skipIf(!hasRedis)("a managed Redis", () => {
  test.each(["goes silent", "becomes a replica"])("is left for its replica if it %s", async (how) => {
    const cluster = await clusterForTest({ redis: await startReplicatedRedis() });
    await expectJobToWork(cluster, async (worker) => {
      await cluster.redis.failOver(how);
      await until(() => worker.logs("Redis is back").length > 0);
    });
  });

  test("is waited for by a process that starts during its failover", async () => {
    const redis = await redisForTest();
    await redis.ask("REPLICAOF", "127.0.0.1", "1");
    const opening = openLink(redis.url);
    await until(async () => (await redis.ask("INFO", "errorstats")).includes("READONLY"));
    await redis.ask("REPLICAOF", "NO", "ONE");
    const link = await opening;
    onTestFinished(() => link[Symbol.dispose]());
    expect(await link.redis.set("millrace:written", "")).toBe("OK");
  });

  test("that has changed its password says so to a running worker and job", async () => {
    const redis = await startRedis();
    const url = await userOf(redis, ...RIGHTS);
    const cluster = await clusterForTest({ redis: { url, close: () => redis.close() } });
    const worker = await cluster.addWorker("w1", [...WITH_GATE, "--port", "0", "--lock-duration", "60"]);
    const gate = shutGate(cluster.at("gate"));
    const input = await writeClicks(cluster.at("clicks.parquet"));
    const run = startRun(cluster, input, clicksSpec({ fit: gate }), { flags: ["--wait-for-workers", "3"] });
    await gate.holder([worker]);
    await redis.ask("ACL", "SETUSER", "app", "resetpass", ">another");
    await redis.ask("CLIENT", "KILL", "USER", "app");
    const { stderr } = await run.finished;
    expect(stderr).toMatch(/WRONGPASS.*Check the user and password/s);
    await until(() => worker.logs("Redis refuses to connect").length > 0);
    expect((await (await fetch(`${worker.url}/healthz`)).json()).status).toContain("WRONGPASS");
    expect(stderr + worker.output.stdout + worker.output.stderr).not.toContain("hunter2");
  });

  test("works in cluster mode, from any node and through a failover", async () => {
    const cluster = await clusterForTest({ redis: await startRedisCluster() });
    expect(await diagnose(cluster.redis.url)).toMatchObject({
      status: "warning",
      detail: expect.stringContaining("workers: 0"),
    });
    await expectJobToWork(cluster, async () => {
      expect(await cluster.ask("LLEN", "{millrace}:0.1.0-auto:active")).toBe(1);
      await cluster.redis.failOver();
    });
  });

  test("works with the documented rights, which doctor accepts", async () => {
    const redis = await startRedis();
    const cluster = await clusterForTest({
      redis: { ...redis, url: await userOf(redis, ...RIGHTS), close: () => redis.close() },
    });
    await expectJobToWork(cluster);
    expect((await diagnose(cluster.redis.url)).status).toBe("ok");
    expect(await cluster.ask("KEYS", "*doctor*")).toEqual([]);
  });

  test("has doctor name each right that is missing, and a replica", async () => {
    const redis = await redisForTest();
    for (const lack of ["resetchannels", "-publish", "-lpush", "-sadd", "-smembers", "-mget"]) {
      const { status, detail } = await diagnose(await userOf(redis, ...RIGHTS, lack));
      expect([status, detail], lack).toEqual(["failed", expect.stringContaining(`these rights: ${RIGHTS.join(" ")}`)]);
    }
    await redis.ask("REPLICAOF", "127.0.0.1", "1");
    expect((await diagnose(redis.url)).detail).toMatch(/READONLY.* Point --redis at the primary/);
  });

  test("has a worker that may not take tickets say so, to its health check and to jobs", async () => {
    const cluster = await clusterForTest();
    const url = await userOf(cluster.redis, ...RIGHTS);
    const worker = await cluster.addWorker("w1", ["--port", "0", "--redis", url]);
    const health = async (path) => (await fetch(`${worker.url}/${path}`)).status;
    await cluster.ask("ACL", "SETUSER", "app", "-@scripting");
    await until(async () => (await cluster.ask("GET", "millrace:worker:w1"))?.includes("NOPERM"));
    expect([await health("healthz"), await health("livez")]).toEqual([503, 200]);
    expect(worker.logs("Redis is away").at(-1).reason).toContain("NOPERM");
    const input = await writeClicks(cluster.at("clicks.parquet"));
    const run = startRun(cluster, input, clicksSpec(), { flags: ["--wait-for-workers", "1"] });
    expect((await run.finished).stderr).toMatch(/"w1" cannot take tasks: NOPERM/);
    await cluster.ask("ACL", "SETUSER", "app", "+@scripting");
    await until(async () => (await health("healthz")) === 200);
  });

  test("is told its name over TLS, and its certificate is checked", async () => {
    const redis = await redisForTest();
    const { path, ...identity } = makeCertificate(workspace());
    const names = new Set();
    const server = createServer(identity).on("secureConnection", ({ servername }) => names.add(servername));
    const { port, close } = await forward(server, "secureConnection", () => redis.port);
    onTestFinished(close);
    const trusting = { NODE_EXTRA_CA_CERTS: path };
    expect((await diagnose(`rediss://localhost:${port}`, trusting)).detail).toContain("workers: 0");
    expect(names).toEqual(new Set(["localhost"]));
    expect((await diagnose(`rediss://:hunter2@localhost:${port}`)).detail).toMatch(/self.signed.*NODE_EXTRA_CA_CERTS/);
    expect((await diagnose(`rediss://127.0.0.1:${port}`, trusting)).detail).toMatch(/a name that its certificate has/);
    expect((await diagnose(`redis://localhost:${port}`)).detail).toMatch(/rediss:\/\/ if the server wants TLS/);
  });
});
