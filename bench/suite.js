// Eight jobs other than Criteo's, in Millrace, Polars and two versions of DuckDB.
// Usage: npm run bench:suite -- [--rounds N] [--scale N] [--zstd] [JOB...]
// With --zstd the inputs have another seed, and are DuckDB's own files.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { hasSql, scriptOf } from "./suite/sql.js";
import { peerScript } from "./support/criteo-data.js";
import {
  benchPath,
  bestInTurn,
  chosenCases,
  freshPath,
  measure,
  mebibytes,
  millrace,
  printMachine,
  printTable,
  verdict,
  warm,
} from "./support/measure.js";
import { python } from "./support/python.js";
import { inSuite, suiteFolder, suiteJob, suiteSpecs } from "./support/suite-data.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: "string", default: "3" },
    scale: { type: "string", default: "1" },
    zstd: { type: "boolean" },
  },
});
const LIMIT_MEBIBYTES = 512;
const TARGET = values.zstd ? { mean: 1.5, least: 1 } : { mean: 2, least: 1.2 };
const SPECS = suiteSpecs();
const inputs = suiteFolder(values);

const outputOf = (name) => benchPath(`out-${name}`);

function contendersFor(job) {
  const ours = (name, ...flags) => {
    const files = [join(inputs, `${job}.parquet`), "--workflow", join(inputs, `${job}.json`)];
    return measure(
      millrace("run", ...files, "--out", freshPath(`out-${name}`), "--save", freshPath("workflow"), ...flags),
    );
  };
  const inSql = (name, ...runner) => {
    mkdirSync(freshPath(`out-${name}`));
    return measure([...runner, scriptOf(job, inputs, outputOf(name))]);
  };
  return {
    Millrace: () => ours("Millrace"),
    limited: () => ours("limited", "--memory", `${LIMIT_MEBIBYTES}MiB`),
    Polars: () => measure([python(), inSuite("in_polars.py"), job, inputs, freshPath("out-Polars")]),
    ...(hasSql(job) && {
      DuckDB: () => inSql("DuckDB", python(), inSuite("run_sql.py")),
      DuckDB2: () => inSql("DuckDB2", process.execPath, inSuite("run-sql.js")),
    }),
  };
}

async function compare(job) {
  suiteJob(job, values);
  await warm(join(inputs, `${job}.parquet`));
  const best = await bestInTurn(contendersFor(job), Number(values.rounds));
  for (const other of Object.keys(best).slice(1)) {
    const order = other.startsWith("DuckDB") ? ["--any-order"] : [];
    await measure(peerScript("compare.py", outputOf("Millrace"), outputOf(other), ...order));
  }
  const fasterPeer = Math.min(best.Polars.seconds, best.DuckDB?.seconds ?? Number.POSITIVE_INFINITY);
  return { job, ...best, ratio: fasterPeer / best.Millrace.seconds };
}

const chosen = chosenCases(positionals, Object.keys(SPECS));
printMachine();
const results = [];
for (const job of chosen) results.push(await compare(job));

const time = (run) => run && `${run.seconds.toFixed(2)} s`;
printTable(
  ["Job", "Millrace", "Polars", "DuckDB 1.5", "DuckDB 2.0", "Ratio", `In ${LIMIT_MEBIBYTES} MiB`, "Peak there"],
  results.map(({ job, Millrace, Polars, DuckDB, DuckDB2, ratio, limited }) => [
    job,
    ...[Millrace, Polars, DuckDB, DuckDB2].map(time),
    ratio.toFixed(2),
    time(limited),
    mebibytes(limited.peakBytes),
  ]),
);
const ratios = results.map(({ ratio }) => ratio);
const mean = ratios.reduce((product, ratio) => product * ratio) ** (1 / ratios.length);
const least = Math.min(...ratios);
const holdsLimit = ({ Millrace, limited }) =>
  limited.peakBytes <= LIMIT_MEBIBYTES * 2 ** 20 && limited.seconds <= 2 * Millrace.seconds;
console.log(
  `The outputs agree. Geometric mean ${mean.toFixed(2)}, target ${TARGET.mean}: ${verdict(mean >= TARGET.mean)}.`,
);
console.log(`Least ratio ${least.toFixed(2)}, target ${TARGET.least}: ${verdict(least >= TARGET.least)}.`);
console.log(`Within the limit, in at most twice the time: ${verdict(results.every(holdsLimit))}.`);
