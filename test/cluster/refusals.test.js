import { existsSync, mkdirSync, renameSync, symlinkSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { startCluster, until } from "../support/cluster.js";
import { workspace } from "../support/files.js";
import { freePort, hasRedis } from "../support/servers.js";
import { clicksSpec, clusterForTest, filesUnder, GATE_PLUGIN, writeClicks } from "./support.js";

const fit = async (input, options, { spec = clicksSpec(), ...job } = {}) =>
  Workflow.fromSpec(spec, options).fit(await Dataset.open(input), job);

describe("before any task", () => {
  test.each([
    [{ cluster: { redis: "redis://127.0.0.1:1" } }, /needs a scratch folder/],
    [{ scratch: "/a", cluster: { redis: "redis://127.0.0.1:1", scratch: "/b" } }, /differ/],
    [{ cluster: { reddis: "redis://127.0.0.1:1", scratch: "/b" } }, /redis/],
  ])("%j is refused", (options, message) => {
    expect(() => Workflow.fromSpec(clicksSpec(), options)).toThrow(message);
  });

  test("a Redis that is not there fails the job, which does not run here instead", async () => {
    const at = workspace();
    const address = `127.0.0.1:${await freePort()}`;
    const cluster = { redis: `redis://me:hunter2@${address}`, scratch: at("scratch") };
    const error = await fit(await writeClicks(at("in.parquet")), { cluster }).catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: "cluster",
      message: expect.stringContaining(`Redis at redis://${address}: connect ECONNREFUSED`),
    });
    expect(error.stack).not.toContain("hunter2");
    expect(existsSync(at("scratch"))).toBe(false);
  });

  test.each(["redis://127.0.0.1:1#hunter2@127.0.0.1:1", "redis://:100%@127.0.0.1:1"])(
    "a password that would be misread is refused: %s",
    async (redis) => {
      const at = workspace();
      const job = fit(await writeClicks(at("in.parquet")), { cluster: { redis, scratch: at("scratch") } });
      await expect(job).rejects.toThrow(/^In the Redis URL's password, write # as %23/);
    },
  );

  test("a worker needs --allow", async () => {
    expect(await cli(["worker", "--redis", "redis://127.0.0.1:1"])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("--allow is required"),
    });
  });
});

describe.skipIf(!hasRedis)("with no worker to serve it", () => {
  test("a job says why, shows its demand meanwhile, and can be cancelled", async () => {
    const cluster = await clusterForTest({ password: "hunter2" });
    const input = await writeClicks(cluster.at("in.parquet"));
    const within = (waitForWorkers, redis = cluster.redis.url) => ({
      cluster: { ...cluster.options.cluster, redis, waitForWorkers },
    });
    await expect(fit(input, within(0.1))).rejects.toThrow(
      /^No worker served redis:\/\/127.0.0.1:\d+ for 0.1 s. Start one/,
    );
    await expect(fit(input, within(9, cluster.redis.url.replace("hunter2", "wrong")))).rejects.toThrow(/WRONGPASS/);
    await expect(fit(input, within(9, `${cluster.redis.url}/99`))).rejects.toThrow(/DB index is out of range/);

    await cluster.ask("SADD", "millrace:workers", "old");
    await cluster.ask("SET", "millrace:worker:old", JSON.stringify({ id: "old", version: "0.0.1" }));
    await expect(fit(input, within(0.1))).rejects.toThrow(/"old" run Millrace 0.0.1, and this is \d/);

    const stop = new AbortController();
    const waiting = fit(input, within(60), { signal: stop.signal });
    await until(() => cluster.ask("LLEN", "millrace:0.1.0-auto:wait"));
    stop.abort();
    await expect(waiting).rejects.toMatchObject({ name: "AbortError" });
    expect(await cluster.leftovers()).toEqual([]);
  });
});

describe.skipIf(!hasRedis)("a worker", () => {
  let cluster;
  let input;
  beforeAll(async () => {
    cluster = await startCluster();
    for (const folder of ["data", "data-private"]) mkdirSync(cluster.at(folder));
    input = await writeClicks(cluster.at("data/in.parquet"));
    await writeClicks(cluster.at("data-private/in.parquet"));
    symlinkSync(cluster.at("data-private/in.parquet"), cluster.at("data/link.parquet"));
    await cluster.addWorker("w1", [], { allow: [cluster.at("data"), cluster.scratch] });
  });
  afterAll(() => cluster?.close());

  const withCluster = (changes) => ({ cluster: { ...cluster.options.cluster, ...changes } });

  test.each(["data-private/in.parquet", "data/link.parquet"])("does not read %s", async (path) => {
    await expect(fit(cluster.at(path), cluster.options)).rejects.toThrow(
      `on worker w1: ${cluster.at(path)} is outside the --allow prefixes`,
    );
  });

  test("does not write outside its prefixes", async () => {
    const written = (await Dataset.open(input)).toParquet(cluster.at("data-private/out"), cluster.options);
    await expect(written).rejects.toThrow(/data-private\/.* is outside the --allow/);
    expect(filesUnder(cluster.at("data-private/out"))).toEqual([]);
  });

  test("names a scratch folder or a saved workflow that it may not use", async () => {
    await expect(fit(input, withCluster({ scratch: cluster.at("mine") }))).rejects.toThrow(
      /mine\/.* is outside the --allow/,
    );
    const fitted = Workflow.fromSpec(clicksSpec(), cluster.options);
    await fitted.fit(await Dataset.open(input));
    await fitted.save(cluster.at("saved"));
    const loaded = await Workflow.load(cluster.at("saved"), cluster.options);
    await expect(loaded.transform(await Dataset.open(input)).toParquet(cluster.at("data/out"))).rejects.toThrow(
      /saved\/vocabularies\/.* is outside the --allow/,
    );
  });

  test("fails a job whose task keeps failing, with the cause, the file and its own name", async () => {
    const path = await writeClicks(cluster.at("data/moved.parquet"));
    const dataset = await Dataset.open(path);
    renameSync(path, `${path}.old`);
    await expect(Workflow.fromSpec(clicksSpec(), cluster.options).fit(dataset)).rejects.toMatchObject({
      code: "storage",
      message: expect.stringMatching(
        /^The scan task for .*moved.parquet failed 3 times, last on worker w1: .*does not exist\. Every worker must reach/,
      ),
    });
    expect(await cluster.leftovers()).toEqual([]);
  });

  test("loads no plugin that a job names", async () => {
    const spec = clicksSpec({ fit: { op: { op: "Gate", folder: cluster.at("gate") } } });
    await expect(fit(input, { ...cluster.options, plugins: [GATE_PLUGIN] }, { spec })).rejects.toThrow(
      /on worker w1: The workflow needs the plugin gate-plugin.js/,
    );
  });

  test("with a CPU serves jobs for the CPU, and none for a GPU or another database", async () => {
    expect((await fit(input, { ...cluster.options, device: "cpu" })).workers).toMatchObject([{ id: "w1" }]);
    await expect(fit(input, { ...withCluster({ waitForWorkers: 0.1 }), device: "gpu" })).rejects.toThrow(
      /^No GPU worker .* "w1" have the wrong device/,
    );
    await expect(fit(input, withCluster({ waitForWorkers: 0.1, redis: `${cluster.redis.url}/2` }))).rejects.toThrow(
      /^No worker served/,
    );
  });
});
