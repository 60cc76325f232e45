// A scikit-learn pipeline against ColumnTransformer, and PCA of a genotype matrix, both within 512 MiB.
//   npm run bench:staples -- [--rows 10000000] [--samples 20000] [--rounds 1] [--only pipeline|pca]

import { rmSync } from "node:fs";
import { parseArgs } from "node:util";
import { cachedFile, peerScript } from "./support/criteo-data.js";
import {
  bestInTurn,
  figures,
  freshPath,
  measure,
  millrace,
  printMachine,
  printTable,
  specFile,
  verdict,
} from "./support/measure.js";

const text = (fallback) => ({ type: "string", default: fallback });
const { values: flags } = parseArgs({
  options: { rows: text("10000000"), samples: text("20000"), rounds: text("1"), only: { type: "string" } },
});
const VARIANTS = 161_240;
const LIMIT_BYTES = 512 * 2 ** 20;
const HEADER = ["Job", "Wall", "CPU", "Peak memory", "Target"];
const counted = (count) => Number(count).toLocaleString("en");

const PIPELINE = {
  branches: [
    { columns: ["n*"], ops: [{ op: "FillMedian" }, { op: "NormalizeRobust" }] },
    { columns: ["c*"], ops: [{ op: "FillMode" }, { op: "OneHot" }] },
  ],
  after: [{ op: "Stack" }],
};
const byPosition = { perPosition: true, outDtype: "float32" };
const COMPONENTS = {
  branches: [
    { columns: ["fid"] },
    {
      columns: ["genotypes"],
      ops: [
        { op: "FillMean", ...byPosition },
        { op: "Normalize", ...byPosition },
        { op: "PCA", components: 10 },
        { op: "Rename", name: "components" },
      ],
    },
  ],
};

const [out, saved, theirs] = ["staples-out", "staples-workflow", "staples-theirs.parquet"].map(freshPath);

function run(input, name, spec) {
  const places = ["--out", freshPath("staples-out"), "--save", freshPath("staples-workflow")];
  return measure(millrace("run", input, "--workflow", specFile(name, spec), ...places, "--memory", "512MiB", "--json"));
}

async function pipeline(rows) {
  const input = cachedFile(`staples-${rows}.parquet`, "staples_data.py", "table", rows);
  const { ours, peer } = await bestInTurn(
    {
      ours: () => run(input, "staples.json", PIPELINE),
      peer: () => measure(peerScript("staples_sklearn.py", input, theirs)),
    },
    Number(flags.rounds),
  );
  await measure(peerScript("staples_data.py", "compare", out, saved, theirs));
  const times = peer.seconds / ours.seconds;
  printTable(HEADER, [
    [
      `Impute, scale, one-hot and stack ${counted(rows)} rows`,
      ...figures(ours),
      `512 MiB: ${verdict(ours.peakBytes <= LIMIT_BYTES)}`,
    ],
    [
      "The same values from scikit-learn",
      ...figures(peer),
      `${times.toFixed(1)} times as long, of 3: ${verdict(times >= 3)}`,
    ],
  ]);
}

async function components(samples) {
  const bed = cachedFile(`populations-${samples}.bed`, "staples_data.py", "bed", samples, VARIANTS);
  const result = await run(bed, "components.json", COMPONENTS);
  const { stages, warnings } = JSON.parse(result.stdout);
  const passes = (kind) => stages.filter(({ name }) => name.endsWith(`: ${kind}`)).length;
  const { placed, between } = JSON.parse((await measure(peerScript("staples_data.py", "recovery", out))).stdout);
  printTable(HEADER, [
    [
      `Impute, scale and take 10 components of ${counted(samples)} by ${counted(VARIANTS)}`,
      ...figures(result),
      `512 MiB: ${verdict(result.peakBytes <= LIMIT_BYTES)}`,
    ],
  ]);
  console.log(`Passes: ${passes("scan")} to impute and scale, ${passes("scatter")} for PCA, and 1 to transform.`);
  console.log(
    `${(100 * placed).toFixed(2)}% of the samples lie nearest their own of 11 populations, which account for at least`,
    `${(100 * between).toFixed(1)}% of each component: ${verdict(placed === 1 && between > 0.9 && warnings.length === 0)}\n`,
  );
}

printMachine();
if (flags.only !== "pca") await pipeline(flags.rows);
if (flags.only !== "pipeline") await components(flags.samples);
for (const path of [out, saved, theirs]) rmSync(path, { recursive: true, force: true });
