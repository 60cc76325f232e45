// What Python adds to the Criteo job and to a live row, with the wheel installed as a user has it.
// Usage: npm run bench:python -- [--rows N] [--rounds N]
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { criteoFile } from "./support/criteo-data.js";
import {
  benchPath,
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

const MOST_OVERHEAD = 0.1;
const MOST_ROW_MICROSECONDS = 200;

const { values } = parseArgs({
  options: { rows: { type: "string", default: "4000000" }, rounds: { type: "string", default: "5" } },
});
const [rows, rounds] = [Number(values.rows), Number(values.rounds)];

const site = freshPath("python-site");
execFileSync(process.execPath, [join(repository, "scripts/build-wheel.js"), site], { stdio: [0, 2, 2] });
// The one that installed the wheel, for which its bytecode is compiled.
const python = process.env.MILLRACE_PYTHON ?? join(repository, ".cache/python/bin/python");

async function fromPython(...args) {
  const env = { PYTHONPATH: site, MILLRACE_NODE: process.execPath };
  const used = await measure([python, join(repository, "bench/support/from_python.py"), ...args], { env });
  return { ...used, ...JSON.parse(used.stdout) };
}

function requireSameOutput(ours, theirs) {
  const parts = readdirSync(theirs).filter((name) => name.endsWith(".parquet"));
  if (
    parts.length === 0 ||
    parts.some((name) => !readFileSync(join(ours, name)).equals(readFileSync(join(theirs, name))))
  )
    throw new Error(`${ours} differs from ${theirs}.`);
}

const spec = join(repository, "examples/criteo/criteo.yaml");
const jobs = [];
const served = [];
for (const [keys, about] of Object.entries({ int: "Integer keys", str: "String keys" })) {
  const file = criteoFile(rows, keys);
  const outputs = () => ["--out", freshPath("python-cli-out"), "--save", freshPath("python-cli-saved")];
  const best = await bestInTurn(
    {
      cli: () => measure(millrace("run", file, "--workflow", spec, ...outputs())),
      python: () => fromPython("job", file, freshPath("python-out"), freshPath("python-saved")),
    },
    rounds,
  );
  requireSameOutput(benchPath("python-out"), benchPath("python-cli-out"));
  const overhead = best.python.seconds / best.cli.seconds - 1;
  jobs.push(
    [about, "Command line", ...figures(best.cli)],
    ["", "Python", ...figures(best.python), `${(100 * overhead).toFixed(1)}%`, verdict(overhead <= MOST_OVERHEAD)],
    [
      "",
      "Python, batches of a saved workflow",
      ...figures(await fromPython("batches", file, benchPath("python-saved"))),
    ],
  );
  const { mean, median, p99 } = await fromPython("rows", file, benchPath("python-saved"));
  served.push([
    about,
    ...[mean, median, p99].map((time) => `${Math.round(time)} µs`),
    verdict(mean < MOST_ROW_MICROSECONDS),
  ]);
}

printMachine();
printTable([`Criteo, ${rows} rows`, "From", "Time", "CPU", "Peak", "Added", `Within ${100 * MOST_OVERHEAD}%`], jobs);
printTable(["transform_row", "Mean", "Median", "99th percentile", `Under ${MOST_ROW_MICROSECONDS} µs`], served);
