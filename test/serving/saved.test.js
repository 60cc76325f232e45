import { cpSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { categorify, Dataset, normalize, select, Workflow } from "millrace";
import { Workflow as PortableWorkflow } from "millrace/runtime";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { readRows } from "../support/duckdb.js";
import { fixture, workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";
import { column, datasetOf, disposed, fileOf, fitted, plain, savedFiles } from "./helpers.js";

const VERSION_1 = fixture("saved-workflows", "version-1");

test("a workflow saved in format version 1 still gives the output that it did", async () => {
  const workflow = await Workflow.load(`${VERSION_1}/workflow`, { threads: 1 });
  const out = workspace()("out");
  await workflow.transform(await Dataset.open(`${VERSION_1}/apply.parquet`)).toParquet(out);
  expect(await readRows(out)).toEqual(await readRows(`${VERSION_1}/expected.parquet`));
  const report = await workflow.update(await Dataset.open(`${VERSION_1}/apply.parquet`));
  expect(report.cardinalities.user).toEqual({ before: 6, after: 7 });
  await workflow.dispose();
});

const EVERY_STATISTIC = ["version-1-every-statistic", "version-2", "version-2-join-by-key"];

test.each(EVERY_STATISTIC)("%s loads, transforms, serves, updates and saves again", async (name) => {
  const [at, saved] = [workspace(), fixture("saved-workflows", name)];
  const outputOf = async (workflow, out) => {
    await workflow.transform(await Dataset.open(`${saved}/apply.parquet`)).toParquet(at(out));
    return readRows(at(out));
  };
  const workflow = disposed(await Workflow.load(`${saved}/workflow`, { threads: 1 }));
  const expected = await readRows(`${saved}/expected.parquet`);
  expect(await outputOf(workflow, "out")).toEqual(expected);
  const portable = await PortableWorkflow.load(savedFiles(`${saved}/workflow`));
  await portable.prepare();
  expect(portable.transformRows(await readRows(`${saved}/apply.parquet`))).toEqual(plain(expected));

  cpSync(`${saved}/apply.parquet`, at("more.parquet"));
  await workflow.update(await Dataset.open(at("more.parquet")));
  await workflow.save(at("again"));
  expect(await outputOf(await Workflow.load(at("again")), "updated")).toEqual(
    await readRows(`${saved}/updated.parquet`),
  );
});

test("any changed byte of workflow.json is an error", async () => {
  const at = workspace();
  await (await fitted(select("x").pipe(normalize()), column([10, 20, 30]))).save(at());
  const bytes = readFileSync(at("workflow.json"));
  const accepted = [];
  for (const [place, byte] of bytes.entries()) {
    for (const other of [byte ^ 1, byte ^ 3, byte === 32 ? 9 : 32]) {
      const loading = PortableWorkflow.load({ "workflow.json": bytes.with(place, other) });
      await loading.then(
        () => accepted.push([place, other]),
        ({ message }) => expect(message).toContain("workflow.json"),
      );
    }
  }
  expect(accepted).toEqual([]);
  writeFileSync(at("workflow.json"), String(bytes).replace('"sum": "60"', '"sum": "40"'));
  await expect(Workflow.load(at())).rejects.toThrow(/workflow.json does not match its checksum/);
  writeFileSync(at("workflow.json"), String(bytes).replaceAll("\n", "\r\n"));
  await expect(Workflow.load(at())).rejects.toThrow(/line endings/);
});

test("a save that would undo someone else's update is refused, under any name of the folder", async () => {
  const at = workspace();
  const rows = (x) => Dataset.fromRows([{ x }]);
  const first = await fitted(select("x").pipe(categorify()), column(["ann"]));
  await first.save(at("saved"));
  symlinkSync(at("saved"), at("link"));
  const [a, b] = [disposed(await Workflow.load(at("saved"))), disposed(await Workflow.load(at("link")))];
  await a.update(rows("bob"));
  await b.update(rows("cy"));
  await a.save(at("saved"));
  for (const late of [b, first]) await expect(late.save(at("saved"))).rejects.toThrow(/saved by someone else/);
  expect((await (await Workflow.load(at("saved"))).vocabulary("x")).values).toEqual(["ann", "bob"]);
  await b.save(at("elsewhere"));
  await a.update(rows("di"));
  await a.save(at("saved"));
  await (await fitted(select("x").pipe(categorify()), column(["zed"]))).save(at("saved"));
});

test("a workflow whose tables a later save has removed says to load it again", async () => {
  const at = workspace();
  const rows = Dataset.fromRows([{ x: "cy" }]);
  const first = await fitted(select("x").pipe(categorify()), column(["ann"]));
  await first.save(at("saved"));
  const stale = disposed(await Workflow.load(at("saved")));
  await first.update(Dataset.fromRows([{ x: "bob" }]));
  await first.save(at("saved"));
  for (const use of [
    () => stale.update(rows),
    () => stale.transform(rows).head(),
    () => stale.transform(rows).toParquet(at("out")),
    () => stale.prepare(),
    () => stale.vocabulary("x"),
    () => stale.save(at("backup")),
  ])
    await expect(use()).rejects.toThrow(
      `The saved workflow at ${at("saved")} has changed since it was loaded. Load it`,
    );

  const fresh = disposed(await Workflow.load(at("saved")));
  expect(await fresh.transform(Dataset.fromRows([{ x: "bob" }])).head()).toEqual([{ x: 4 }]);
  rmSync(at("saved/vocabularies"), { recursive: true });
  await expect(fresh.prepare()).rejects.toThrow(/does not exist/);
});

test("a table in several parts transforms, serves, lists and updates as one", async () => {
  const at = workspace();
  const sql = "SELECT 'k' || range AS x FROM range(70000)";
  const whole = await fitted(select("x").pipe(categorify()), sql);
  tune({ partRows: 30_000, tableBytes: 400_000 });
  await (await fitted(select("x").pipe(categorify()), sql)).save(at("saved"));
  expect(readdirSync(at("saved/vocabularies"))).toHaveLength(3);
  const parts = disposed(await Workflow.load(at("saved")));
  const portable = await PortableWorkflow.load(savedFiles(at("saved")));
  await Promise.all([whole.prepare(), portable.prepare()]);
  expect(portable.transformRow({ x: "k9999" })).toEqual(whole.transformRow({ x: "k9999" }));
  const later = await datasetOf("SELECT 'k' || range * 9 AS x FROM range(9000)");
  for (const workflow of [whole, parts]) await workflow.update(later);
  expect(await parts.vocabulary("x")).toEqual(await whole.vocabulary("x"));
  expect(await parts.transform(later).head(9000)).toEqual(await whole.transform(later).head(9000));
});

test("a saved workflow works in another process after its folder has moved and its scratch has gone", async () => {
  const at = workspace();
  const workflow = await fitted(select("x").pipe(categorify()), column(["b", "a", "b"]), { scratch: at("scratch") });
  await workflow.save(at("here"));
  await workflow.dispose();
  rmSync(at("scratch"), { recursive: true });
  renameSync(at("here"), at("there"));
  await cli(["transform", await fileOf(column(["a", "b", "c"])), "--workflow", at("there"), "--out", at("out")]);
  expect(await readRows(at("out"))).toEqual([{ x: 4n }, { x: 3n }, { x: 2n }]);
});

const edit = (change) => (at) => {
  const document = JSON.parse(readFileSync(at("workflow.json"), "utf8"));
  change(document, Object.values(document.statistics));
  writeFileSync(at("workflow.json"), JSON.stringify(document));
};
const userTable = (at) =>
  at(
    "vocabularies",
    readdirSync(at("vocabularies")).find((name) => name.startsWith("user-")),
  );

test.each([
  ["a newer format", edit((document) => (document.formatVersion = 3)), /format version 3.*Upgrade Millrace/],
  ["no version", edit((document) => (document.formatVersion = "one")), /damaged/],
  ["cut JSON", (at) => writeFileSync(at("workflow.json"), '{"formatVersion": 1,'), /not valid JSON/],
  ["no statistics", edit((document) => (document.statistics = {})), /damaged: it lacks the statistics/],
  ["no table", edit((_, states) => delete states.find(({ table }) => table).table), /damaged/],
  ["a wrong sum", edit((_, states) => (states.find(({ summary }) => summary?.sum).summary.sum = "x")), /damaged/],
  ["an unknown type", edit((document) => (document.inputSchema[0].type.kind = "int128")), /damaged/],
  ["a path for a table", edit((_, states) => (states.find(({ table }) => table).table.file = "../x")), /damaged/],
  ["a lost table", (at) => rmSync(userTable(at)), /is missing. Copy the whole folder/],
  ["a changed table", (at) => writeFileSync(userTable(at), readFileSync(userTable(at)).fill(7, 30, 31)), /checksum/],
])("a saved workflow with %s is refused", async (_name, damage, message) => {
  const at = workspace();
  cpSync(`${VERSION_1}/workflow`, at(), { recursive: true });
  damage(at);
  await expect(Workflow.load(at())).rejects.toThrow(message);
  await expect(PortableWorkflow.load(savedFiles(at())).then((workflow) => workflow.prepare())).rejects.toThrow(message);
});
