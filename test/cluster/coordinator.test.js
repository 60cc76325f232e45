import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { savedIn } from "../report/support.js";
import { hasBrowser, openPage } from "../support/browser.js";
import { cli } from "../support/cli.js";
import { startCluster, until } from "../support/cluster.js";
import { readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";
import { hasRedis } from "../support/servers.js";
import { DeltaWriter } from "../tables/delta-writer.js";
import { clicksSpec, filesUnder, shutGate, WITH_GATE, writeClicks } from "./support.js";

const TOKEN = "0123456789abcdef";
const MARKUP = "<img src=x onerror=alert(1)>";

describe.skipIf(!hasRedis)("the coordinator", () => {
  let cluster;
  let worker;
  let service;
  let input;

  const flags = () => ["--scratch", cluster.scratch, "--allow", cluster.at(), "--port", "0", ...WITH_GATE];
  async function start(env) {
    service = await cluster.addService(["coordinator", ...flags()], env);
  }
  async function call(path, body, headers) {
    const request = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
    const response = await fetch(`${service.url}/api/${path}`, {
      ...request,
      headers: { "content-type": "application/json", authorization: `Bearer ${TOKEN}`, ...headers },
    });
    return { status: response.status, body: await response.json() };
  }
  const runRequest = (out, changes) => ({
    command: "run",
    inputs: [input],
    workflow: clicksSpec(),
    out: cluster.at(out),
    ...changes,
  });
  const submit = async (request) => (await call("jobs", request)).body;
  const ended = ({ id }) =>
    until(async () => {
      const { body } = await call(`jobs/${id}`);
      return body.finishedAt && body;
    });

  beforeAll(async () => {
    cluster = await startCluster();
    input = await writeClicks(cluster.at("clicks.parquet"));
    [worker] = await Promise.all([cluster.addWorker(`w1 ${MARKUP}`, [...WITH_GATE, "--memory", "512MiB"]), start()]);
  });
  afterAll(() => cluster?.close());

  test("fits, then transforms with what it saved", async () => {
    const saved = cluster.at("saved");
    const fitted = await ended(
      await submit({ command: "fit", inputs: [input], workflow: clicksSpec(), save: saved, profile: "all-columns" }),
    );
    expect(fitted).toMatchObject({
      state: "succeeded",
      stages: [{ stage: "fit", fraction: 1 }],
      report: { rows: 600 },
    });
    const written = await ended(
      await submit(runRequest("out", { command: "transform", workflow: saved, write: { compression: "zstd" } })),
    );
    expect(written.state).toBe("succeeded");
    const local = await runWorkflow(clicksSpec(), input);
    expect(await readRows(cluster.at("out"))).toEqual(local.rows);
    expect(savedIn(saved).fit.profile).toEqual({ ...savedIn(local.saved).fit.profile, detail: "all-columns" });
  });

  test("chooses rows, and fits on one part of them, as the command does", async () => {
    const where = "regexp_matches(user, '^u[0-9]{2}$')";
    const split = { train: "hour(to_timestamp(row * 60) AT TIME ZONE 'Asia/Tokyo') BETWEEN 11 AND 15", valid: "true" };
    const workflow = clicksSpec();
    workflow.branches.push(
      { columns: ["user"], ops: [{ op: "TargetEncoding", target: "price" }] },
      { columns: ["price"], ops: [{ op: "Window", partitionCols: "user", orderBy: "row", rows: 3, aggs: "sum" }] },
    );
    const job = await ended(await submit(runRequest("parts", { workflow, where, write: { split }, fitOn: "train" })));
    expect(job).toMatchObject({ state: "succeeded", report: { warnings: [], targetEncoding: { rule: "both" } } });
    const at = workspace();
    writeFileSync(at("spec.json"), JSON.stringify(workflow));
    const parts = Object.entries(split).flatMap(([name, condition]) => ["--split-where", `${name}=${condition}`]);
    const choice = ["--where", where, ...parts, "--fit-on", "train"];
    await cli(["run", input, "--workflow", at("spec.json"), "--out", at("out"), ...choice]);
    for (const part of Object.keys(split))
      expect(await readRows(cluster.at("parts", part))).toEqual(await readRows(at("out", part)));

    const empty = runRequest("empty", { where: ["row < 0"], write: { split }, fitOn: "train" });
    expect((await ended(await submit(empty))).error.message).toMatch(/^fitOn: the part "train" has no rows/);
  });

  test("warns of a workflow that is saved among the output", async () => {
    const { state, report } = await ended(await submit(runRequest("mixed", { save: cluster.at("mixed/workflow") })));
    expect([state, report.warnings]).toEqual(["succeeded", [expect.stringContaining("would be read as data")]]);
  });

  test.each([
    [{ inputs: ["/elsewhere/clicks.parquet"] }, /outside the coordinator's --allow/],
    [{ out: "s3://elsewhere/out" }, /outside the coordinator's --allow/],
    [{ inputs: ["clicks.parquet"] }, /absolute path/],
    [{ limits: { plugins: ["/a.js"] } }, /plugins/],
    [{ write: { compression: "rar" } }, /compression/],
    [{ write: { plugins: ["/a.js"] } }, /plugins/],
    [{ fitOn: "train" }, /fitOn names a part of a split. Add write.split/],
    [{ fitOn: "trian", write: { split: { train: 1 } } }, /Did you mean "train"/],
    [{ read: { formt: "csv" } }, /formt/],
    [{ limits: { memory: "1MiB" } }, /256MiB/],
    [{ workflow: { branches: [{ columns: ["user"], ops: [{ op: "Categorfy" }] }] } }, /Did you mean "Categorify"/],
  ])("refuses %j", async (changes, message) => {
    expect(await call("jobs", runRequest("refused", changes))).toEqual({
      status: 400,
      body: { error: expect.stringMatching(message) },
    });
  });

  test("follows no link out of its prefixes", async () => {
    mkdirSync(cluster.at("linked"));
    symlinkSync(await writeClicks(workspace()("clicks.parquet")), cluster.at("linked/clicks.parquet"));
    const { error } = await ended(await submit(runRequest("refused", { inputs: [cluster.at("linked")] })));
    expect(error.message).toMatch(/^\S+linked\/clicks.parquet is outside the --allow prefixes/);
  });

  test("refuses other sites, forms and other names for itself", async () => {
    const status = async (headers) => (await call("jobs", runRequest("refused"), headers)).status;
    expect(await status({ origin: "https://example.test" })).toBe(403);
    expect(await status({ "sec-fetch-site": "same-site" })).toBe(403);
    expect(await status({ "content-type": "text/plain" })).toBe(400);
    const renamed = await new Promise((resolve) =>
      get(`${service.url}/api/jobs`, { headers: { host: "example.test" } }, resolve),
    );
    expect(renamed.resume().statusCode).toBe(403);
  });

  test("does not start beyond loopback without a token, nor beside another on the same scratch", async () => {
    const another = (...more) => cli(["coordinator", "--redis", cluster.redis.url, ...flags(), ...more]);
    expect(await Promise.all([another("--host", "0.0.0.0"), another()])).toMatchObject([
      { status: 2, stderr: expect.stringContaining("needs a token") },
      { status: 1, stderr: expect.stringContaining("Another coordinator") },
    ]);
  });

  test.each(["SIGKILL", "SIGTERM"])("takes its job up again after %s", async (signal) => {
    const gate = shutGate(cluster.at(`gate-${signal}`));
    const job = await submit(runRequest(signal, { workflow: clicksSpec({ transform: gate }) }));
    await gate.holder([worker]);
    await service.kill(signal);
    await start({ MILLRACE_TOKEN: TOKEN });
    gate.open();
    const { state, starts, report } = await ended(job);
    expect([state, starts]).toEqual(["succeeded", 2]);
    expect(report.tasks.reused).toBeGreaterThan(0);
    expect(await readRows(cluster.at(signal))).toEqual(await readRows(cluster.at("out")));
  });

  test("takes its job up again on the version of a table that it began with", async () => {
    const table = new DeltaWriter(cluster.at("table")).create({ id: "long" });
    table.commit(await table.add("SELECT 1 AS id"));
    const gate = shutGate(cluster.at("gate-table"));
    const workflow = { branches: [{ columns: ["id"], ops: [gate.op] }] };
    const job = await submit(runRequest("of-table", { inputs: [table.folder], workflow }));
    await gate.holder([worker]);
    await service.kill("SIGKILL");
    table.commit(await table.add("SELECT 2 AS id"));
    await start({ MILLRACE_TOKEN: TOKEN });
    gate.open();
    const { report } = await ended(job);
    expect([report.rows, report.warnings]).toEqual([1, [expect.stringContaining("cut short on version 1")]]);
  });

  test("forgets the version that a job began with, once a restart has finished its cancel", async () => {
    const table = new DeltaWriter(cluster.at("cancelled-table")).create({ id: "long" });
    table.commit(await table.add("SELECT 1 AS id"));
    const gate = shutGate(cluster.at("gate-cancelled-table"));
    const workflow = { branches: [{ columns: ["id"], ops: [gate.op] }] };
    const request = runRequest("of-cancelled-table", { inputs: [table.folder], workflow });
    const job = await submit(request);
    await gate.holder([worker]);
    await service.kill("SIGKILL");
    const path = `${cluster.scratch}/coordinator/jobs/${job.id}.json`;
    writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path)), cancelledAt: new Date() }));
    table.commit(await table.add("SELECT 2 AS id"));
    await start({ MILLRACE_TOKEN: TOKEN });
    expect((await ended(job)).state).toBe("cancelled");
    gate.open();
    const { report } = await ended(await submit(request));
    expect([report.rows, report.warnings]).toEqual([2, []]);
  });

  test("with a token, answers only those who send it", async () => {
    expect((await call("jobs", undefined, { authorization: "Bearer wrong" })).status).toBe(401);
    expect((await fetch(`${service.url}/api/workers`)).status).toBe(401);
    expect((await fetch(`${service.url}/healthz`)).status).toBe(200);
    expect(service.output.stdout).not.toContain(TOKEN);
  });

  test.skipIf(!hasBrowser)(
    "shows jobs, workers and failures on its page, as text, and cancels from there",
    async () => {
      await ended(
        await submit(runRequest("refused", { name: MARKUP, workflow: { branches: [{ columns: [MARKUP] }] } })),
      );
      const gate = shutGate(cluster.at("gate"));
      const job = await submit(runRequest("cancelled", { workflow: clicksSpec({ transform: gate }) }));
      await gate.holder([worker]);

      const { page, errors } = await openPage();
      await page.goto(service.url);
      await page.getByLabel("Token").fill(TOKEN);
      await page.getByRole("button", { name: "Sign in" }).click();
      const running = page.locator("article.running");
      await running.getByRole("progressbar", { name: "transform" }).waitFor();
      expect(await running.locator(".stage").allTextContents()).toEqual([
        "fit100% of 600 rows",
        "transform0% of 600 rows",
      ]);
      await page.getByRole("cell", { name: "1 of 1" }).waitFor();
      expect(await page.locator("#workers td").allTextContents()).toEqual([
        `w1 ${MARKUP}`,
        "CPU",
        "1 of 1",
        expect.stringMatching(/^\d+ MiB of 512 MiB$/),
        "none",
        expect.stringMatching(/^\d+$/),
        "0",
      ]);
      const failed = page.locator("article.failed").first();
      expect(await failed.getByRole("heading").textContent()).toBe(MARKUP);
      expect(await failed.locator(".error").textContent()).toContain(MARKUP);
      expect(await page.locator("img").count()).toBe(0);

      page.once("dialog", (dialog) => dialog.accept());
      await running.getByRole("button", { name: "Cancel" }).click();
      await page.locator("article.cancelled").waitFor();
      expect((await ended(job)).state).toBe("cancelled");
      expect(filesUnder(cluster.at("cancelled"))).toEqual([]);
      expect(errors.filter((text) => !text.includes("401"))).toEqual([]);
    },
  );
});
