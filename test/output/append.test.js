import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { literal, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";

const IDS = { branches: [{ columns: ["id", "day"] }, { columns: ["user"], ops: [{ op: "Categorify" }] }] };
const HISTORY = {
  before: [{ op: "Filter", where: "id % 7 > 0" }],
  branches: [
    { columns: ["id"] },
    { columns: ["id"], ops: [{ op: "Window", partitionCols: "user", orderBy: "id", rows: 12, aggs: "sum" }] },
  ],
};

/** A folder of logs, to which `addDay` adds a file of 30 rows, and a workflow that is fitted on its first day. */
async function daily(spec, extension = "parquet") {
  const at = workspace();
  mkdirSync(at("logs"));
  const addDay = (day, rows = 30) =>
    query(
      `COPY (SELECT ${100 * day} + i AS id, ${day} AS day, 'u' || i % ${2 + day} AS user FROM range(${rows}) r(i))
       TO ${literal(at("logs", `${day}.${extension}`))}`,
    );
  await addDay(1);
  const workflow = new Workflow(spec);
  const logs = () => Dataset.open(at("logs"));
  await workflow.fit(await logs());
  const write = async (out, options) => workflow.transform(await logs()).toParquet(at(out), options);
  return { at, addDay, workflow, logs, write, append: (options) => write("out", { append: true, ...options }) };
}

const allRows = (folder) =>
  query(`SELECT * FROM read_parquet(${literal(`${folder}/**/*.parquet`)}, hive_partitioning = true) ORDER BY id`);

test("Distinct sees only the new rows", async () => {
  const { addDay, append } = await daily({ before: [{ op: "Distinct", columns: ["user"] }], ...IDS });
  expect((await append()).rows).toBe(3);
  await addDay(2);
  expect((await append()).rows).toBe(4);
});

test.each(["parquet", "csv"])("each day of %s is added once, after the others", async (extension) => {
  const { at, addDay, write, append } = await daily(IDS, extension);
  expect(await append()).toMatchObject({ rows: 30, warnings: [] });
  const first = readFileSync(at("out/part-00000.parquet"));
  await addDay(2);
  await addDay(3);
  expect(await append()).toMatchObject({
    rows: 60,
    warnings: [expect.stringMatching(/1\.\w+": already in .* skipped/)],
  });
  expect((await append()).rows).toBe(0);
  await write("whole");
  expect(await readRows(at("out"))).toEqual(await readRows(at("whole")));
  expect(readFileSync(at("out/part-00000.parquet"))).toEqual(first);
  expect(JSON.parse(readFileSync(at("out/_SUCCESS"))).rows).toBe(90);
  expect(existsSync(at("out/_millrace"))).toBe(false);
});

test.each([
  [{ partitionBy: "user", shuffle: 1 }],
  [{ split: { train: 0.5, valid: 0.5 }, splitBy: "id" }],
  [{ split: { odd: "id % 2 = 1", even: "true" } }],
])("with %j, an output that was written plainly takes an updated workflow's rows", async (layout) => {
  const { at, addDay, workflow, logs, write, append } = await daily(IDS);
  await write("out", layout);
  await addDay(2);
  await workflow.update(await logs());
  await append(layout);
  await write("whole", layout);
  expect(await allRows(at("out"))).toEqual(await allRows(at("whole")));
  await expect(append()).rejects.toThrow(/but this job has no partitions and no split. Give the same layout/);
});

test.each([
  ["parquet", {}],
  ["csv", { split: { odd: "id % 2 = 1", even: "true" } }],
])("windows over %s see the skipped inputs, with %j", async (extension, layout) => {
  tune({ taskRows: 17 });
  const { at, addDay, workflow, write, append } = await daily(HISTORY, extension);
  await append(layout);
  await addDay(2);
  await append(layout);
  await write("whole", layout);
  expect(await allRows(at("out"))).toEqual(await allRows(at("whole")));
  await addDay(3);
  const alone = workflow.transform(await Dataset.open(at("logs", `3.${extension}`)));
  const { warnings } = await alone.toParquet(at("out"), { append: true, ...layout });
  expect(warnings).toEqual([expect.stringMatching(/saw only this job's rows/)]);
});

test("rows in memory, and the rows that a condition chooses, are added once", async () => {
  const { at, addDay, logs } = await daily(IDS);
  const counts = [];
  for (const id of [1, 2, 1])
    counts.push((await Dataset.fromRows([{ id }]).toParquet(at("rows"), { append: true })).rows);
  await addDay(2);
  const add = async (condition) => (await logs()).filter(condition).toParquet(at("out"), { append: true });
  for (const day of [1, 2, 1]) counts.push((await add(`day = ${day}`)).rows);
  expect(counts).toEqual([1, 1, 0, 30, 30, 0]);
  expect(readdirSync(at("out")).filter((name) => name.startsWith("part"))).toHaveLength(2);
  expect((await add("id = 100")).warnings.join()).toMatch(/under another condition/);
  await expect((await logs()).toParquet(at("out"), { append: true })).rejects.toThrow(/already holds some rows of/);
});

test("a condition still tells a file's rows apart once they have been transformed", async () => {
  const { at, workflow, logs } = await daily(IDS);
  const half = async (parity) => workflow.transform((await logs()).filter(`id % 2 = ${parity}`)).select("id");
  const second = new Workflow({ branches: [{ columns: ["id"], ops: [{ op: "Categorify" }] }] });
  await second.fit(await half(0));
  const [added, updated] = [[], []];
  for (const parity of [0, 1, 0]) {
    added.push((await (await half(parity)).toParquet(at("out"), { append: true })).rows);
    updated.push((await second.update(await half(parity))).rows);
  }
  expect({ added, updated }).toEqual({ added: [15, 15, 0], updated: [0, 15, 0] });
  expect(await allRows(at("out"))).toHaveLength(30);
  expect((await second.vocabulary("id")).size).toBe(30);
});

test("a job that is stopped before it publishes, or while it does, adds its rows once", async () => {
  const { at, addDay, write, append } = await daily(IDS);
  await append();
  await addDay(2);
  await expect(append({ beforePublish: () => Promise.reject(new Error("stopped")) })).rejects.toThrow("stopped");
  // A folder in the way of its file stops the job after the publication has begun.
  const block = async () => void mkdirSync(at("out/part-00001.parquet/in-the-way"), { recursive: true });
  await expect(append({ beforePublish: block })).rejects.toThrow();
  expect(existsSync(at("out/_SUCCESS"))).toBe(false);
  rmSync(at("out/part-00001.parquet"), { recursive: true });
  await addDay(3);
  expect((await append()).rows).toBe(30);
  await write("whole");
  expect(await readRows(at("out"))).toEqual(await readRows(at("whole")));
});

test("what would double rows or mix meanings is refused, and changes nothing", async () => {
  const { at, addDay, workflow, logs, append } = await daily(IDS);
  await append();
  const before = await readRows(at("out"));
  await expect(append({ overwrite: true })).rejects.toThrow(/append keeps .* overwrite replaces/);
  await addDay(2);
  const other = new Workflow(IDS);
  await other.fit(await logs());
  await expect(other.transform(await logs()).toParquet(at("out"), { append: true })).rejects.toThrow(
    /another workflow or fit/,
  );
  const wider = await writeQuery(at("wider.parquet"), "SELECT 1::BIGINT AS id, 0.5::DOUBLE AS day, 'u' AS user");
  await expect(workflow.transform(await Dataset.open(wider)).toParquet(at("out"), { append: true })).rejects.toThrow(
    /"day"/,
  );
  await addDay(1, 31);
  await expect(append()).rejects.toThrow(/1\.parquet has changed since it was added/);
  const { inputs: _, ...marker } = JSON.parse(readFileSync(at("out/_SUCCESS")));
  writeFileSync(at("out/_SUCCESS"), JSON.stringify(marker));
  await expect(append()).rejects.toThrow(/does not record its inputs/);
  rmSync(at("out/_SUCCESS"));
  await expect(append()).rejects.toThrow(/is not an output of Millrace/);
  expect(await readRows(at("out"))).toEqual(before);
});

test("the command says what it skips", async () => {
  const { at, addDay, workflow, append } = await daily(IDS);
  await append();
  await workflow.save(at("saved"));
  await addDay(2);
  const { status, stderr } = await cli([
    "transform",
    at("logs"),
    "--workflow",
    at("saved"),
    "--out",
    at("out"),
    "--append",
  ]);
  expect({ status, stderr }).toEqual({ status: 0, stderr: expect.stringMatching(/already in .* skipped/) });
  expect(await readRows(at("out"))).toHaveLength(60);
});

test("new rows are found behind history that a leading Filter drops whole", async () => {
  const { at, addDay, write, append } = await daily({ ...HISTORY, before: [{ op: "Filter", where: "day > 1" }] });
  await addDay(2);
  await append();
  await addDay(3);
  expect((await append()).rows).toBe(30);
  await write("whole");
  expect(await allRows(at("out"))).toEqual(await allRows(at("whole")));
});
