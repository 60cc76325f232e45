import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { tableFromArrays, tableToIPC } from "apache-arrow";
import { categorify, Dataset, select, Workflow } from "millrace";
import { expect, onTestFinished, test } from "vitest";
import { readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";

const PLACES = {
  // The number of values, in the header of the first page.
  header: () => 17,
  page: (bytes) => bytes.length - 8 - bytes.readUInt32LE(bytes.length - 8) - 1,
  // The writer's name, which decodes whatever it holds.
  footer: (bytes) => bytes.lastIndexOf("millrace version"),
  middle: (bytes) => bytes.length >> 1,
};

const isParquet = (bytes) => bytes.toString("latin1", bytes.length - 4) === "PAR1";
const isSealed = (bytes) => isParquet(bytes) && bytes.includes("millrace.header-checksums");

/** Flips one bit of one scratch file, and leaves its size and time as they were. */
function damageOnce(at, place, isTarget = isSealed) {
  let isDone = false;
  return () => {
    for (const name of isDone ? [] : readdirSync(at("scratch"), { recursive: true })) {
      const path = at("scratch", name);
      if (!/\/(spill|tables)\/(\w+\/)*[\w-]+(\.parquet)?$/.test(name) || !statSync(path).isFile()) continue;
      const bytes = readFileSync(path);
      if (!isTarget(bytes)) continue;
      execFileSync("touch", ["-r", path, at("time")]);
      bytes[PLACES[place](bytes)] ^= 2;
      writeFileSync(path, bytes, { flag: "r+" });
      execFileSync("touch", ["-r", at("time"), path]);
      isDone = true;
      return;
    }
  };
}

async function expectRepair(at, write, damage) {
  const options = { threads: 1, scratch: at("scratch") };
  await write(at("clean"), options);
  const { warnings } = await write(at("out"), options, damage);
  expect(warnings).toEqual([expect.stringMatching(/scratch file .* was damaged, and was computed again/)]);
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
  const damage = damageOnce(at, "middle", (bytes) => !isParquet(bytes));
  await expectRepair(at, converting(await Dataset.open(at("g.bed"))), damage);
});

test("a barrier's table is computed again", async () => {
  tune({ taskRows: 300 });
  const at = workspace();
  const groups = { op: "Groupby", groupbyCols: ["c0"], aggs: { c1: ["sum"] } };
  const spec = { branches: [{ columns: ["c0", "c1"], ops: [groups, { op: "LogOp" }] }] };
  await expectRepair(at, running(spec, await numbers(at)), damageOnce(at, "page"));
});

test("rows that were transformed ahead of a shuffle are transformed again", async () => {
  tune({ taskRows: 300 });
  const at = workspace();
  const spec = { branches: [{ columns: ["c0", "c1"], ops: [{ op: "Filter", where: "c0 > 9" }] }] };
  await expectRepair(at, running(spec, await numbers(at), { shuffle: true }), damageOnce(at, "header"));
});

test("a split that another job reads is made again", async () => {
  tune({ taskRows: 300 });
  const at = workspace();
  const { train } = (await numbers(at)).split({ train: 0.8, test: 0.2 }, { by: "c0" });
  await expectRepair(at, converting(train), damageOnce(at, "page"));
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
