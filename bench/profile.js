// What saving a profile adds to a fit, against the same fit with --profile none.
// Usage: npm run bench:profile -- [--rounds N]
import { parseArgs } from "node:util";
import { CRITEO_SPEC, criteoFile } from "./support/criteo-data.js";
import { freshPath, measure, millrace, printMachine, printTable, specFile, verdict, warm } from "./support/measure.js";
import { suiteJob } from "./support/suite-data.js";

const { values } = parseArgs({ options: { rounds: { type: "string", default: "21" } } });
const MOST_ADDED = 0.05;

const normalized = (columns) => ({ columns: [columns], ops: [{ op: "Normalize" }] });
const hashed = { columns: ["C1..C26"], ops: [{ op: "HashBucket", numBuckets: 1000 }] };
const FITS = [
  ["Criteo, 4M rows", criteoFile(4_000_000), CRITEO_SPEC],
  ["Criteo, 1,000 rows", criteoFile(1000), CRITEO_SPEC],
  [
    "Criteo, 4M rows, with its keys only hashed",
    criteoFile(4_000_000),
    specFile("hashed.json", { branches: [normalized("I1..I13"), hashed, { columns: ["label"] }] }),
  ],
  [
    "Only Normalize, on 20 float columns",
    suiteJob("impute", { scale: "1" }).input,
    specFile("normalized.json", { branches: [normalized("x1..x20")] }),
  ],
];

const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

/** The difference is smaller than the noise, so it is taken within each pair of runs. */
async function compare(input, spec) {
  const fit = async (...flags) =>
    (await measure(millrace("fit", input, "--workflow", spec, "--save", freshPath("profiled"), ...flags))).seconds;
  await warm(input);
  const pairs = [];
  while (pairs.length < Number(values.rounds)) pairs.push([await fit("--profile", "none"), await fit()]);
  return {
    seconds: median(pairs.map(([plain]) => plain)),
    added: median(pairs.map(([plain, more]) => more / plain - 1)),
  };
}

printMachine();
const rows = [];
for (const [name, input, spec] of FITS) {
  const { seconds, added } = await compare(input, spec);
  rows.push([name, `${seconds.toFixed(2)} s`, `${(100 * added).toFixed(1)}%`, verdict(added <= MOST_ADDED)]);
}
printTable(["Fit", "Without a profile", "Added", `At most ${100 * MOST_ADDED}%`], rows);
