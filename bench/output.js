// A global shuffle within 512 MiB, and streaming batches against writing Parquet.
//   npm run bench:output -- [--rows 40000000] [--stream-rows 4000000] [--only shuffle|batches] [--input FILE]
import { rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { CRITEO_SPEC, criteoFile } from "./support/criteo-data.js";
import {
  bestInTurn,
  figures,
  freshPath,
  measure,
  millrace,
  printMachine,
  printTable,
  repository,
  verdict,
} from "./support/measure.js";

const text = { type: "string" };
const { values: flags } = parseArgs({
  options: {
    rows: { ...text, default: "40000000" },
    "stream-rows": { ...text, default: "4000000" },
    only: text,
    input: text,
  },
});
const HEADER = ["Job", "Wall", "CPU", "Peak memory", "Target"];

async function shuffle(input) {
  const out = freshPath("shuffled");
  const result = await measure(
    millrace("convert", input, "--out", out, "--shuffle", "7", "--memory", "512MiB", "--json"),
  );
  rmSync(out, { recursive: true });
  const job = `Shuffle ${JSON.parse(result.stdout).rows.toLocaleString("en")} rows`;
  printTable(HEADER, [[job, ...figures(result), `512 MiB: ${verdict(result.peakBytes <= 512 * 2 ** 20)}`]]);
}

async function batches(input) {
  const [saved, out] = [freshPath("output-workflow"), freshPath("output")];
  await measure(millrace("fit", input, "--workflow", CRITEO_SPEC, "--save", saved));
  const program = (use) => () =>
    measure([
      process.execPath,
      "--input-type=module",
      "--eval",
      `const [entry, saved, input, out] = process.argv.slice(1);
       const { Dataset, Workflow, toTensors } = await import(entry);
       const output = (await Workflow.load(saved, { memory: "2GiB" })).transform(await Dataset.open(input));
       ${use}`,
      ...[join(repository, "dist/index.js"), saved, input, out],
    ]);
  const best = await bestInTurn({
    parquet: program("await output.toParquet(out, { overwrite: true });"),
    batches: program("for await (const batch of output.batches()) toTensors(batch);"),
  });
  for (const folder of [saved, out]) rmSync(folder, { recursive: true });
  printTable(HEADER, [
    ["toParquet", ...figures(best.parquet)],
    [
      "batches and toTensors",
      ...figures(best.batches),
      `no slower: ${verdict(best.batches.seconds <= best.parquet.seconds)}`,
    ],
  ]);
}

printMachine();
if (flags.only !== "shuffle") await batches(flags.input ?? criteoFile(Number(flags["stream-rows"])));
if (flags.only !== "batches") await shuffle(flags.input ?? criteoFile(Number(flags.rows)));
