// Text and PLINK input against their targets: npm run bench:text -- [--rows N] [--samples N] [--only tsv|bed]
import { join } from "node:path";
import { parseArgs } from "node:util";
import { cachedFile, criteoFile, peerScript } from "./support/criteo-data.js";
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

const VARIANTS = 161_240;
const text = (fallback) => ({ type: "string", default: fallback });
const { values: flags } = parseArgs({
  options: { rows: text("4000000"), samples: text("20000"), rounds: text("3"), only: { type: "string" } },
});

async function convertTsv(rows) {
  const tsv = cachedFile(`criteo-${rows}.tsv`, "text_data.py", "tsv", criteoFile(rows, "str"));
  const convert = (...more) =>
    measure(millrace("convert", tsv, "--names", "label,I1..I13,C1..C26", "--out", freshPath("text-out"), ...more));
  const best = await bestInTurn(
    {
      Millrace: () => convert(),
      "Millrace, --memory 256MiB": () => convert("--memory", "256MiB"),
      DuckDB: () => measure(peerScript("text_duckdb.py", tsv, freshPath("text-out"))),
    },
    Number(flags.rounds),
  );
  freshPath("text-out");
  printTable(
    [`Criteo TSV to Parquet, ${rows} rows`, "Wall", "CPU", "Peak memory"],
    Object.entries(best).map(([name, result]) => [name, ...figures(result)]),
  );
  const ratio = best.Millrace.seconds / best.DuckDB.seconds;
  console.log(`${ratio.toFixed(2)} times DuckDB's time; the target is at most 1.5: ${verdict(ratio <= 1.5)}\n`);
}

async function imputeGenotypes(samples) {
  const bed = cachedFile(`genotypes-${samples}.bed`, "text_data.py", "bed", samples, VARIANTS);
  const result = await measure([
    process.execPath,
    join(repository, "bench/support/impute-genotypes.js"),
    bed,
    "512MiB",
  ]);
  const { fitSeconds, values, missing } = JSON.parse(result.stdout);
  printTable(
    ["FillMean per position, fitted and streamed", "Wall", "CPU", "Peak memory", "Of which fit"],
    [[`${samples} samples by ${VARIANTS} variants`, ...figures(result), `${fitSeconds.toFixed(2)} s`]],
  );
  const isWhole = values === samples * VARIANTS && missing === 0;
  console.log(
    `Every call streamed, none missing, in 512 MiB: ${verdict(isWhole && result.peakBytes <= 512 * 2 ** 20)}`,
  );
}

printMachine();
if (flags.only !== "bed") await convertTsv(Number(flags.rows));
if (flags.only !== "tsv") await imputeGenotypes(Number(flags.samples));
