import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { categorify, Dataset, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { cli, startCli } from "../support/cli.js";
import { writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

async function setUp() {
  const at = workspace();
  await writeQuery(at("data.parquet"), "SELECT i % 3 AS a FROM range(9) t(i)");
  writeFileSync(at("spec.yaml"), "branches: [{ columns: [a], ops: [{ op: Categorify }] }]");
  const run = (...args) =>
    cli(["run", "data.parquet", "--workflow", "spec.yaml", "--scratch", "scratch", ...args], { cwd: at() });
  return { at, run };
}

async function fitted(at) {
  const workflow = new Workflow([select("a").pipe(categorify())], { threads: 1 });
  const dataset = await Dataset.open(at("data.parquet"));
  await workflow.fit(dataset);
  return { workflow, dataset };
}

test.each([
  [["--out", "new", "--save", "new/model"], 2, /within --out/],
  [["--out", "new", "--without", "b"], 2, /no input "b"/],
  [["--out", "new", "--save", "data.parquet/model"], 1, /is a file, not a folder/],
  [["--out", "theirs", "--overwrite", "--save", "model"], 2, /not written by Millrace/],
])("run %j is refused before the fit", async (args, status, message) => {
  const { at, run } = await setUp();
  mkdirSync(at("theirs"));
  writeFileSync(at("theirs/part-00000.parquet"), "theirs");
  expect(await run(...args)).toMatchObject({ status, stderr: expect.stringMatching(message) });
  expect(["scratch", "model", "new"].filter((name) => existsSync(at(name)))).toEqual([]);
});

test("a job waits out the lease of a killed container, and then takes over", async () => {
  const { at } = await setUp();
  const { workflow, dataset } = await fitted(at);
  mkdirSync(at("out/_millrace/leases"), { recursive: true });
  writeFileSync(
    at("out/_millrace/leases/1"),
    JSON.stringify({ host: "gone", pid: 1, renewedAt: Date.now() - 59_000, renewsEvery: 100 }),
  );
  expect((await workflow.transform(dataset).toParquet(at("out"))).rows).toBe(9);
  await workflow.dispose();
});

test("of two saves at once to one folder, one is refused", async () => {
  const { at } = await setUp();
  const { workflow } = await fitted(at);
  const saves = await Promise.allSettled([workflow.save(at("model")), workflow.save(at("model"))]);
  expect(saves.flatMap(({ reason }) => reason?.message ?? [])).toEqual([
    expect.stringMatching(/Another job is saving/),
  ]);
  expect(readdirSync(at("model")).sort()).toEqual(["vocabularies", "workflow.json"]);
  await workflow.dispose();
});

test("a closed stdout is no fault", async () => {
  const { at } = await setUp();
  const { child, finished } = startCli(["inspect", at("data.parquet")]);
  child.stdout.destroy();
  expect(await finished).toMatchObject({ status: 0, stderr: "" });
});

test("Ctrl-C leaves no part of a generated file", async () => {
  const at = workspace();
  const { child, finished } = startCli(["generate", "--rows", "9000000", "--out", at("rows.parquet")]);
  while (child.exitCode === null && readdirSync(at()).length === 0) await setTimeout(5);
  child.kill("SIGINT");
  expect((await finished).status).toBe(130);
  expect(readdirSync(at())).toEqual([]);
});

test("a spec that contains itself is refused, and one that repeats a part is not", () => {
  const ops = [{ op: "Normalize" }];
  const spec = { branches: ["a", "b"].map((name) => ({ columns: [name], ops })) };
  expect(() => Workflow.fromSpec(spec)).not.toThrow();
  ops.push(spec);
  expect(() => Workflow.fromSpec(spec)).toThrow(/contains itself/);
});

test("a fit outlives a failed save, unless a vocabulary that it was given has changed", async () => {
  const { at } = await setUp();
  writeFileSync(at("spec.yaml"), "branches: [{ columns: [a], ops: [{ op: Categorify, vocabs: { a: ids.parquet } }] }]");
  writeFileSync(at("vocabularies"), "in the way");
  const fit = (save) =>
    cli(["fit", "data.parquet", "--workflow", "spec.yaml", "--scratch", "scratch", "--json", "--save", save], {
      cwd: at(),
    });
  await writeQuery(at("ids.parquet"), "SELECT i AS a FROM range(2) t(i)");
  expect((await fit(".")).status).toBe(1);
  expect(JSON.parse((await fit("first")).stdout).tasks).toMatchObject({ total: 2, reused: 2 });

  expect((await fit(".")).status).toBe(1);
  await writeQuery(at("ids.parquet"), "SELECT i AS a FROM range(7) t(i)");
  await fit("second");
  const [first, second] = await Promise.all(["first", "second"].map((name) => Workflow.load(at(name))));
  expect(second.embeddingSizes().a.cardinality - first.embeddingSizes().a.cardinality).toBe(5);
});

test("doing without a column that every output needs is refused by name", async () => {
  const { run } = await setUp();
  expect((await run("--out", "new", "--without", "a")).stderr).toMatch(/no column left to output without "a"/);
});
