// A card can win only by the work that the host no longer does, and a software driver is enough to measure that.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CRITEO_SPEC, criteoFile } from "./criteo-data.js";
import { bestInTurn, freshPath, measure, millrace, printTable, repository, verdict, warm } from "./measure.js";
import { suiteJob } from "./suite-data.js";

const TARGET = 0.5;

const criteo = (keys) => (scale) => ({ input: criteoFile(4_000_000 * scale, keys), spec: CRITEO_SPEC });
const inSuite = (job) => (scale) => suiteJob(job, { scale: String(scale) });

/** A Groupby has nothing to fit, so its job is the transform. */
export const SHARE_JOBS = {
  "criteo-int": { command: "fit", prepare: criteo("int"), target: TARGET },
  "criteo-string": { command: "fit", prepare: criteo("str"), target: TARGET },
  aggregate: { command: "run", prepare: inSuite("aggregate") },
  vocabulary: { command: "fit", prepare: inSuite("vocabulary") },
  quantiles: { command: "fit", prepare: inSuite("quantiles") },
};

/** The CPU seconds of our own threads in each stage. */
async function ownSeconds(command, { input, spec }, flags) {
  const [log, result] = [freshPath("thread-times"), freshPath("share-result")];
  const watcher = JSON.stringify(join(repository, "bench/support/thread-times.cjs"));
  const args = [command, input, "--workflow", spec, command === "fit" ? "--save" : "--out", result, "--threads", "1"];
  await warm(input);
  await measure(millrace(...args, ...flags), { env: { THREAD_TIMES: log, NODE_OPTIONS: `--require ${watcher}` } });
  const stages = { all: 0 };
  for (const { stage, seconds } of readFileSync(log, "utf8").trim().split("\n").map(JSON.parse)) {
    stages[stage] = seconds + (stages[stage] ?? 0);
    stages.all += seconds;
  }
  return stages;
}

export async function printHostShares(jobs, { scale, rounds }, gpuFlags) {
  const rows = [];
  for (const job of jobs) {
    const { command, prepare, target } = SHARE_JOBS[job];
    const files = prepare(scale);
    const on =
      (...flags) =>
      async () => {
        const stages = await ownSeconds(command, files, flags);
        return { stages, seconds: stages.all };
      };
    const best = await bestInTurn({ cpu: on("--device", "cpu"), gpu: on("--device", "gpu", ...gpuFlags) }, rounds);
    const [cpu, gpu] = [best.cpu.stages, best.gpu.stages];
    const times = (stage) => [cpu, gpu].map((seconds) => `${(seconds[stage] ?? 0).toFixed(2)} s`);
    const share = gpu.all / cpu.all;
    rows.push([
      job,
      "all",
      ...times("all"),
      share.toFixed(2),
      (1 / share).toFixed(2),
      target && verdict(share <= target),
    ]);
    for (const stage of Object.keys({ ...cpu, ...gpu }).slice(1)) rows.push(["", stage, ...times(stage)]);
  }
  console.log("The CPU time of our own threads, without those that the driver starts. One thread runs the tasks.\n");
  printTable(
    ["Job", "Stage", "CPU device", "GPU device", "Host's share", "Speed-up at best", `At most ${TARGET}`],
    rows,
  );
}
