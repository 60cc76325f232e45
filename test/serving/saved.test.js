import { cpSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { categorify, Dataset, select, Workflow } from "millrace";
import { Workflow as PortableWorkflow } from "millrace/runtime";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { readRows } from "../support/duckdb.js";
import { fixture, workspace } from "../support/files.js";
import { column, fileOf, fitted, savedFiles } from "./helpers.js";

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
  ["a newer format", edit((document) => (document.formatVersion = 2)), /format version 2.*Upgrade Millrace/],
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
