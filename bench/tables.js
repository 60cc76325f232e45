// The Criteo job from a Delta Lake table beside the same files as a folder, and the planning of a table of many files.
// Usage: npm run bench:tables -- [--rounds N] [--files N] [criteo] [plan]

import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { pythonIn, required } from "../test/support/programs.js";
import { DeltaWriter } from "../test/tables/delta-writer.js";
import { CRITEO_SPEC, criteoFile, peerScript } from "./support/criteo-data.js";
import {
  benchPath,
  bestInTurn,
  chosenCases,
  figures,
  freshPath,
  measure,
  millrace,
  printMachine,
  printTable,
  verdict,
} from "./support/measure.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "3" }, files: { type: "string", default: "100000" } },
});

function deltalake(code, folder) {
  const python = required(pythonIn("deltalake"), "deltalake", "install-table-writers.sh");
  execFileSync(python, ["-c", `import sys, deltalake; folder = sys.argv[1]; ${code}`, folder]);
}

async function criteo() {
  const [folder, table] = [freshPath("criteo-folder"), freshPath("criteo-delta")];
  for (const place of [folder, table]) cpSync(criteoFile(4_000_000), join(place, "part-0.parquet"));
  deltalake("deltalake.convert_to_deltalake(folder)", table);
  const run = (input, out) => () => measure(millrace("run", input, "--workflow", CRITEO_SPEC, "--out", freshPath(out)));
  const best = await bestInTurn(
    { Folder: run(folder, "out-folder"), "Delta Lake": run(table, "out-delta") },
    Number(values.rounds),
  );
  await measure(peerScript("compare.py", benchPath("out-folder"), benchPath("out-delta")));
  printTable(
    ["Criteo, 4M rows", "Wall", "CPU", "Peak RSS"],
    Object.entries(best).map(([name, used]) => [name, ...figures(used)]),
  );
  console.log(`Within 10% of the folder: ${verdict(best["Delta Lake"].seconds <= 1.1 * best.Folder.seconds)}.\n`);
}

/** Only the log is written, in one commit, with statistics for all of Criteo's columns. */
function writeLargeLog(folder, files) {
  const numbered = (letter, count) => Array.from({ length: count }, (_, at) => `${letter}${at + 1}`);
  const names = ["label", ...numbered("I", 13), ...numbered("C", 26)];
  const each = (value) => Object.fromEntries(names.map((name) => [name, value]));
  const table = new DeltaWriter(folder).create({ ...each("integer"), day: "integer" }, { partitionColumns: ["day"] });
  for (let at = 0; at < files; at++) {
    const day = String(at % 1000);
    const stats = JSON.stringify({ numRecords: 1e6, minValues: each(at), maxValues: each(at + 9), nullCount: each(0) });
    const path = `day=${day}/part-00000-${crypto.randomUUID()}-c000.snappy.parquet`;
    const add = { path, partitionValues: { day }, size: 1e8, modificationTime: at, dataChange: true, stats };
    appendFileSync(table.logPath(1), `${JSON.stringify({ add })}\n`);
  }
}

async function plan() {
  const folder = freshPath("many-files-delta");
  mkdirSync(folder);
  writeLargeLog(folder, Number(values.files));
  const planned = (...flags) =>
    measure(millrace("plan", folder, "--workflow", CRITEO_SPEC, "--memory", "256MiB", ...flags));
  const results = [];
  for (const from of ["one commit", "a checkpoint"]) {
    if (from === "a checkpoint") deltalake("deltalake.DeltaTable(folder).create_checkpoint()", folder);
    results.push(
      [`From ${from}`, await planned()],
      [`From ${from}, by statistics`, await planned("--where", "I1 > 5000")],
    );
  }
  rmSync(folder, { recursive: true });
  printTable(
    [`Planning ${values.files} files`, "Wall", "CPU", "Peak RSS"],
    results.map(([name, used]) => [name, ...figures(used)]),
  );
  console.log(`Within 256 MiB: ${verdict(results.every(([, { peakBytes }]) => peakBytes <= 256 * 2 ** 20))}.\n`);
}

const CASES = { criteo, plan };
const chosen = chosenCases(positionals, Object.keys(CASES));
printMachine();
for (const name of chosen) await CASES[name]();
