// The Criteo job in Millrace, Polars and DuckDB, on files that Millrace did not write.
// Usage: npm run bench -- [--rows N] [--rounds N] [--all | INPUT...]

import { readdirSync, statSync } from "node:fs";
import { parseArgs } from "node:util";
import { CRITEO_SPEC, cachedFile, criteoFile, peerScript } from "./support/criteo-data.js";
import {
  benchPath,
  bestInTurn,
  chosenCases,
  figures,
  freshPath,
  measure,
  mebibytes,
  millrace,
  printMachine,
  printTable,
  verdict,
  warm,
} from "./support/measure.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rows: { type: "string", default: "4000000" },
    rounds: { type: "string", default: "3" },
    all: { type: "boolean" },
  },
});
const [rows, rounds] = [Number(values.rows), Number(values.rounds)];
const variant =
  (name, keys = "int") =>
  () =>
    cachedFile(`criteo-${rows}-${name}.parquet`, "variants.py", criteoFile(rows, keys), name);

const INPUTS = {
  int: { about: "Integer keys", target: 5, file: () => criteoFile(rows) },
  str: { about: "String keys", target: 4, file: () => criteoFile(rows, "str") },
  plain: { about: "Integer keys, no dictionaries", target: 2.5, file: variant("plain") },
  zstd: { about: "zstd", target: 1.5, file: variant("zstd") },
  duckdb: { about: "Written by DuckDB", target: 1.5, file: variant("duckdb") },
  polars: { about: "Written by Polars", target: 1.5, file: variant("polars") },
  int64: { about: "64-bit keys", target: 1.5, file: variant("int64") },
  long: { about: "42-byte string keys", target: 1.5, file: variant("long", "str") },
  floats: { about: "Float features", target: 1.5, file: variant("floats") },
};

const runMillrace = (file, ...flags) =>
  measure(
    millrace(
      "run",
      file,
      "--workflow",
      CRITEO_SPEC,
      "--out",
      freshPath("out-Millrace"),
      "--save",
      freshPath("workflow"),
      ...flags,
    ),
  );

function outputBytes(name) {
  const parts = readdirSync(benchPath(`out-${name}`)).filter((file) => /^(out|part-\d+)\.parquet$/.test(file));
  return parts.reduce((bytes, file) => bytes + statSync(benchPath(`out-${name}`, file)).size, 0);
}

async function compareWithPeers({ about, target, file }) {
  const input = file();
  await warm(input);
  const best = await bestInTurn(
    {
      Millrace: () => runMillrace(input),
      Polars: () => measure(peerScript("criteo_polars.py", input, freshPath("out-Polars"))),
      DuckDB: () => measure(peerScript("criteo_duckdb.py", input, freshPath("out-DuckDB"))),
    },
    rounds,
  );
  for (const peer of ["Polars", "DuckDB"])
    await measure(peerScript("compare.py", benchPath("out-Millrace"), benchPath(`out-${peer}`)));
  const ratio = Math.min(best.Polars.seconds, best.DuckDB.seconds) / best.Millrace.seconds;
  const growth = outputBytes("Millrace") / Math.min(outputBytes("Polars"), outputBytes("DuckDB"));
  printTable(
    [about, "Wall", "CPU", "Peak RSS", "Output"],
    Object.entries(best).map(([name, run]) => [name, ...figures(run), mebibytes(outputBytes(name))]),
  );
  console.log(`The outputs agree. Ratio ${ratio.toFixed(2)}, target ${target}: ${verdict(ratio >= target)}.`);
  console.log(`Output size ${growth.toFixed(2)} times the smaller peer's, target 1.10: ${verdict(growth <= 1.1)}.\n`);
}

async function checkThreadsAndStartUp() {
  const [large, small] = [criteoFile(rows), criteoFile(1000)];
  const contenders = {
    one: () => runMillrace(large, "--threads", "1"),
    two: () => runMillrace(large, "--threads", "2"),
    small: () => runMillrace(small),
  };
  const best = await bestInTurn(contenders, rounds);
  const gain = best.one.seconds / best.two.seconds;
  console.log(
    `One thread ${figures(best.one)[0]}, two ${figures(best.two)[0]}: ${gain.toFixed(2)} times, target 1.6: ${verdict(gain >= 1.6)}.`,
  );
  console.log(`1,000 rows take ${figures(best.small)[0]}, target 0.5 s: ${verdict(best.small.seconds < 0.5)}.`);
}

const chosen = values.all ? Object.keys(INPUTS) : chosenCases(positionals, Object.keys(INPUTS), ["int", "str"]);
printMachine();
for (const name of chosen) await compareWithPeers(INPUTS[name]);
if (positionals.length === 0) await checkThreadsAndStartUp();
