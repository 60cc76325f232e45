import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { categorify, Dataset, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

const SPEC = "branches: [{ columns: [key], ops: [{ op: Categorify }] }]";

async function setUp() {
  const at = workspace();
  await writeQuery(at("data.parquet"), "SELECT i % 7 AS key FROM range(5000) t(i)");
  const run = (input, spec = SPEC, ...flags) => {
    writeFileSync(at("spec.yaml"), spec);
    return cli(["run", input, "--workflow", "spec.yaml", "--out", "out", "--save", "saved", ...flags], { cwd: at() });
  };
  return { at, run };
}

const snapshot = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true }).map((entry) => [
    entry.name,
    entry.isFile() && readFileSync(`${entry.parentPath}/${entry.name}`),
  ]);

test("bad files fail by name, and leave the earlier workflow and output as they were", async () => {
  const { at, run } = await setUp();
  expect((await run("data.parquet")).status).toBe(0);
  const before = [snapshot(at("out")), snapshot(at("saved"))];
  const good = readFileSync(at("out/part-00000.parquet"));
  writeFileSync(at("empty.parquet"), "");
  writeFileSync(at("cut.parquet"), good.subarray(0, good.length - 20));
  writeFileSync(at("flipped.parquet"), good.with(40, good[40] ^ 1));
  for (const [file, status, message] of [
    ["absent.parquet", 2, /No file was found at absent.parquet/],
    ["empty.parquet", 1, /empty.parquet: The file is empty/],
    ["cut.parquet", 1, /cut.parquet: .*truncated/],
    ["flipped.parquet", 1, /flipped.parquet, column "key", row group 0: .*checksum/],
  ]) {
    const result = await run(file, SPEC, "--overwrite");
    expect(result).toMatchObject({ status, stdout: "", stderr: expect.stringMatching(message) });
    expect(result.stderr).not.toMatch(/\n\s+at /);
  }
  expect([snapshot(at("out")), snapshot(at("saved"))]).toEqual(before);
});

test.each([
  ["branches: [{ columns: [kye] }]", [], /no column "kye"/],
  [
    "branches: [{ columns: [key], ops: [{ op: Categorify, max_size: 9 }] }]",
    [],
    /"max_size" is not an option. Did you mean "maxSize"/,
  ],
  ["branches: [{ columns: [key], ops: [{ op: Catagorify }] }]", [], /Did you mean "Categorify"/],
  ["branchs: []", [], /Did you mean "branches"/],
  ["branches: [{ columns: [key] }, { columns: [key] }]", [], /Two columns are named "key"/],
  ["branches: [", [], /spec.yaml is not valid YAML/],
  [SPEC, ["--memory", "10MiB"], /smallest limit is --memory 256MiB/],
  [SPEC, ["--memroy", "1GiB"], /Did you mean --memory/],
  [SPEC, ["--reddis=redis://:it's=secret@host"], /^error: unknown option '--reddis'\n(\(Did you mean --\w+\?\)\n)?$/],
])("%s %j is a wrong call", async (spec, flags, message) => {
  const { at, run } = await setUp();
  expect(await run("data.parquet", spec, ...flags)).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(message),
  });
  expect(existsSync(at("out")) || existsSync(at("saved"))).toBe(false);
});

test("a destination is replaced only when asked, and only Millrace's own files are", async () => {
  const { at, run } = await setUp();
  mkdirSync(at("out"));
  writeFileSync(at("out/notes.txt"), "mine");
  expect(await run("data.parquet")).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/notes.txt.*--overwrite/),
  });
  expect((await run("data.parquet", SPEC, "--overwrite")).status).toBe(0);
  expect(await run("out/part-00000.parquet", SPEC, "--overwrite")).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/is an input of this job/),
  });
  expect(readFileSync(at("out/notes.txt"), "utf8")).toBe("mine");
  expect(await readRows(at("out"))).toHaveLength(5000);
});

test("an option in the wrong place is refused, never ignored", async () => {
  const { at } = await setUp();
  await expect(Dataset.open(at("data.parquet"), { cluster: {} })).rejects.toThrow(
    /does not take "cluster".*new Workflow/,
  );
  expect(() => new Workflow([select("key")], { memroy: "1GiB" })).toThrow(/Did you mean "memory"/);
  const dataset = await Dataset.open(at("data.parquet"));
  const workflow = new Workflow([select("key").pipe(categorify())]);
  await expect(workflow.fit(dataset, { threads: 1 })).rejects.toThrow(/does not take "threads"/);
  await expect(workflow.fit(dataset, null)).rejects.toThrow(/Options must be an object/);
  await expect(Dataset.open("file://host/data.parquet")).rejects.toThrow(/names a host/);
  await workflow.fit(dataset);
  await expect(workflow.transform(dataset).toParquet(at("out"), { memory: "1GiB" })).rejects.toThrow(
    /does not take "memory"/,
  );
  await workflow.dispose();
});

test("a column's name never becomes a path", async () => {
  const at = workspace();
  const name = "../../up/__proto__";
  const workflow = new Workflow([select(name, "__proto__").pipe(categorify())]);
  await workflow.fit(
    await Dataset.open(await writeQuery(at("data.parquet"), `SELECT 1 AS "${name}", 2 AS "__proto__"`)),
  );
  await workflow.save(at("saved"));
  await workflow.dispose();
  expect(readdirSync(at()).sort()).toEqual(["data.parquet", "saved"]);
  expect((await Workflow.load(at("saved"))).outputSchema.map((column) => column.name)).toEqual([name, "__proto__"]);
});
