import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { hasBrowser, openPage } from "../support/browser.js";
import { until } from "../support/cluster.js";
import { fixture } from "../support/files.js";
import { freePort, hasRedis } from "../support/servers.js";
import { clicksSpec, clusterForTest, filesUnder, shutGate, WITH_GATE, writeClicks } from "./support.js";

const CARD = "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition";

/** A page on a phone, and a coordinator that `start` brings back at the same address. */
async function openCluster() {
  const cluster = await clusterForTest();
  const flags = ["--scratch", cluster.scratch, "--allow", cluster.at(), "--port", `${await freePort()}`, ...WITH_GATE];
  const start = () => cluster.addService(["coordinator", ...flags, "--wait-for-workers", "200"]);
  const { page } = await openPage({ viewport: { width: 390, height: 844 } });
  page.setDefaultTimeout(100_000);
  return { cluster, start, page };
}

/** Submits a job, and waits until the worker is in the middle of its transform. */
async function holdJob(cluster, { url }, worker) {
  const gate = shutGate(cluster.at("gate"));
  const inputs = [await writeClicks(cluster.at("clicks.parquet"))];
  const job = { command: "run", inputs, workflow: clicksSpec({ transform: gate }), out: cluster.at("out") };
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(job) };
  expect((await fetch(`${url}/api/jobs`, request)).status).toBe(202);
  await gate.holder([worker]);
  return gate;
}

describe.skipIf(!hasRedis || !hasBrowser)("the coordinator's page", () => {
  test("keeps a cancel that a restart cuts short, and shows a released coordinator's records", async () => {
    const { cluster, start, page } = await openCluster();
    const released = readFileSync(fixture("released/job-record.json"));
    mkdirSync(`${cluster.scratch}/coordinator/jobs`, { recursive: true });
    writeFileSync(`${cluster.scratch}/coordinator/jobs/${JSON.parse(released).id}.json`, released);
    const [service, worker] = await Promise.all([
      start(),
      cluster.addWorker("w1", [...WITH_GATE, "--lock-duration", "600"]),
    ]);
    await holdJob(cluster, service, worker);
    await worker.kill();
    await page.goto(service.url);
    page.once("dialog", (dialog) => dialog.accept());
    await page.getByRole("button", { name: "Cancel" }).click();
    await page.locator("article.cancelling").waitFor();
    await until(() =>
      filesUnder(`${cluster.scratch}/coordinator/jobs`).some(
        (name) =>
          name.endsWith(".json") && readFileSync(`${cluster.scratch}/coordinator/jobs/${name}`).includes("cancelledAt"),
      ),
    );
    await service.kill();
    await start();
    await page.locator("article.cancelled").waitFor();
    expect(filesUnder(cluster.scratch).filter((name) => !name.startsWith("coordinator"))).toEqual([]);
    expect(existsSync(cluster.at("out/_millrace"))).toBe(false);
    expect(await page.locator("article.succeeded").textContent()).toMatch(
      /600 rows in [\d.]+ s · \d+ tasks on 1 worker/,
    );
  });

  test("names a lost worker, says when it is stale, and adds up a job across a restart", async () => {
    const { cluster, start, page } = await openCluster();
    const [service, first] = await Promise.all([start(), cluster.addWorker("first", WITH_GATE)]);
    const gate = await holdJob(cluster, service, first);
    await page.goto(service.url);
    await page.getByRole("listitem").filter({ hasText: "0 of 1 task" }).waitFor();
    const status = JSON.parse(await cluster.ask("GET", "millrace:worker:first"));
    await first.kill();
    await page.getByText("Worker first fell silent, so its tasks run again.").waitFor();

    await service.kill();
    await page.getByText(/The coordinator is not answering. What you see is stale: it is from .*\d:\d\d/).waitFor();
    const stoppedAt = Date.now();
    gate.open();
    await Promise.all([start(), cluster.addWorker("second", WITH_GATE)]);
    const card = page.locator("article.succeeded");
    await card.waitFor();
    expect(await page.getByRole("alert").count()).toBe(0);
    const [{ course, report }] = await (await fetch(`${service.url}/api/jobs`)).json();
    const [, seconds, tasks] = /600 rows in ([\d.]+) s · (\d+) tasks on 2 workers/.exec(await card.textContent());
    expect(1000 * seconds).toBeGreaterThan(stoppedAt - new Date(course.startedAt) - 100);
    expect(course.stages.reduce((sum, stage) => sum + stage.finishedTasks, 0)).toBe(Number(tasks));
    expect(course.stages.reduce((sum, stage) => sum + stage.bytesRead, 0)).toBeGreaterThan(report.bytesRead);
    expect(await card.getByRole("listitem").allTextContents()).toEqual([
      expect.stringMatching(/^fit: scan1 task[\d.]+ s$/),
      expect.stringMatching(/^transform: write1 task[\d.]+ s$/),
    ]);
    expect(await card.textContent()).toContain("Worker first fell silent");

    const device = { kind: "gpu", name: CARD, capBytes: 2 ** 36, peakBytes: 2 ** 35 };
    await cluster.ask("SET", "millrace:worker:gpu", JSON.stringify({ ...status, id: "gpu", device }));
    await cluster.ask("SADD", "millrace:workers", "gpu");
    await page.getByText(CARD).waitFor();
    const beyondEdge = (elements) =>
      elements.filter((each) => each.getBoundingClientRect().right > 390).map((each) => each.outerHTML);
    expect(await page.locator("body *").evaluateAll(beyondEdge)).toEqual([]);
  });
});
