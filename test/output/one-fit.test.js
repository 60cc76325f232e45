// An output folder holds the whole result of one fit.
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { categorify, Dataset, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { workflowOf, writeFiles } from "../input/support.js";
import { disposed } from "../serving/helpers.js";
import { cli } from "../support/cli.js";
import { fixture, workspace } from "../support/files.js";

const BY_DAY = { partitionBy: "day", overwrite: true };
const day = (number, ...users) => Dataset.fromRows(users.map((u) => ({ u, day: number })));
const rowsIn = async (folder) => (await Dataset.open(folder)).head(100);

async function fittedOn(dataset) {
  const workflow = workflowOf([select("u").pipe(categorify()), select("day")]);
  await workflow.fit(dataset);
  return workflow;
}

test("a second fit's partition is refused, and neither the output nor the saved workflow changes", async () => {
  const at = writeFiles({
    "1.csv": "u,day\nann,1\nann,1\nbob,1\n",
    "2.csv": "u,day\nbob,2\nbob,2\ncy,2\n",
    "spec.yaml": "branches: [{ columns: [u], ops: [{ op: Categorify }] }, { columns: [day] }]",
  });
  const flags = "--workflow spec.yaml --out out --save saved --partition-by day --overwrite".split(" ");
  const daily = (file) => cli(["run", file, ...flags], { cwd: at() });
  expect((await daily("1.csv")).status).toBe(0);
  expect(await daily("2.csv")).toMatchObject({ status: 2, stderr: expect.stringMatching(/day=1.*another fit/) });
  expect((await rowsIn(at("out"))).map(({ u }) => u)).toEqual([3, 3, 4]);
  expect((await (await Workflow.load(at("saved"))).vocabulary("u")).values).toEqual(["ann", "bob"]);
  expect(readdirSync(at("out")).sort()).toEqual([".merlin", "_SUCCESS", "day=1"]);
});

test("an update is the same fit, but two updates of one workflow that both give out ids are not", async () => {
  const at = workspace();
  const workflow = await fittedOn(day(1, "ann"));
  await workflow.save(at("first"));
  await workflow.transform(day(1, "ann")).toParquet(at("out"), BY_DAY);
  await workflow.update(day(2, "bob"));
  await workflow.transform(day(2, "bob")).toParquet(at("out"), BY_DAY);

  const earlier = disposed(await Workflow.load(at("first")));
  await earlier.transform(day(3, "ann")).toParquet(at("out"), BY_DAY);
  expect((await Dataset.open(at("out"))).schema[0].properties.embedding_sizes.cardinality).toBe(5);
  await earlier.update(day(4, "cy"));
  await expect(earlier.transform(day(4, "cy")).toParquet(at("out"), BY_DAY)).rejects.toThrow(/another fit/);
  expect((await rowsIn(at("out"))).map(({ u }) => u)).toEqual([3, 4, 3]);
});

test("another fit may replace every partition, and is recognised behind a split", async () => {
  const out = workspace()("out");
  await (await fittedOn(day(1, "ann"))).transform(day(1, "ann")).toParquet(out, BY_DAY);
  const other = await fittedOn(day(1, "bob"));
  const { all } = other.transform(day(2, "bob")).split({ all: 1 });
  await expect(all.toParquet(out, BY_DAY)).rejects.toThrow(/another fit/);
  await other.transform(day(1, "bob")).toParquet(out, BY_DAY);
  await all.toParquet(out, BY_DAY);
  expect(await rowsIn(out)).toHaveLength(2);
});

test.each([
  [{ x: "text" }, /day=1 would stay, but has "x" as int64, not string/],
  [{ x: 1, y: 1 }, /has no column "y"/],
])("a partition with the columns of %j is refused", async (row, message) => {
  const out = workspace()("out");
  await Dataset.fromRows([{ day: 1, x: 1 }]).toParquet(out, BY_DAY);
  await expect(Dataset.fromRows([{ day: 2, ...row }]).toParquet(out, BY_DAY)).rejects.toThrow(message);
  expect(await rowsIn(out)).toEqual([{ day: 1, x: 1 }]);
});

test("a folder that the first release wrote reads, and its partitions are replaced under their new names", async () => {
  const out = workspace()("out");
  cpSync(fixture("outputs/first-release"), out, { recursive: true });
  const cities = async () => Object.fromEntries((await rowsIn(out)).map(({ city, n }) => [n, city]));
  expect(await cities()).toEqual({ 1: "Zürich", 2: "", 3: "x" });
  await Dataset.fromRows([{ city: "Zürich", n: 4 }]).toParquet(out, { partitionBy: "city", overwrite: true });
  expect(await cities()).toEqual({ 2: "", 3: "x", 4: "Zürich" });
});

test("partitions keep their types and their case, and say what other engines will change", async () => {
  const at = workspace();
  const write = (name, keys) =>
    Dataset.fromRows(keys.map((k, n) => ({ k, n }))).toParquet(at(name), { partitionBy: "k", overwrite: true });
  const keysIn = async (name) => (await rowsIn(at(name))).sort((a, b) => a.n - b.n).map(({ k }) => k);
  for (const [name, keys] of [["true", "false"], ["2024-01-05"], [1.5, 2], [true], [new Date(1)]].entries()) {
    await write(`typed-${name}`, keys);
    expect(await keysIn(`typed-${name}`)).toEqual(keys);
  }
  expect((await write("codes", ["007", "8"])).warnings).toEqual([expect.stringMatching(/"k".*"007"/)]);
  expect((await write("empty", ["", null, "x"])).warnings).toEqual([expect.stringMatching(/"k" has empty text/)]);
  expect(await keysIn("empty")).toEqual([null, null, "x"]);
  for (const keys of [["paris"], ["Paris"], ["Paris"]]) await write("cased", keys);
  expect(readdirSync(at("cased")).filter((name) => name.startsWith("k="))).toEqual(["k=%50aris", "k=paris"]);
});

test("a half-published folder is refused as input in every way, until it is recovered", async () => {
  const at = workspace();
  const out = at("my out");
  const write = (v, folder) => Dataset.fromRows([1, 2].map((d) => ({ v, d }))).toParquet(folder, { partitionBy: "d" });
  await write("old", out);
  await write("new", at("new"));
  // As a job leaves it that is killed after moving its first file.
  const { files } = JSON.parse(readFileSync(at("new/_SUCCESS")));
  cpSync(at("new"), `${out}/_millrace/staged/job`, { recursive: true });
  writeFileSync(
    `${out}/_millrace/publication.json`,
    JSON.stringify({ job: "job", rows: 2, add: files, remove: [], files }),
  );
  rmSync(`${out}/_SUCCESS`);
  renameSync(`${out}/_millrace/staged/job/${files[0]}`, `${out}/${files[0]}`);

  for (const input of [out, `${out}/d=*`, `${out}/d=1`, `${out}/${files[0]}`, dirname(out)])
    await expect(Dataset.open(input)).rejects.toThrow(`millrace recover '${out}'`);
  expect((await cli(["recover", out])).status).toBe(0);
  expect((await rowsIn(out)).map(({ v }) => v)).toEqual(["new", "new"]);
  expect(existsSync(`${out}/_millrace`)).toBe(false);
  expect((await cli(["recover", at("nowhere")])).status).toBe(2);
});

test("a partition column of another type is refused", async () => {
  const out = workspace()("out");
  const write = (...days) => Dataset.fromRows(days.map((day) => ({ day, n: 1 }))).toParquet(out, BY_DAY);
  await write("007", "08");
  await expect(write(7)).rejects.toThrow(/has "day" as string, not int64/);
  expect((await rowsIn(out)).map(({ day }) => day)).toEqual(["007", "08"]);
});

test("another fit is refused in a partition's folder under an output, at any depth and through a link", async () => {
  const at = workspace();
  const [first, other] = [await fittedOn(day(1, "ann")), await fittedOn(day(2, "bob"))];
  const write = (workflow, path) => workflow.transform(day(2, "bob")).select("u").toParquet(at(path));
  await first.transform(day(1, "ann")).toParquet(at("out"), BY_DAY);
  for (const path of ["out/day=2", "out/day=2/hour=3"])
    await expect(write(other, path)).rejects.toThrow(/partition of .*out, which was written by another fit/);
  expect(readdirSync(at("out")).sort()).toEqual([".merlin", "_SUCCESS", "day=1"]);
  mkdirSync(at("out/day=2"));
  symlinkSync(at("out/day=2"), at("latest"));
  await expect(write(other, "latest")).rejects.toThrow(/another fit/);

  await first.update(day(2, "bob"));
  expect((await write(first, "out/day=2")).warnings).toEqual([]);
  expect((await rowsIn(at("out"))).map(({ u }) => u)).toEqual([3, 4]);
  const copied = await (await Dataset.open(at("out/day=2"))).toParquet(at("out/day=3"));
  expect(copied.warnings).toEqual([expect.stringMatching(/day=3 does not record the same fit/)]);
});

test("a partition's folder beside that of another fit gets a warning, and no other folder does", async () => {
  const at = workspace();
  const [first, other] = [await fittedOn(day(1, "ann")), await fittedOn(day(2, "bob"))];
  const warningsOf = async (workflow, path) =>
    (await workflow.transform(day(1, "ann")).toParquet(at(path), { overwrite: true })).warnings;
  expect(await warningsOf(other, "out/m=1/d=1")).toEqual([]);
  for (const path of ["out/m=1/d=1", "out/m=1/d=2"]) expect(await warningsOf(first, path)).toEqual([]);
  for (const path of ["out/plain", "out/fold=1", "out/m=3/plain"]) expect(await warningsOf(other, path)).toEqual([]);
  expect(await warningsOf(other, "out/m=2/d=1")).toEqual([expect.stringMatching(/same fit as .*m=1\/d=1/)]);
});
