// Peak resident size against the limit, measured from outside, with every output checked.
// Usage: npm run bench:memory -- [--scale 0.1] [CASE...]      The case "huge" runs only when it is named.

import { rmSync, statSync } from "node:fs";
import { parseArgs } from "node:util";
import { CRITEO_SPEC, cachedFile, criteoFile, peerScript } from "./support/criteo-data.js";
import {
  benchPath,
  chosenCases,
  figures,
  freshPath,
  measure,
  mebibytes,
  millrace,
  printMachine,
  printTable,
  specFile,
  verdict,
} from "./support/measure.js";
import { repeatGroups } from "./support/repeat-groups.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { scale: { type: "string", default: "1" } },
});
const scaled = (size) => Math.round(size * Number(values.scale));
const table = [];
const notes = [];

const specOf = (name, branches) => specFile(name, { branches });

function run(input, spec, out, ...flags) {
  return measure(
    millrace(
      "run",
      input,
      "--workflow",
      spec,
      "--out",
      freshPath(out),
      "--save",
      freshPath("memory-workflow"),
      "--json",
      ...flags,
    ),
  );
}

/** `reference` writes what the output must equal. By default that is Millrace with its default, ample limit. */
async function limited(about, input, spec, limit, reference = (out) => run(input, spec, out)) {
  const result = await run(input, spec, "memory-limited", "--memory", `${limit}MiB`);
  const other = await reference("memory-reference");
  await measure(peerScript("compare.py", benchPath("memory-limited"), benchPath("memory-reference")));
  for (const name of ["memory-limited", "memory-reference"]) rmSync(benchPath(name), { recursive: true });
  const { spilledBytes } = JSON.parse(result.stdout);
  table.push([
    about,
    `${limit} MiB`,
    ...figures(result),
    mebibytes(spilledBytes),
    verdict(result.peakBytes <= limit * 2 ** 20),
  ]);
  return { result, other };
}

/** Runs the job that `jobOf` gives for 1,000 of something, and for 10,000. */
async function inProportion(things, limit, jobOf) {
  const results = [];
  for (const size of [scaled(1000), scaled(10_000)])
    results.push((await limited(`${size} ${things}`, ...jobOf(size), limit)).result);
  const [time, memory] = ["seconds", "peakBytes"].map((figure) => results[1][figure] / results[0][figure]);
  notes.push(
    `Ten times the ${things} take ${time.toFixed(1)} times as long, target 13: ${verdict(time <= 13)}. ` +
      `They take ${memory.toFixed(1)} times the memory, target 10: ${verdict(memory <= 10)}.`,
  );
}

const everyColumn = (shape, extension) => (size) => [
  cachedFile(`${shape}-${size}${extension}`, "shapes.py", shape, size),
  specOf("wide.json", [
    { columns: ["C*"], ops: [{ op: "Categorify" }] },
    { columns: ["I*"], ops: [{ op: "Normalize" }] },
  ]),
];

const branchesOnOneColumn = (size) => [
  cachedFile("floats-10000.parquet", "shapes.py", "floats", 10_000),
  specOf(
    "branches.json",
    Array.from({ length: size }, (_, at) => ({
      columns: ["x"],
      ops: [{ op: "Clip", maxValue: (at + 1) / size }, { op: "Normalize" }, { op: "Rename", postfix: `_${at}` }],
    })),
  ),
];

/** The commands whose time and memory must follow the width of a job. */
const commandsOn = (input, spec) => ({
  plan: ["plan", input, "--workflow", spec],
  fit: ["fit", input, "--workflow", spec, "--save", freshPath("memory-workflow")],
  transform: ["transform", input, "--workflow", benchPath("memory-workflow"), "--out", freshPath("memory-limited")],
  "--out -": ["transform", input, "--workflow", benchPath("memory-workflow"), "--out", "-"],
});

/** Ten times the width may take up to thirteen times the CPU time and the memory. `jobOf` gives an input and a spec. */
async function byWidth(unit, jobOf, limit) {
  const results = [];
  for (const size of [scaled(1000), scaled(10_000)]) {
    const measured = {};
    for (const [name, args] of Object.entries(commandsOn(...jobOf(size)))) {
      measured[name] = await measure(millrace(...args, "--memory", `${limit}MiB`));
      const held = verdict(measured[name].peakBytes <= limit * 2 ** 20);
      table.push([`${size} ${unit}, ${name}`, `${limit} MiB`, ...figures(measured[name]), "", held]);
    }
    results.push(measured);
  }
  for (const name of Object.keys(results[0])) {
    const [time, memory] = ["cpuSeconds", "peakBytes"].map((key) => results[1][name][key] / results[0][name][key]);
    notes.push(
      `Ten times the ${unit}, ${name}: ${time.toFixed(1)} times the CPU time and ${memory.toFixed(1)} times the memory, target 13: ${verdict(Math.max(time, memory) <= 13)}.`,
    );
  }
}

const shortTable = (columns) => cachedFile(`short-${columns}.parquet`, "shapes.py", "short", columns);

/** Each has a name, and reads one of a hundred columns through the first. */
const manyBranches = (count) => [
  { name: "all", columns: ["I*"], output: false },
  ...Array.from({ length: count }, (_, at) => ({
    name: `b${at}`,
    from: ["all"],
    columns: [`I${at % 100}`],
    ops: [{ op: "Clip", maxValue: at }, { op: "Normalize" }, { op: "Rename", postfix: `_${at}` }],
  })),
];

const CASES = {
  group: () =>
    limited("Criteo, 4M rows in one row group", criteoFile(scaled(4e6), "int", scaled(4e6)), CRITEO_SPEC, 256),
  strings() {
    const input = cachedFile(`strings-${scaled(3e7)}.parquet`, "shapes.py", "strings", scaled(3e7));
    return limited(
      "30M rows, 20M distinct strings",
      input,
      specOf("strings.json", [{ columns: ["key"], ops: [{ op: "Categorify" }] }]),
      256,
    );
  },
  async large() {
    const { result: small } = await limited("Criteo, 4M rows", criteoFile(scaled(4e6)), CRITEO_SPEC, 512);
    const input = criteoFile(scaled(4e7));
    const duckdb = (out) => measure(peerScript("criteo_duckdb.py", input, freshPath(out), "512MB"));
    const { result, other } = await limited("Criteo, 40M rows", input, CRITEO_SPEC, 512, duckdb);
    const [growth, share] = [result.seconds / small.seconds, result.seconds / other.seconds];
    notes.push(`40M rows take ${growth.toFixed(1)} times as long as 4M, target 13: ${verdict(growth <= 13)}.`);
    notes.push(
      `DuckDB at 512 MB takes ${figures(other)[0]} and ${figures(other)[2]}. Ours is ${share.toFixed(2)} of that time, target 0.5: ${verdict(share <= 0.5)}.`,
    );
  },
  files: () => inProportion("files", 256, everyColumn("files", "")),
  columns: () => inProportion("columns", 512, everyColumn("columns", ".parquet")),
  branches: () => inProportion("branches", 512, branchesOnOneColumn),
  "by-columns": () => byWidth("columns", everyColumn("short", ".parquet"), 1024),
  "by-branches": () =>
    byWidth("branches", (size) => [shortTable(200), specOf("branches.json", manyBranches(size))], 1024),
  async huge() {
    const input = await repeatGroups(criteoFile(scaled(4e7)), 5, benchPath(`criteo-${scaled(4e7)}-five-times.parquet`));
    return limited(`Criteo, one file of ${(statSync(input).size / 1e9).toFixed(1)} GB`, input, CRITEO_SPEC, 1024);
  },
};

const chosen = chosenCases(positionals, Object.keys(CASES), Object.keys(CASES).slice(0, -1));
printMachine();
for (const name of chosen) await CASES[name]();
printTable(["Input", "Limit", "Wall", "CPU", "Peak RSS", "Spilled", "Limit held"], table);
console.log(notes.join("\n"));
