import { writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { canMeasurePeak, measuredCli } from "../support/peak.js";

async function expectWithinFloor(at, ...args) {
  const { status, stderr, peak } = await measuredCli([...args, "--out", "out", "--memory", "256MiB"], { cwd: at() });
  expect(status, stderr).toBe(0);
  expect(peak).toBeLessThan(256);
}

describe.skipIf(!canMeasurePeak)("the least memory limit holds for", () => {
  test.each(["zstd", "gzip", "brotli"])("a %s page of 90 MB", async (codec) => {
    const at = workspace();
    const rows = "SELECT i || repeat('x', 750) AS s FROM range(120000) t(i)";
    await writeQuery(at("a.parquet"), rows, `COMPRESSION ${codec}`);
    writeFileSync(at("spec.yaml"), "branches: [{ columns: [s], ops: [{ op: HashBucket, numBuckets: 9 }] }]");
    await expectWithinFloor(at, "run", "a.parquet", "--workflow", "spec.yaml");
  });

  test("JSON lines of 400,000 numbers", async () => {
    const at = workspace();
    const numbers = Array.from({ length: 400_000 }, (_, position) => (position % 1000) + 0.25);
    writeFileSync(at("a.jsonl"), `${JSON.stringify({ numbers })}\n`.repeat(3));
    await expectWithinFloor(at, "convert", "a.jsonl");
  });

  test("CSV cells of 6 MB, which are written whole as zstd", async () => {
    const at = workspace();
    writeFileSync(at("a.csv"), `id,s\n${`1,${"abc".repeat(2_000_000)}\n`.repeat(4)}`);
    await expectWithinFloor(at, "convert", "a.csv", "--compression", "zstd");
    const sql = `SELECT count(*)::INT AS whole FROM ${parquet(at("out"))} WHERE s = repeat('abc', 2000000)`;
    expect(await query(sql)).toEqual([{ whole: 4 }]);
  });
});
