import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { tableFromArrays, tableToIPC } from "apache-arrow";
import { categorify, Dataset, select, Workflow } from "millrace";
import { expect, onTestFinished, test, vi } from "vitest";
import { readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { SPILL_EVERYTHING, tune } from "../support/jobs.js";

const REPAIRED = [expect.stringMatching(/scratch file .* was damaged, and was computed again/)];

const PLACES = {
  // The number of values, in the header of the first page.
  header: () => 17,
  firstPage: () => 100,
  page: (bytes) => bytes.length - 8 - bytes.readUInt32LE(bytes.length - 8) - 1,
  // The writer's name, which decodes whatever it holds.
  footer: (bytes) => bytes.lastIndexOf("millrace version"),
  middle: (bytes) => bytes.length >> 1,
};

const isParquet = (bytes) => bytes.toString("latin1", bytes.length - 4) === "PAR1";
const isBlocks = (bytes) => bytes.length > 0 && !isParquet(bytes);
const isSealed = (bytes) => isParquet(bytes) && bytes.includes("millrace.header-checksums");

/** The job goes on meanwhile, and may remove a file that was just listed. */
function readIfFile(path) {
  try {
    return statSync(path).isFile() ? readFileSync(path) : undefined;
  } catch (error) {
    if (error.code === "ENOENT") return undefined;
    throw error;
  }
}

/** Flips one bit of one scratch file, and leaves its size and time as they were. */
function damageOnce(at, place, isTarget = isSealed) {
  let isDone = false;
  return () => {
    for (const name of isDone ? [] : readdirSync(at("scratch"), { recursive: true })) {
      const path = at("scratch", name);
      if (!/\/(spill|tables)\/(\w+\/)*[\w-]+(\.parquet)?$/.test(name)) continue;
      const bytes = readIfFile(path);
      if (!bytes || !isTarget(bytes)) continue;
      execFileSync("touch", ["-r", path, at("time")]);
      bytes[PLACES[place](bytes)] ^= 2;
      writeFileSync(path, bytes, { flag: "r+" });
      execFileSync("touch", ["-r", at("time"), path]);
      isDone = true;
      break;
    }
    return isDone;
  };
}

async function expectRepair(at, write, damage) {
  const options = { threads: 1, scratch: at("scratch") };
  await write(at("clean"), options);
  const { warnings } = await write(at("out"), options, damage);
  expect(warnings).toEqual(REPAIRED);
  expect(await readRows(at("out"))).toEqual(await readRows(at("clean")));
}

const converting = (dataset) => (out, options, onProgress) => dataset.toParquet(out, { ...options, onProgress });

function running(branches, dataset, layout = {}) {
  return async (out, options, onProgress) => {
    const workflow = new Workflow(branches, options);
    onTestFinished(() => workflow.dispose());
    await workflow.fit(dataset);
    return workflow.transform(dataset).toParquet(out, { ...layout, onProgress });
  };
}

async function numbers(at, columns = 2) {
  const list = Array.from({ length: columns }, (_, column) => `(i * ${column + 1}) % 97 AS c${column}`);
  await writeQuery(at("data.parquet"), `SELECT ${list} FROM range(3000) t(i)`);
  return Dataset.open(at("data.parquet"));
}

test.each(["header", "page", "footer"])("converted text is parsed again after damage to a %s", async (place) => {
  tune({ taskRows: 300 });
  const at = workspace();
  writeFileSync(at("data.csv"), `a,b\n${Array.from({ length: 2000 }, (_, row) => `${row},s${row % 7}\n`).join("")}`);
  await expectRepair(at, converting(await Dataset.open(at("data.csv"))), damageOnce(at, place));
});

test("converted Arrow is read again", async () => {
  const at = workspace();
  for (const name of ["a", "b"])
    writeFileSync(at(`${name}.arrow`), tableToIPC(tableFromArrays({ n: Int32Array.of(1, 2, 3) }), "file"));
  await expectRepair(at, converting(await Dataset.open(at("*.arrow"))), damageOnce(at, "page"));
});

test("a transposed PLINK file is transposed again", async () => {
  tune({ taskRows: 8, tableBytes: 5000 });
  const at = workspace();
  const lines = (length, line) => Array.from({ length }, (_, row) => line(row)).join("\n");
  writeFileSync(at("g.bed"), Buffer.from([0x6c, 0x1b, 1, ...Array.from({ length: 10 * 1001 }, (_, byte) => byte)]));
  writeFileSync(
    at("g.bim"),
    lines(1001, (row) => `1 rs${row} 0 ${row} A G`),
  );
  writeFileSync(
    at("g.fam"),
    lines(40, (row) => `f s${row} 0 0 1 -9`),
  );
  const damage = damageOnce(at, "middle", isBlocks);
  await expectRepair(at, converting(await Dataset.open(at("g.bed"))), damage);
});

test("a barrier's table is computed again", async () => {
  tune({ taskRows: 300 });
  const at = workspace();
  const groups = { op: "Groupby", groupbyCols: ["c0"], aggs: { c1: ["sum"] } };
  const spec = { branches: [{ columns: ["c0", "c1"], ops: [groups, { op: "Categorify" }] }] };
  await expectRepair(at, running(spec, await numbers(at)), damageOnce(at, "page"));
});

test("rows that were transformed ahead of a shuffle are transformed again", async () => {
  tune({ taskRows: 300 });
  const at = workspace();
  const spec = { branches: [{ columns: ["c0", "c1"], ops: [{ op: "Filter", where: "c0 > 9" }] }] };
  await expectRepair(at, running(spec, await numbers(at), { shuffle: true }), damageOnce(at, "header"));
});

test("the bitmap of a split that another job reads is made again", async () => {
  tune({ taskRows: 300 });
  const at = workspace();
  const { train } = (await numbers(at)).split({ train: 0.8, test: 0.2, by: "c0" });
  await expectRepair(at, converting(train), damageOnce(at, "middle", isBlocks));
});

test("text that a fit parsed is parsed again by the transform", async () => {
  const at = workspace();
  writeFileSync(at("data.csv"), "a\nx\ny\nx\n");
  const write = running([select("a").pipe(categorify())], await Dataset.open(at("data.csv")));
  await expectRepair(
    at,
    (out, options, damage) => write(out, { ...options, scratch: damage ? at("scratch") : at("other") }, damage),
    damageOnce(at, "page"),
  );
});

test.each(["header", "page", "footer"])("a piece with a damaged %s is not copied into the output", async (place) => {
  tune({ tableBytes: 2048 });
  const at = workspace();
  await expectRepair(at, running([select("c*").pipe(categorify())], await numbers(at, 6)), damageOnce(at, place));
  for (const name of readdirSync(at("out")).filter((name) => name.endsWith(".parquet")))
    expect(isSealed(readFileSync(at("out", name)))).toBe(false);
});

const FORMATS = [
  ["blocks", "middle", isBlocks],
  ["Parquet", "page", isSealed],
];

async function keys(at) {
  writeFileSync(at("data.csv"), `a\n${Array.from({ length: 1500 }, (_, row) => `k${(row * row) % 701}\n`).join("")}`);
  return Dataset.open(at("data.csv"));
}

function encoding(at) {
  const workflow = new Workflow([select("a").pipe(categorify())], { threads: 1, scratch: at("scratch") });
  onTestFinished(() => workflow.dispose());
  return workflow;
}

test.each(FORMATS)("a fit gives the same vocabulary after damage to %s", async (_, place, isTarget) => {
  tune({ ...SPILL_EVERYTHING, taskRows: 300 });
  const at = workspace();
  const [clean, repaired] = [encoding(workspace()), encoding(at)];
  await clean.fit(await keys(at));
  const { warnings } = await repaired.fit(await keys(at), { onProgress: damageOnce(at, place, isTarget) });
  expect(warnings).toEqual(REPAIRED);
  expect(await repaired.vocabulary("a")).toEqual(await clean.vocabulary("a"));
});

test("a shuffle's blocks are written again", async () => {
  tune({ taskRows: 300, tableBytes: 2048 });
  const at = workspace();
  const write = running([select("c0", "c1")], await numbers(at), { shuffle: true });
  await expectRepair(at, write, damageOnce(at, "middle", isBlocks));
});

test.each(FORMATS)("a stream gives each row once, in order, after damage to %s", async (_, place, isTarget) => {
  tune({ taskRows: 300 });
  const at = workspace();
  const lines = Array.from({ length: 3000 }, (_, row) => `row ${row}`);
  writeFileSync(at("data.csv"), `a\n${lines.join("\n")}`);
  // Rows that are yet to be read: the next task's blocks, or the last of the converted text.
  const ahead = () => String(isTarget === isBlocks ? progress.at(-1) + 350 : lines.length - 1);
  const isAhead = (bytes) => isTarget(bytes) && bytes.includes(ahead());
  const damage = damageOnce(at, place, isAhead);
  const [values, progress] = [[], []];
  const onProgress = ({ stage, rows }) => stage === "stream" && progress.push(rows);
  const dataset = await Dataset.open(at("data.csv"));
  for await (const batch of dataset.batches({ size: 100, threads: 1, scratch: at("scratch"), onProgress })) {
    values.push(...batch.getChild("a"));
    if (values.length === 1100) await vi.waitFor(() => expect(damage()).toBe(true), { timeout: 30_000 });
  }
  expect(values).toEqual(lines);
  // It started over.
  expect(new Set(progress).size).toBeLessThan(progress.length);
});

test.each(["header", "firstPage", "footer"])(
  "damage to a fitted table's %s is an error that names the file",
  async (place) => {
    const at = workspace();
    const [workflow, dataset] = [encoding(at), await keys(at)];
    await workflow.fit(dataset);
    damageOnce(at, place, (bytes) => isParquet(bytes) && !isSealed(bytes))();
    await expect(workflow.transform(dataset).toParquet(at("out"))).rejects.toThrow(/scratch.*tables.*checksum/);
    await expect(workflow.vocabulary("a")).rejects.toThrow(/scratch.*tables.*checksum/);
    await expect(workflow.save(at("saved"))).rejects.toThrow(/scratch.*tables/);
  },
);

test("input whose page does not match its checksum is refused", async () => {
  const at = workspace();
  await (await numbers(at)).toParquet(at("input"), { compression: "none" });
  const path = at("input", "part-00000.parquet");
  const bytes = readFileSync(path);
  bytes[PLACES.page(bytes)] ^= 2;
  writeFileSync(path, bytes);
  await expect((await Dataset.open(path)).toParquet(at("out"))).rejects.toThrow(
    /part-00000\.parquet, column "c1".*does not match its checksum/,
  );
});
