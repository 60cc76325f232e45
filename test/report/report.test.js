import { existsSync, rmSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { hasBrowser, openPage } from "../support/browser.js";
import { loadCase } from "../support/cases.js";
import { cli } from "../support/cli.js";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { SPILL_EVERYTHING, tune } from "../support/jobs.js";

const SPEC = {
  branches: [
    { columns: ["city"], ops: [{ op: "Categorify" }] },
    { columns: ["price"], ops: [{ op: "Normalize" }] },
    { columns: ["age"], ops: [{ op: "FillMissing" }] },
  ],
};
const TRAINING = `SELECT 'c' || i % 10 AS city, (i % 100) / 4 AS price, nullif(i % 50, 0) AS age FROM range(1000) t(i)`;
const DRIFTED = `SELECT 'c' || i % 16 AS city, (i % 100) / 4 + 9 AS price, CASE WHEN i % 4 > 0 THEN i % 50 END AS age FROM range(800) t(i)`;

async function save(spec, input, folder) {
  const workflow = new Workflow(spec, { threads: 1 });
  await workflow.fit(await Dataset.open(input));
  await workflow.save(folder);
  await workflow.dispose();
}

async function fitted(spec = SPEC, training = TRAINING) {
  const at = workspace();
  await save(spec, await writeQuery(at("train.parquet"), training), at("saved"));
  return { at, report: (...args) => cli(["report", "--workflow", at("saved"), "--threads", "1", ...args]) };
}

const checkOf = ({ stdout }, column, measure) =>
  JSON.parse(stdout).checks.find((check) => check.column === column && check.measure === measure);

test("finds each kind of drift, whatever the split of the data, and fails only when asked to", async () => {
  const { at, report } = await fitted();
  const input = await writeQuery(at("new.parquet"), DRIFTED);
  const result = await report(input, "--json", "--fail-on-drift");
  const [{ mean, deviation }] = await query(
    `SELECT avg(price) AS mean, stddev(price) AS deviation FROM ${parquet(at("train.parquet"))}`,
  );

  expect(result.status).toBe(1);
  expect(result.stderr).toContain("drift: city: unseen 37.5%, against 0.0%");
  expect(JSON.parse(result.stdout)).toMatchObject({ rows: 800, fitRows: 1000, drifted: true });
  expect(checkOf(result, "city", "unseenShare")).toMatchObject({ expected: 0, found: 6 / 16, drifted: true });
  expect(checkOf(result, "city", "nullShare")).toMatchObject({ change: 0, drifted: false });
  expect(checkOf(result, "age", "nullShare")).toMatchObject({ expected: 0.02, found: 0.25, drifted: true });
  expect(checkOf(result, "price", "meanShift")).toMatchObject({
    expected: mean,
    change: expect.closeTo(9 / deviation, 10),
    drifted: true,
  });

  tune(SPILL_EVERYTHING);
  const split = await report(input, "--json");
  expect(split.status).toBe(0);
  expect(JSON.parse(split.stdout).checks).toEqual(JSON.parse(result.stdout).checks);
});

test("passes drift that is within the limits given", async () => {
  const { at, report } = await fitted();
  const limits = ["--max-unseen", "0.4", "--max-null-change", "0.3", "--max-mean-shift", "2"];
  const result = await report(await writeQuery(at("new.parquet"), DRIFTED), "--fail-on-drift", ...limits);
  expect(result).toMatchObject({ status: 0, stderr: expect.stringContaining("No drift in 800 rows") });
});

test("expects unseen values in a column with a long tail", async () => {
  const rows = (tail) =>
    `SELECT CASE WHEN i % 4 = 0 THEN '${tail}' || i ELSE 'common' END AS city FROM range(2000) t(i)`;
  const { at, report } = await fitted({ branches: [SPEC.branches[0]] }, rows("old"));
  const result = await report(await writeQuery(at("new.parquet"), rows("new")), "--json");
  expect(checkOf(result, "city", "unseenShare")).toMatchObject({ expected: 0.25, found: 0.25, drifted: false });
});

test("says what it cannot compare once the fit's files are gone", async () => {
  const { at, report } = await fitted();
  rmSync(at("train.parquet"));
  const result = await report(await writeQuery(at("new.parquet"), DRIFTED), "--json");
  expect(result.stderr).toContain("--baseline");
  expect(checkOf(result, "age", "nullShare")).toMatchObject({ expected: null, found: 0.25, drifted: false });
  expect(checkOf(result, "price", "nullShare")).toMatchObject({ expected: 0, found: 0 });
  expect(checkOf(result, "price", "meanShift").drifted).toBe(true);
});

test("refuses wrong calls, and data that lacks a column", async () => {
  const { at, report } = await fitted();
  const narrow = await writeQuery(at("narrow.parquet"), "SELECT 'c1' AS city");
  for (const [args, message] of [
    [["--fail-on-drift"], "needs new data"],
    [["--out", narrow], "must end in .html"],
    [[narrow, "--out", at("r.html")], 'has no column "price"'],
  ])
    expect(await report(...args)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  expect(existsSync(at("r.html"))).toBe(false);
});

test.each([
  "pipeline-criteo",
  "pipeline-movielens",
  "pipeline-session",
  "target-encoding",
  "categorify-joint",
  "categorify-vocabs",
])("finds no drift in the data that %s was fitted on", async (name) => {
  const { spec, fit } = loadCase(name);
  const at = workspace();
  await save(spec, fit, at("saved"));
  const result = await cli([
    "report",
    fit,
    "--workflow",
    at("saved"),
    "--out",
    at("r.html"),
    "--json",
    "--threads",
    "1",
  ]);
  expect(result.status, result.stderr).toBe(0);
  const { checks } = JSON.parse(result.stdout);
  expect(checks.length).toBeGreaterThan(0);
  expect(checks.filter(({ measure, change }) => measure !== "unseenShare" && change)).toEqual([]);
});

test.skipIf(!hasBrowser)("the page stands alone, and shows names and values as text", async () => {
  const name = "</text></title><img src=x>";
  const value = '"><script>document.title=1</script>';
  const training = `SELECT if(i % 3 = 0, 'plain', '${value}') AS "${name}", i AS price FROM range(300) t(i)`;
  const { at, report } = await fitted(
    { branches: [{ columns: [name], ops: [{ op: "Categorify" }] }, SPEC.branches[1]] },
    training,
  );
  expect((await report("--out", at("report.html"))).status).toBe(0);

  const { page, errors } = await openPage();
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(pathToFileURL(at("report.html")).href);
  expect([errors, requests.length, await page.locator("script, img").count()]).toEqual([[], 1, 0]);
  expect(await page.locator("h3").allTextContents()).toEqual(["price", name]);
  expect(await page.locator(".values tr").allTextContents()).toEqual([`${value}66.7%`, "plain33.3%"]);
  expect(await page.locator(".graph text").allTextContents()).toEqual(
    expect.arrayContaining(["Categorify", "Normalize"]),
  );
  const bars = await page.locator('[aria-label="histogram"] rect').allTextContents();
  expect([bars.length, bars[0]]).toEqual([38, "0 to 8: 2.7%"]);
  expect(await page.locator('[aria-label^="coverage"] circle').allTextContents()).toEqual([
    "Top 1: 66.7%",
    "Top 2: 100.0%",
  ]);
});
