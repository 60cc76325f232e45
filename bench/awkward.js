// Seeded awkward jobs, each held to its memory limit and to one answer.
// Usage: npm run bench:awkward -- [--jobs 300] [--seed 1] [--first 0] [--at-once 2] [--only PATTERN] [--verbose]
import { rmSync } from "node:fs";
import { parseArgs } from "node:util";
import { checkJob, Inputs } from "../test/support/awkward/check.js";
import { awkwardJob, describeJob } from "../test/support/awkward/jobs.js";
import { benchPath, printMachine, printTable, verdict } from "./support/measure.js";

const number = (value) => ({ type: "string", default: String(value) });
const { values } = parseArgs({
  options: {
    jobs: number(300),
    seed: number(1),
    first: number(0),
    "at-once": number(2),
    only: { type: "string", default: "" },
    verbose: { type: "boolean" },
  },
});
const FAILURES = ["passed the limit", "gave another answer", "named too little", "named too much", "failed"];
const inputs = new Inputs(benchPath("awkward-inputs"));
const waiting = Array.from({ length: Number(values.jobs) }, (_, at) => Number(values.first) + at).filter((at) =>
  new RegExp(values.only).test(describeJob(awkwardJob(values.seed, at))),
);
const outcomes = [];

async function checkNext(at) {
  const job = awkwardJob(values.seed, at);
  const folder = benchPath(`awkward-${values.seed}-${at}`);
  const outcome = await checkJob(job, inputs, folder);
  const { failures, refusals, mostShare, cpuSeconds, commands } = outcome;
  outcomes.push(outcome);
  if (values.verbose || failures.length > 0) {
    const named = refusals.map(({ named, peak }) => `, named ${named} MiB and used ${peak}`).join("");
    console.log(
      `${at}: ${describeJob(job)}: ${Math.round(100 * mostShare)}% of the limit${named}, ${cpuSeconds.toFixed(1)} s`,
    );
  }
  if (failures.length === 0) return rmSync(folder, { recursive: true });
  for (const { kind, text } of failures) console.log(`  ${kind.toUpperCase()}: ${text}`);
  console.log(`  Repeat it: npm run bench:awkward -- --seed ${values.seed} --first ${at} --jobs 1`);
  console.log([`  In ${folder} it ran:`, ...commands].join("\n    "));
}

printMachine();
await Promise.all(
  Array.from({ length: Number(values["at-once"]) }, async () => {
    while (waiting.length > 0) await checkNext(waiting.shift());
  }),
);
const counts = FAILURES.map(
  (kind) => outcomes.filter(({ failures }) => failures.some((each) => each.kind === kind)).length,
);
const refused = outcomes.filter(({ refusals }) => refusals.length > 0).length;
const { user, system } = process.cpuUsage();
const cpuSeconds = outcomes.reduce((sum, outcome) => sum + outcome.cpuSeconds, (user + system) / 1e6);
console.log();
printTable(["jobs", "refused at first", ...FAILURES], [[outcomes.length, refused, ...counts]]);
console.log(
  `The highest peak was ${Math.round(100 * Math.max(...outcomes.map(({ mostShare }) => mostShare)))}% of its limit.`,
);
console.log(`A job took ${(cpuSeconds / outcomes.length).toFixed(1)} s of CPU time, with all its runs and checks.`);
console.log(`No job may fail: ${verdict(counts.every((count) => count === 0))}.`);
