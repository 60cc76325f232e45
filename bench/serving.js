// The time that transformRow takes for a Criteo row: node bench/serving.js [--rows N] [--calls N]

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { asyncBufferFromFile, parquetReadObjects } from "hyparquet";
import { Dataset, Workflow } from "millrace";
import { CRITEO_SPEC, criteoFile } from "./support/criteo-data.js";
import { printMachine, printTable, verdict } from "./support/measure.js";

const TARGET_MICROSECONDS = 20;
const SAMPLE_ROWS = 20_000;
const ROUNDS = 5;

const { values: flags } = parseArgs({
  options: {
    rows: { type: "string", default: "4000000" },
    calls: { type: "string", default: "60000" },
    keys: { type: "string" },
  },
});
const [rows, calls] = [Number(flags.rows), Number(flags.calls)];

/** Rows as a server has them, parsed from JSON. */
async function requestsFrom(path) {
  const file = await asyncBufferFromFile(path);
  const sample = await parquetReadObjects({ file, rowEnd: Math.min(rows, SAMPLE_ROWS) });
  return JSON.parse(JSON.stringify(sample, (_key, value) => (typeof value === "bigint" ? Number(value) : value)));
}

/** Microseconds a row in the median round, by the clock and in CPU time. */
function timed(round) {
  const rounds = Array.from({ length: ROUNDS }, () => {
    const [start, usage] = [performance.now(), process.cpuUsage()];
    round();
    const { user, system } = process.cpuUsage(usage);
    return { clock: (1000 * (performance.now() - start)) / calls, cpu: (user + system) / calls };
  });
  return rounds.sort((a, b) => a.cpu - b.cpu)[ROUNDS >> 1];
}

async function timeRows(keys) {
  const path = criteoFile(rows, keys);
  const workflow = Workflow.fromSpec(JSON.parse(readFileSync(CRITEO_SPEC, "utf8")));
  await workflow.fit(await Dataset.open(path));
  await workflow.prepare();
  const requests = await requestsFrom(path);
  const single = timed(() => {
    for (let call = 0; call < calls; call++) workflow.transformRow(requests[call % requests.length]);
  });
  const batched = timed(() => {
    for (let done = 0; done < calls; done += 100)
      workflow.transformRows(requests.slice(done % requests.length, (done % requests.length) + 100));
  });
  const figures = [single.clock, single.cpu, batched.clock].map((figure) => `${figure.toFixed(1)} µs`);
  await workflow.dispose();
  return { figures, microseconds: single.clock };
}

/** Each kind of key has a process of its own, as a server has one workflow: V8 compiles for the types that it has seen. */
function inOwnProcess(keys) {
  const command = [fileURLToPath(import.meta.url), ...process.argv.slice(2), "--keys", keys];
  const { figures, microseconds } = JSON.parse(execFileSync(process.execPath, command, { encoding: "utf8" }));
  return [keys, ...figures, verdict(microseconds < TARGET_MICROSECONDS)];
}

if (flags.keys) console.log(JSON.stringify(await timeRows(flags.keys)));
else {
  printMachine();
  console.log(`Vocabularies from ${rows} rows; each figure is for one row of 40 columns.\n`);
  printTable(
    ["Keys", "transformRow", "its CPU time", "transformRows, 100 at once", `Under ${TARGET_MICROSECONDS} µs`],
    ["int", "str"].map(inOwnProcess),
  );
}
