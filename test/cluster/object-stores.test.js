import { writeFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { cli } from "../support/cli.js";
import { until } from "../support/cluster.js";
import { readRows } from "../support/duckdb.js";
import { startFaultyProxy } from "../support/faults.js";
import { workspace } from "../support/files.js";
import { startGcsDouble } from "../support/gcs-double.js";
import { hasMinio, hasRedis, startMinio } from "../support/servers.js";
import { clusterForTest, shutGate, startRun, WITH_GATE } from "./support.js";

const MILLRACE_TUNING = '{"taskRows":1000}';

function criteoSpec(inFit = [], inTransform = []) {
  const numeric = [...inFit, { op: "FillMissing" }, { op: "Clip", minValue: 0 }, { op: "Normalize" }];
  return {
    branches: [
      { columns: ["C1..C26"], ops: [{ op: "Categorify", maxSize: 10_000_000 }] },
      { columns: ["I1..I13"], ops: numeric },
      { columns: ["label"], ops: inTransform },
    ],
  };
}

async function succeed(args, env) {
  const { status, stderr } = await cli(args, { env });
  expect(status, stderr).toBe(0);
}

async function s3() {
  const minio = await startMinio();
  const proxy = await startFaultyProxy(minio.endpoint);
  onTestFinished(() => Promise.all([proxy.close(), minio.close()]));
  return {
    bucket: await minio.makeBucket(),
    env: { ...minio.env, AWS_ENDPOINT_URL: proxy.endpoint },
    faults: proxy.faults,
  };
}

async function gcs() {
  const double = await startGcsDouble();
  onTestFinished(() => double.close());
  return {
    bucket: await double.makeBucket(),
    env: { ...double.env, MILLRACE_STORAGE_TIMEOUT: "2" },
    faults: double.faults,
  };
}

describe.skipIf(!hasRedis)("the Criteo job on three workers equals the local result", () => {
  async function check(startStore) {
    const at = workspace();
    const { bucket, env, faults } = await startStore();
    const cluster = await clusterForTest({ env, scratch: `${bucket}/scratch`, allow: [bucket] });
    writeFileSync(at("spec.json"), JSON.stringify(criteoSpec()));
    const generate = (out) => succeed(["generate", "--rows", "3000", "--out", out], env);
    const [workers] = await Promise.all([
      cluster.addWorkers(["a", "b", "c"], [...WITH_GATE, "--lock-duration", "5"]),
      generate(`${bucket}/clicks`),
      generate(at("clicks")).then(() =>
        succeed(["run", at("clicks"), "--workflow", at("spec.json"), "--out", at("local")]),
      ),
    ]);

    faults.add("unavailable", { times: 4, every: 13 });
    faults.add("cut", { times: 2, every: 3, when: ({ method, url }) => method === "GET" && url.includes(".parquet") });
    const [inFit, inTransform] = [shutGate(at("fit")), shutGate(at("transform"))];
    const run = startRun(cluster, `${bucket}/clicks`, criteoSpec([inFit.op], [inTransform.op]), {
      out: `${bucket}/out`,
      flags: ["--save", `${bucket}/saved`],
      env: { ...env, MILLRACE_TUNING },
    });
    const killed = await inFit.holder(workers);
    await killed.kill();
    inFit.open();
    const holder = await inTransform.holder(workers);
    await cluster.redis.restart();
    await until(() => holder.logs("Redis is back").length > 0);
    inTransform.open();

    const report = await run.report();
    expect(report.workers.map(({ id }) => id).sort()).toEqual(
      expect.arrayContaining(workers.filter((each) => each !== killed).map(({ name }) => name)),
    );
    expect(report.tasks.retried).toBeGreaterThanOrEqual(1);
    expect(faults.injected).toBe(6);
    expect(await cluster.leftovers()).toEqual([]);
    await succeed(["convert", `${bucket}/out`, "--out", at("fetched")], env);
    expect(await readRows(at("fetched"))).toEqual(await readRows(at("local")));
  }

  test.skipIf(!hasMinio)("from S3 to S3, through a killed worker, a Redis restart, 503s and cut bodies", () =>
    check(s3),
  );
  test("over gs://, through the same", () => check(gcs));
});
