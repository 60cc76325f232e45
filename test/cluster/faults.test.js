import { existsSync, readdirSync, statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { until } from "../support/cluster.js";
import { readRows, writeQuery } from "../support/duckdb.js";
import { runWorkflow } from "../support/jobs.js";
import { hasRedis } from "../support/servers.js";
import { clicksSpec, clusterForTest, filesUnder, shutGate, startRun, WITH_GATE, writeClicks } from "./support.js";

let local;

/** A job on workers, held at a gate in one stage. */
async function heldJob(stage, names, flags) {
  const cluster = await clusterForTest();
  const workers = await cluster.addWorkers(names, WITH_GATE);
  const input = await writeClicks(cluster.at("clicks.parquet"));
  const gate = shutGate(cluster.at("gate"));
  const start = () => startRun(cluster, input, clicksSpec({ [stage]: gate }), { flags });
  const run = start();
  local ??= (await runWorkflow(clicksSpec(), input)).rows;
  async function expectRightResult(last = run) {
    const report = await last.report();
    expect(await readRows(cluster.at("out"))).toEqual(local);
    // A killed coordinator's sign of life is left to expire.
    for (const key of await cluster.leftovers())
      expect(last !== run && (await cluster.ask("TTL", key)) > 0, key).toBe(true);
    expect(filesUnder(cluster.scratch)).toEqual([]);
    return report;
  }
  return { cluster, workers, gate, run, start, expectRightResult, holder: await gate.holder(workers) };
}

describe.skipIf(!hasRedis)("a job on a cluster", () => {
  test.each(["no worker", "one worker"])("that starts with %s is cut for more to arrive", async (present) => {
    const cluster = await clusterForTest();
    if (present === "one worker") await cluster.addWorker("first", WITH_GATE);
    const input = await writeQuery(cluster.at("in.parquet"), "SELECT (i % 7)::INT AS key FROM range(1100000) t(i)");
    const spec = { before: [{ op: "Sort", by: "key" }], branches: [{ columns: ["key"] }] };
    const run = startRun(cluster, input, spec, {
      env: { MILLRACE_TUNING: "{}" },
      flags: ["--wait-for-workers", "100"],
    });
    if (present === "no worker") {
      await until(() => cluster.ask("LLEN", "millrace:0.1.0-auto:wait"));
      await cluster.addWorker("first", WITH_GATE);
    }
    const { stages } = await run.report();
    expect(stages.find(({ name }) => /sort$/.test(name)).tasks).toBeGreaterThanOrEqual(8);
  });

  test("outlives its only worker, when another joins", async () => {
    const { cluster, gate, holder, expectRightResult } = await heldJob("fit", ["first"]);
    await holder.kill();
    gate.open();
    await cluster.addWorker("second", WITH_GATE);
    const { tasks, workers } = await expectRightResult();
    expect(tasks.retried).toBeGreaterThanOrEqual(1);
    expect(workers).toMatchObject([{ id: "second", tasks: tasks.total }]);
  });

  test("outlives a frozen worker, whose second run of the task changes nothing", async () => {
    const { cluster, gate, holder, expectRightResult } = await heldJob("transform", ["a", "b"]);
    holder.child.kill("SIGSTOP");
    gate.open();
    expect((await expectRightResult()).tasks.retried).toBeGreaterThanOrEqual(1);
    const output = () => filesUnder(cluster.at("out")).map((name) => [name, statSync(cluster.at("out", name)).mtimeMs]);
    const [before, siblings] = [output(), readdirSync(cluster.at())];
    holder.child.kill("SIGCONT");
    await until(() => holder.logs().some(({ msg }) => /^task (stopped|failed)/.test(msg)));
    expect(output()).toEqual(before);
    expect(readdirSync(cluster.at())).toEqual(siblings);
    expect(filesUnder(cluster.scratch)).toEqual([]);
  });

  test("takes the first result of a task that is delivered again", async () => {
    const { cluster, gate, holder, expectRightResult } = await heldJob("fit", ["a"]);
    const queue = "millrace:0.1.0-auto";
    const [active] = await cluster.ask("LRANGE", `${queue}:active`, 0, -1);
    const ticket = await cluster.ask("HGET", `${queue}:${active}`, "data");
    await cluster.ask("HSET", `${queue}:again`, "name", "scan", "data", ticket, "opts", '{"removeOnComplete":true}');
    await cluster.ask("RPUSH", `${queue}:wait`, "again");
    gate.open();
    await expectRightResult();
    expect(holder.logs("task done").filter(({ task }) => task === JSON.parse(ticket).task.id)).toHaveLength(2);
  });

  test("outlives Redis restarting empty", async () => {
    const { cluster, gate, holder, expectRightResult } = await heldJob("fit", ["a"]);
    await cluster.redis.restart();
    await until(() => holder.logs("Redis is back").length > 0);
    gate.open();
    await expectRightResult();
  });

  test("is resumed by a rerun after its coordinator is killed", async () => {
    const { gate, run, start, expectRightResult } = await heldJob("transform", ["a"]);
    run.child.kill("SIGKILL");
    await run.finished;
    const rerun = start();
    gate.open();
    const { tasks } = await expectRightResult(rerun);
    expect(tasks.reused).toBeGreaterThanOrEqual(4);
  });

  test("fails when Redis stays away, and is resumed once it is back", async () => {
    const { cluster, gate, run, start, expectRightResult } = await heldJob(
      "transform",
      ["a"],
      ["--wait-for-workers", "3"],
    );
    await cluster.redis.stop();
    const { status, stderr } = await run.finished;
    expect([status, stderr]).toEqual([
      1,
      expect.stringContaining(`Redis at ${cluster.redis.url} has been away for 3 s`),
    ]);
    await cluster.redis.start();
    gate.open();
    expect((await expectRightResult(start())).tasks.reused).toBeGreaterThanOrEqual(4);
  });

  test("leaves nothing behind when it is cancelled", async () => {
    const { cluster, run, holder } = await heldJob("fit", ["a"]);
    run.child.kill("SIGINT");
    expect((await run.finished).status).toBe(130);
    expect(holder.logs("task stopped")).toHaveLength(1);
    expect(await cluster.leftovers()).toEqual([]);
    expect(filesUnder(cluster.scratch)).toEqual([]);
    expect(existsSync(cluster.at("out"))).toBe(false);
  });

  test("loses no work to a worker that drains", async () => {
    const { cluster, gate, holder, expectRightResult } = await heldJob("fit", ["leaving"]);
    const ended = holder.kill("SIGTERM");
    await cluster.addWorker("staying", WITH_GATE);
    expect(holder.logs("draining")).toMatchObject([{ running: 1 }]);
    gate.open();
    expect((await ended).status).toBe(0);
    const { tasks, workers } = await expectRightResult();
    expect(workers.find(({ id }) => id === "leaving").tasks).toBe(1);
    expect(tasks.retried).toBe(0);
  });
});
