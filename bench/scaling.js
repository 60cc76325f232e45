// How evenly a job divides among more threads than this machine has, and how its time grows with distinct keys.
// Usage: npm run bench:scaling -- [--scale 0.1] [--against CHECKOUT] [threads] [keys] [rows]
// The case `rows` times the job on 40M rows beside CHECKOUT, which is a built checkout of the last release.

import { parseArgs } from "node:util";
import { CRITEO_SPEC, cachedFile, criteoFile, peerScript } from "./support/criteo-data.js";
import {
  benchPath,
  bestInTurn,
  chosenCases,
  figures,
  freshPath,
  measure,
  millraceIn,
  printMachine,
  printTable,
  repository,
  specFile,
  verdict,
  warm,
} from "./support/measure.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { scale: { type: "string", default: "1" }, against: { type: "string" } },
});
const scaled = (size) => Math.round(size * Number(values.scale));
const total = (stages, figure) => stages.reduce((sum, stage) => sum + stage[figure], 0);

async function run(input, spec, out, { flags = [], env, checkout = repository } = {}) {
  const places = ["--out", freshPath(out), "--save", freshPath("scaling-workflow")];
  const command = millraceIn(checkout, "run", input, "--workflow", spec, ...places, "--json", ...flags);
  const result = await measure(command, { env });
  return { ...result, report: JSON.parse(result.stdout) };
}

/** The job is cut for many threads and run on the few that there are, so that its tasks do not slow each other. */
async function threads() {
  const input = criteoFile(scaled(40e6));
  await warm(input);
  for (const [parallelism, target] of [
    [16, 12],
    [64, 32],
  ]) {
    const env = { MILLRACE_TUNING: JSON.stringify({ parallelism }) };
    const { stages } = (await run(input, CRITEO_SPEC, `scaling-${parallelism}`, { env })).report;
    printTable(
      [`Planned for ${parallelism}`, "Tasks", "All tasks", "Longest task"],
      stages.map(({ name, tasks, taskSeconds, longestTaskSeconds }) => [
        name,
        tasks,
        `${taskSeconds.toFixed(2)} s`,
        `${longestTaskSeconds.toFixed(2)} s`,
      ]),
    );
    const share = total(stages, "taskSeconds") / total(stages, "longestTaskSeconds");
    console.log(
      `The longest tasks are 1/${share.toFixed(1)} of all, target 1/${target}: ${verdict(share >= target)}.\n`,
    );
  }
  await measure(peerScript("compare.py", benchPath("scaling-16"), benchPath("scaling-64")));
  for (const name of ["scaling-16", "scaling-64"]) freshPath(name);
}

async function keys() {
  const spec = specFile("keys.json", { branches: [{ columns: ["key"], ops: [{ op: "Categorify" }] }] });
  const results = [];
  for (const count of [scaled(20e6), scaled(200e6)]) {
    const input = cachedFile(`integers-${count}.parquet`, "shapes.py", "integers", count);
    results.push({ count, ...(await run(input, spec, "scaling-keys", { flags: ["--memory", "1GiB"] })) });
    await measure(peerScript("check_ranks.py", input, benchPath("scaling-keys")));
    for (const name of ["scaling-keys", "scaling-workflow"]) freshPath(name);
  }
  printTable(
    ["Distinct keys", "Wall", "CPU", "Peak memory"],
    results.map((result) => [result.count, ...figures(result)]),
  );
  const growth = results[1].seconds / results[0].seconds;
  console.log(`Ten times the keys take ${growth.toFixed(1)} times as long, target 13: ${verdict(growth <= 13)}.`);
  console.log(`Within 1 GiB: ${verdict(results.every(({ peakBytes }) => peakBytes <= 2 ** 30))}.`);
}

async function rows() {
  const input = criteoFile(scaled(40e6));
  const inCheckout = (checkout, out) => async () => {
    await warm(input);
    return run(input, CRITEO_SPEC, out, { checkout });
  };
  const best = await bestInTurn({
    "This checkout": inCheckout(repository, "scaling-ours"),
    "The other": inCheckout(values.against, "scaling-other"),
  });
  await measure(peerScript("compare.py", benchPath("scaling-ours"), benchPath("scaling-other")));
  for (const name of ["scaling-ours", "scaling-other"]) freshPath(name);
  printTable(
    ["Criteo", "Wall", "CPU", "Peak memory"],
    Object.entries(best).map(([name, result]) => [name, ...figures(result)]),
  );
  const gain = best["The other"].seconds / best["This checkout"].seconds;
  console.log(`The outputs agree. ${gain.toFixed(2)} times as fast, target 1.2: ${verdict(gain >= 1.2)}.`);
}

const CASES = { threads, keys, ...(values.against && { rows }) };
const chosen = chosenCases(positionals, Object.keys(CASES));
printMachine();
for (const name of chosen) await CASES[name]();
