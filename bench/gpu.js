// Times the GPU device against the CPU, transfers included, and compares their results.
// Usage: npm run bench:gpu -- [--only kernels,jobs,scaling,share] [--rows N] [--job-rows N] [--scale N] [--rounds N]
//                             [--gpu INDEX] [--device-memory SIZE] [--allow-software-gpu] [JOB...]
// --scale, --rounds and the jobs' names are for the host's share.
import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual, parseArgs } from "node:util";
import { bytesOf, GiB, MiB } from "@millrace/core";
import { chooseCard, openDevice } from "@millrace/engine";
import { measureSpeedUp } from "@millrace/gpu";
import { cpuDevice, createArena } from "@millrace/kernels";
import { clickJobs } from "./support/gpu-jobs.js";
import { STATISTICS, TRANSFORMS } from "./support/gpu-kernels.js";
import { printHostShares, SHARE_JOBS } from "./support/host-share.js";
import { printMachine, printTable, verdict } from "./support/measure.js";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: "string", default: "kernels,jobs,scaling,share" },
    rows: { type: "string", default: "4000000" },
    "job-rows": { type: "string" },
    scale: { type: "string", default: "1" },
    rounds: { type: "string", default: "3" },
    gpu: { type: "string" },
    "device-memory": { type: "string" },
    "allow-software-gpu": { type: "boolean", default: false },
  },
});
const { "device-memory": deviceMemory, "allow-software-gpu": allowSoftwareGpu } = flags;
const index = flags.gpu && Number(flags.gpu);
const jobRows = flags["job-rows"] ?? flags.rows;
const STATISTICS_TARGET = 5;
const KERNEL_ROUNDS = 5;

const milliseconds = (seconds) => (seconds === undefined ? "" : `${(1000 * seconds).toFixed(1)} ms`);

async function findCard() {
  const settings = await chooseCard({ kind: "gpu", index, memory: deviceMemory, allowSoftware: allowSoftwareGpu });
  const { name, driver, software } = settings.card;
  console.log(`On ${name} (${driver}).${software ? " It is software: its own times say nothing of any card." : ""}\n`);
  return settings;
}

/** The best of several runs on each device, whose results must be equal. A failure spoils only its own row. */
async function compare(name, work, devices, rounds) {
  const [seconds, results] = [devices.map(() => Number.POSITIVE_INFINITY), []];
  try {
    for (let round = 0; round < rounds; round++) {
      for (const [at, device] of devices.entries()) {
        const start = performance.now();
        const result = await work(device);
        seconds[at] = Math.min(seconds[at], (performance.now() - start) / 1000);
        results[at] = result();
      }
    }
    if (!isDeepStrictEqual(results[1], results[0])) throw new Error("The devices disagree.");
  } catch (error) {
    console.log(`${name}: ${error.message}`);
    process.exitCode = 1;
    return { name, cells: ["", "", "FAILED"], ratio: 0 };
  }
  const ratio = seconds[0] / seconds[1];
  const cells = [...seconds.map(milliseconds), ratio.toFixed(2)];
  // So that a run which is cut short still leaves its figures.
  console.error(`${name}: ${cells.join(", ")}`);
  return { name, cells, ratio };
}

/** The time to copy the arrays once within the host's memory, which no upload can beat. */
function copySeconds(arrays) {
  const target = new Uint8Array(8 * MiB);
  const times = Array.from({ length: KERNEL_ROUNDS }, () => {
    const start = performance.now();
    let at = 0;
    for (const array of arrays) {
      if (at + array.byteLength > target.length) at = 0;
      target.set(bytesOf(array), at);
      at += array.byteLength;
    }
    return performance.now() - start;
  });
  return Math.min(...times) / 1000;
}

async function compareKernel(name, prepare, gpu) {
  const arena = createArena(3 * GiB);
  const { arrays, run } = prepare(arena.open("the input"), Number(flags.rows));
  const scope = arena.open("a round");
  const round = (device) => {
    scope.reset();
    return run(device, scope);
  };
  return { ...(await compare(name, round, [cpuDevice, gpu], KERNEL_ROUNDS)), copy: copySeconds(arrays) };
}

async function kernels() {
  const settings = await findCard();
  const gpu = await openDevice(settings);
  const rows = [];
  for (const [name, prepare] of Object.entries({ ...STATISTICS, ...TRANSFORMS })) {
    const { cells, ratio, copy } = await compareKernel(name, prepare, gpu);
    const isJudged = STATISTICS[name] && !settings.card.software;
    rows.push([name, ...cells, milliseconds(copy), isJudged ? verdict(ratio >= STATISTICS_TARGET) : ""]);
  }
  printTable([`${flags.rows} rows`, "CPU", "GPU", "Speed-up", "One copy", `${STATISTICS_TARGET} times`], rows);
  if (!settings.card.software)
    console.log(`The trial of --device auto gives a speed-up of ${(await measureSpeedUp(gpu)).toFixed(2)}.\n`);
  await gpu.close();
}

const gpuFlags = (cap) => [
  ...(flags.gpu ? ["--gpu", flags.gpu] : []),
  ...(cap ? ["--device-memory", cap] : []),
  ...(allowSoftwareGpu ? ["--allow-software-gpu"] : []),
];

async function jobs(folder) {
  const { card } = await findCard();
  const on = (threads) =>
    [["cpu"], ["gpu", ...gpuFlags(deviceMemory)]].map((device) => ["--threads", threads, "--device", ...device]);
  const counts = (...most) => new Set(most.map((threads) => Math.min(threads, availableParallelism())));
  const rows = [];
  for (const keys of ["int", "string"]) {
    const { fit, transform } = clickJobs(folder, jobRows, keys);
    for (const threads of counts(1, 4, 8, 16)) {
      const rounds = threads > 4 ? 2 : 1;
      const { name, cells, ratio } = await compare(`Fit, ${keys} keys, threads: ${threads}`, fit, on(threads), rounds);
      rows.push([name, ...cells, card.software ? "" : verdict(ratio > 1)]);
    }
    for (const threads of counts(8)) {
      const { name, cells } = await compare(`Transform, ${keys} keys, threads: ${threads}`, transform, on(threads), 1);
      rows.push([name, ...cells]);
    }
  }
  printTable([`Criteo, ${jobRows} rows`, "CPU", "GPU", "Speed-up", "Beats the CPU"], rows);
}

async function scaling(folder) {
  const { fit, transform } = clickJobs(folder, jobRows, "int");
  const runs = [];
  for (let power = 1; power < 2 * availableParallelism(); power *= 2) {
    const threads = Math.min(power, availableParallelism());
    const seconds = [fit, transform].map((job) => {
      const start = performance.now();
      const finish = job(["--device", "cpu", "--threads", threads]);
      const taken = (performance.now() - start) / 1000;
      finish();
      return taken;
    });
    runs.push({ threads, seconds });
  }
  const cells = (seconds, at) => [milliseconds(seconds), (runs[0].seconds[at] / seconds).toFixed(2)];
  printTable(
    [`Threads, ${jobRows} rows`, "Fit on the CPU", "Speed-up", "Transform", "Speed-up"],
    runs.map(({ threads, seconds }) => [threads, ...seconds.flatMap(cells)]),
  );
}

async function share() {
  const { card } = await findCard();
  // A software driver's default cap is far below any card's.
  const cap = deviceMemory ?? (card.software ? "3GiB" : "0.8");
  await printHostShares(
    positionals.length > 0 ? positionals : Object.keys(SHARE_JOBS),
    { scale: Number(flags.scale), rounds: Number(flags.rounds) },
    gpuFlags(cap),
  );
}

const PARTS = { kernels, jobs, scaling, share };
const parts = flags.only.split(",");
for (const [given, known] of [
  [parts, PARTS],
  [positionals, SHARE_JOBS],
])
  if (!given.every((name) => name in known)) throw new Error(`Choose from ${Object.keys(known).join(", ")}.`);

const folder = mkdtempSync(join(tmpdir(), "millrace-bench-"));
printMachine();
for (const part of parts) {
  if (Number(jobRows) === 0 && part !== "kernels") continue;
  await PARTS[part](folder).catch((error) => {
    console.log(`The part "${part}" failed: ${error.message}`);
    process.exitCode = 1;
  });
}
rmSync(folder, { recursive: true, force: true });
