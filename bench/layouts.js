// FillMedian on tables in other layouts than a tall Parquet file, in Millrace and Polars. They have no target.
// Usage: npm run bench:layouts -- [--rounds N] [LAYOUT...]

import { parseArgs } from "node:util";
import { cachedFile, peerScript } from "./support/criteo-data.js";
import {
  benchPath,
  bestInTurn,
  chosenCases,
  freshPath,
  measure,
  millrace,
  printMachine,
  printTable,
  specFile,
} from "./support/measure.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "3" } },
});
const LAYOUTS = {
  "small-files": { file: "small-files" },
  arrow: { file: "views.arrow", others: ["user", "login"] },
  csv: { file: "floats.csv" },
  "wide-csv": { file: "wide.csv" },
  "wide-parquet": { file: "wide.parquet" },
};

async function compare(name) {
  const { file, others } = LAYOUTS[name];
  const input = cachedFile(file, "layout_data.py", name);
  const branches = [{ columns: ["x*"], ops: [{ op: "FillMedian" }] }, ...(others ? [{ columns: others }] : [])];
  const workflow = specFile("job.json", { branches });
  const best = await bestInTurn(
    {
      ours: () => measure(millrace("run", input, "--workflow", workflow, "--out", freshPath("out-Millrace"))),
      theirs: () => measure(peerScript("layout_polars.py", input, freshPath("out-Polars"))),
    },
    Number(values.rounds),
  );
  await measure(peerScript("compare.py", benchPath("out-Millrace"), benchPath("out-Polars")));
  const [ours, theirs] = [best.ours.seconds, best.theirs.seconds];
  return [name, `${ours.toFixed(2)} s`, `${theirs.toFixed(2)} s`, (theirs / ours).toFixed(2)];
}

const chosen = chosenCases(positionals, Object.keys(LAYOUTS));
printMachine();
const rows = [];
for (const name of chosen) rows.push(await compare(name));
printTable(["Layout", "Millrace", "Polars", "Ratio"], rows);
console.log("The outputs agree.");
