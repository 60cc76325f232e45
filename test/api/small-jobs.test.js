// A command runs a small job on its own thread, and leaves to workers whatever proves not to be small.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { OwnThread } from "../../packages/engine/dist/runtime/threads/own-thread.js";
import { cli } from "../support/cli.js";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";

const env = { NODE_OPTIONS: `--require ${JSON.stringify(join(repository, "test/support/count-workers.cjs"))}` };

async function run(at, select, ops, out, ...flags) {
  const input = await writeQuery(at("in.parquet"), select, "COMPRESSION zstd");
  writeFileSync(at("spec.json"), JSON.stringify({ branches: [{ columns: ["x"], ops }] }));
  const args = ["run", input, "--workflow", at("spec.json"), "--out", at(out), ...flags];
  const { status, stderr } = await cli(args, { env });
  return { status, stderr, usedWorker: stderr.includes("[worker]") };
}

test("a small job starts no worker unless memory is tight, and its rows are the same", async () => {
  const at = workspace();
  const job = ["SELECT i % 7 * i % 11 AS x FROM range(100) t(i)", [{ op: "Categorify" }]];
  expect(await run(at, ...job, "own", "--memory", "2GiB")).toMatchObject({ status: 0, usedWorker: false });
  expect(await run(at, ...job, "worker", "--memory", "256MiB")).toMatchObject({ status: 0, usedWorker: true });
  const rows = await query(`FROM ${parquet(at("own"))}`);
  expect(rows).toHaveLength(100);
  expect(rows).toEqual(await query(`FROM ${parquet(at("worker"))}`));
});

test("a small file whose value needs more memory than that thread has is left to a worker", async () => {
  const at = workspace();
  const result = await run(at, "SELECT repeat('ab', 15000000) AS x", [], "out", "--memory", "2GiB");
  expect(result).toMatchObject({ status: 0, usedWorker: true });
  expect(await query(`SELECT length(x)::INT AS n FROM ${parquet(at("out"))}`)).toEqual([{ n: 30_000_000 }]);
});

test("a join of small files that makes millions of rows is left to a worker", async () => {
  const at = workspace();
  const table = await writeQuery(at("side.parquet"), "SELECT 0 AS x, i AS y FROM range(4000) t(i)");
  const ops = [
    { op: "JoinExternal", table, on: "x" },
    { op: "Filter", where: "y = 0" },
  ];
  const result = await run(at, "SELECT 0 AS x FROM range(4000)", ops, "out", "--memory", "2GiB");
  expect(result).toMatchObject({ status: 0, usedWorker: true });
  expect(await query(`SELECT count(*)::INT AS n FROM ${parquet(at("out"))}`)).toEqual([{ n: 4000 }]);
});

test("a regular expression runs on a worker, so that the command can be stopped meanwhile", async () => {
  const ops = [{ op: "Derive", expr: "regexp_extract(x, '[0-9]+')" }];
  const result = await run(workspace(), "SELECT 'a1' AS x", ops, "out", "--memory", "2GiB");
  expect(result).toMatchObject({ status: 0, usedWorker: true });
});

test("a small job that fails names the cause", async () => {
  const at = workspace();
  const { status, stderr } = await run(at, "SELECT 'one' AS x", [{ op: "Derive", expr: "CAST(x AS INTEGER)" }], "out");
  expect(status).toBe(1);
  expect(stderr).toContain('"one"');
});

test.each([
  ["fails", () => Promise.reject(new Error("no"))],
  ["wants more memory", async () => ({ wants: { owner: "states", processBytes: 1, threadBytes: 1 } })],
  [
    "does not end",
    async (advance) => {
      for (;;) advance(1);
    },
  ],
])("a task that %s goes to the workers, and so do all after it", async (_, second) => {
  const run = async ({ id }, advance) => (id === "second" ? second(advance) : { output: "own" });
  const workers = { parallelism: 2, run: async () => ({ output: "worker" }) };
  const executor = new OwnThread(() => ({ run })).before(workers, { limitBytes: 2 ** 31, reservations: [] });
  const options = { signal: new AbortController().signal };
  const outcomes = await Promise.all(["first", "second", "third"].map((id) => executor.run({ id }, options)));
  expect(outcomes.map(({ output }) => output)).toEqual(["own", "worker", "worker"]);
});
