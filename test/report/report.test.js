import { existsSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { loadCase } from "../support/cases.js";
import { cli } from "../support/cli.js";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { checkOf, fitted, save } from "./support.js";

const SPEC = {
  branches: [
    { columns: ["city"], ops: [{ op: "Categorify" }] },
    { columns: ["price"], ops: [{ op: "Normalize" }] },
    { columns: ["age"], ops: [{ op: "FillMissing" }] },
  ],
};
const TRAINING = `SELECT 'c' || i % 10 AS city, (i % 100) / 4 AS price, nullif(i % 50, 0) AS age FROM range(1000) t(i)`;
const DRIFTED = `SELECT 'c' || i % 16 AS city, (i % 100) / 4 + 9 AS price, CASE WHEN i % 4 > 0 THEN i % 50 END AS age FROM range(800) t(i)`;

test("finds each kind of drift, whatever the split of the data, and fails only when asked to", async () => {
  const { at, report } = await fitted(SPEC, TRAINING);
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
  const { at, report } = await fitted(SPEC, TRAINING);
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

test("needs the fit's files only if there is no profile, and says what it cannot compare without either", async () => {
  const { at, report } = await fitted(SPEC, TRAINING);
  await save(SPEC, at("train.parquet"), at("bare"), { profile: "none" });
  const input = await writeQuery(at("new.parquet"), DRIFTED);
  const bare = () => cli(["report", input, "--workflow", at("bare"), "--threads", "1", "--json"]);
  const [reread, named] = [await bare(), await report(input, "--json", "--baseline", at("train.parquet"))];
  rmSync(at("train.parquet"));
  const saved = await report(input, "--json");
  const { checks } = JSON.parse(saved.stdout);
  expect(JSON.parse(saved.stdout)).toMatchObject({ baseline: "profile", warnings: [] });
  for (const { stdout } of [reread, named]) expect(JSON.parse(stdout)).toMatchObject({ baseline: "data", checks });

  for (const result of [await bare(), await report(input, "--json", "--no-baseline")]) {
    expect(result.stderr).toContain("--baseline");
    expect(checkOf(result, "age", "nullShare")).toMatchObject({ expected: null, found: 0.25, drifted: false });
    expect(checkOf(result, "price", "nullShare")).toMatchObject({ expected: 0, found: 0 });
    expect(checkOf(result, "price", "distance")).toMatchObject({ found: null, drifted: false });
    expect(checkOf(result, "price", "meanShift").drifted).toBe(true);
  }
});

test("refuses wrong calls, and data that lacks a column", async () => {
  const { at, report } = await fitted(SPEC, TRAINING);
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
