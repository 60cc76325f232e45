// Times each kernel and the whole Criteo job on the GPU device and on the CPU, transfers included, and compares their
// results. Usage: node bench/gpu.js [--rows N] [--job-rows N] [--device-memory SIZE] [--allow-software-gpu]
import { deepStrictEqual } from "node:assert/strict";
import { createHash } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { categorify, clip, Dataset, fillMissing, normalize, select, Workflow } from "@millrace/api";
import { main } from "@millrace/cli";
import { bytesOf, GiB, MiB } from "@millrace/core";
import { openDevice, usableCards } from "@millrace/engine";
import { listAdapters } from "@millrace/gpu";
import { cpuDevice, createArena } from "@millrace/kernels";
import { STATISTICS, TRANSFORMS } from "./support/gpu-kernels.js";
import { printMachine, printTable, verdict } from "./support/measure.js";

const { values: flags } = parseArgs({
  options: {
    rows: { type: "string", default: "4000000" },
    "job-rows": { type: "string" },
    "device-memory": { type: "string" },
    "allow-software-gpu": { type: "boolean", default: false },
  },
});
const { "device-memory": deviceMemory, "allow-software-gpu": allowSoftwareGpu } = flags;
const jobRows = flags["job-rows"] ?? flags.rows;
const STATISTICS_TARGET = 5;
const KERNEL_ROUNDS = 5;

/** The checksum of the job's output. */
async function wholeJob(folder, device, threads) {
  const branches = [
    select("C1..C26").pipe(categorify({ maxSize: 10_000_000 })),
    select("I1..I13").pipe(fillMissing(), clip({ minValue: 0 }), normalize()),
  ];
  // The same threads and memory give the same files, so that they can be compared by their bytes.
  const workflow = new Workflow(branches, { device, deviceMemory, allowSoftwareGpu, threads });
  const dataset = await Dataset.open(join(folder, "clicks"));
  await workflow.fit(dataset);
  await workflow.transform(dataset).toParquet(join(folder, device), { overwrite: true });
  await workflow.dispose();
  const parts = readdirSync(join(folder, device))
    .filter((name) => name.endsWith(".parquet"))
    .sort();
  return () =>
    parts
      .reduce((hash, name) => hash.update(readFileSync(join(folder, device, name))), createHash("sha256"))
      .digest("hex");
}

/** The best of several runs on each device, whose results must be equal. */
async function compare(name, work, devices, rounds) {
  const [seconds, results] = [devices.map(() => Number.POSITIVE_INFINITY), []];
  for (let round = 0; round < rounds; round++) {
    for (const [at, device] of devices.entries()) {
      const start = performance.now();
      const result = await work(device);
      seconds[at] = Math.min(seconds[at], (performance.now() - start) / 1000);
      results[at] = result();
    }
  }
  deepStrictEqual(results[1], results[0], `The devices disagree on: ${name}`);
  return { name, seconds, ratio: seconds[0] / seconds[1] };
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

async function compareJobs(folder) {
  if ((await main(["generate", "--rows", jobRows, "--out", join(folder, "clicks")])) !== 0)
    throw new Error("The job's input could not be written.");
  const jobs = { "Whole job, one thread": 1, "Whole job, four threads": 4 };
  const results = [];
  for (const [name, threads] of Object.entries(jobs))
    results.push(await compare(name, (device) => wholeJob(folder, device, threads), ["cpu", "gpu"], 1));
  return results;
}

async function run(folder) {
  const settings = { kind: "gpu", memory: deviceMemory, allowSoftware: allowSoftwareGpu };
  const [card] = usableCards(await listAdapters(), settings);
  const gpu = await openDevice(settings);
  const results = [];
  for (const [name, prepare] of Object.entries({ ...STATISTICS, ...TRANSFORMS }))
    results.push(await compareKernel(name, prepare, gpu));
  await gpu.close();
  if (Number(jobRows) !== 0) results.push(...(await compareJobs(folder)));

  printMachine();
  console.log(`${flags.rows} rows on ${card.name} (${card.driver}), and ${jobRows} in a job. All results are equal.`);
  if (card.software) console.log("This is a software driver running on the CPU. Its times say nothing of any GPU.");
  const judge = ({ name, ratio }) => (card.software || !STATISTICS[name] ? "" : verdict(ratio >= STATISTICS_TARGET));
  const milliseconds = (seconds) => (seconds === undefined ? "" : `${(1000 * seconds).toFixed(1)} ms`);
  printTable(
    ["Work", "CPU", card.software ? "Software driver" : "GPU", "One copy", "Speed-up", `${STATISTICS_TARGET} times`],
    results.map((row) => [row.name, ...[...row.seconds, row.copy].map(milliseconds), row.ratio.toFixed(2), judge(row)]),
  );
}

const folder = mkdtempSync(join(tmpdir(), "millrace-bench-"));
try {
  await run(folder);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  rmSync(folder, { recursive: true, force: true });
}
