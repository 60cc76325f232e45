// Builds the wheel, installs it outside the checkout, and runs python/tests against it, with the servers that they need.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { repository, workspace } from "../support/files.js";
import { startGcsDouble } from "../support/gcs-double.js";
import { followTutorial, makeOrders, project, shell } from "../support/manual.js";
import { canRun, python, required } from "../support/programs.js";
import { runPython } from "../support/python.js";
import { hasMinio, hasRedis, startMinio, startRedis } from "../support/servers.js";

const SLOW = 600_000;

describe.runIf(canRun(python))("pymillrace, installed from its wheel", () => {
  let site;

  beforeAll(async () => {
    site = mkdtempSync(join(tmpdir(), "millrace-wheel-"));
    const env = { ...process.env, MILLRACE_PYTHON: required(python, "Python", "install-python.sh") };
    await promisify(execFile)(process.execPath, [join(repository, "scripts/build-wheel.js"), site], { env });
  }, SLOW);
  afterAll(() => rmSync(site, { recursive: true }));

  async function expectPass(args, more) {
    const env = { ...process.env, PYTHONPATH: site, MILLRACE_NODE: process.execPath, ...more };
    const options = { cwd: join(repository, "python"), env };
    const printed = await runPython(
      ["-m", "pytest", "-q", "--basetemp", workspace()("pytest"), ...args],
      options,
    ).catch(({ stdout, stderr }) => expect.fail(stdout + stderr));
    expect(printed).toMatch(/\d+ passed/);
  }

  async function started(start) {
    const server = await start();
    onTestFinished(() => server.close());
    return server;
  }

  test("passes its tests", () => expectPass(["--ignore", "tests/test_services.py"]), SLOW);

  test("follows the tutorial, and saves a workflow that the command line applies", async () => {
    const at = project();
    await makeOrders(at);
    await followTutorial(at, "In Python", { PYTHONPATH: site, MILLRACE_NODE: process.execPath });
    const [row] = JSON.parse(await shell(at, "millrace head orders.csv --null '?' --workflow workflow --json"));
    expect(row.features.slice(2, 6)).toEqual([1, 0, 0, 0]);
  });

  test("reads and writes GCS", async () => {
    const gcs = await started(startGcsDouble);
    await expectPass(["tests/test_services.py::test_cloud"], { ...gcs.env, TEST_BUCKET: await gcs.makeBucket() });
  });

  test.runIf(hasMinio)("reads and writes S3", async () => {
    const minio = await started(startMinio);
    await expectPass(["tests/test_services.py::test_cloud"], { ...minio.env, TEST_BUCKET: await minio.makeBucket() });
  });

  test.runIf(hasRedis)("runs on a cluster of its own workers", async () => {
    const redis = await started(startRedis);
    await expectPass(["tests/test_services.py::test_cluster"], { TEST_REDIS: redis.url });
  });
});
