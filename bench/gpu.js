// Times each kernel and the whole Criteo job on the GPU device and on the CPU, transfers included, and compares their
// results. Usage: node bench/gpu.js [--rows N] [--device-memory SIZE] [--allow-software-gpu]
import { deepStrictEqual } from "node:assert/strict";
import { createHash } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { categorify, clip, Dataset, fillMissing, normalize, select, Workflow } from "@millrace/api";
import { main } from "@millrace/cli";
import { GiB, INT32, INT64, STRING, valuesOf, vectorOf } from "@millrace/core";
import { openDevice, usableCards } from "@millrace/engine";
import { listAdapters } from "@millrace/gpu";
import * as cpu from "@millrace/kernels";
import { printMachine, printTable, verdict } from "./support/measure.js";

const { values: flags } = parseArgs({
  options: {
    rows: { type: "string", default: "4000000" },
    "device-memory": { type: "string" },
    "allow-software-gpu": { type: "boolean", default: false },
  },
});
const { "device-memory": deviceMemory, "allow-software-gpu": allowSoftwareGpu } = flags;
/** As the Parquet reader makes them. */
const BATCH_ROWS = 32_768;
const DISTINCT = 50_000;
const STATISTICS_TARGET = 5;

const arena = cpu.createArena(2 * GiB);
const scope = arena.open("the benchmark");
const batches = Math.ceil(Number(flags.rows) / BATCH_ROWS);
const skewed = Array.from({ length: BATCH_ROWS }, (_, row) => Math.floor(DISTINCT ** ((row * 0.6180339887) % 1)) - 1);
const numbers = vectorOf(
  scope,
  INT32,
  skewed.map((number, row) => (row % 9 === 0 ? null : number)),
);
const indices = vectorOf(scope, INT32, skewed).values;
const KEYS = {
  int32: numbers,
  int64: vectorOf(
    scope,
    INT64,
    skewed.map((number) => BigInt(number) << 30n),
  ),
  string: vectorOf(
    scope,
    STRING,
    skewed.map((number) => number.toString(16).padStart(8, "0")),
  ),
};

/** Runs `work` on every batch, and returns its last answer. */
async function eachBatch(work) {
  const batchScope = scope.fork();
  let answer;
  for (let batch = 0; batch < batches; batch++) {
    batchScope.reset();
    answer = await work(batchScope);
  }
  return answer;
}

async function histogram(device) {
  const counts = device.histogram(scope, DISTINCT);
  await eachBatch(() => counts.add(indices));
  return counts.finish();
}

const hashCount = (keys) => async (device) => {
  const table = new cpu.KeyTable(arena, "counts", keys.type);
  // Numbering the keys first gives both devices' counts one order.
  table.intern(scope, keys);
  const counts = scope.zeros(Float64Array, DISTINCT);
  const folder = device.foldKeys(arena, keys.type, (within, { values, weights }) => {
    const [found, weighing, valid] = [table.intern(within, values), weights, values.valid].map((array) =>
      cpu.address(within, array),
    );
    cpu.kernelsOf(within).addWeights(found, weighing, valid, values.length, counts.byteOffset);
  });
  await eachBatch((within) => folder.add(within, { values: keys, weights: null }));
  await folder.finish();
  return counts;
};

function lookup(device) {
  const table = new cpu.KeyTable(arena, "vocabulary", STRING);
  table.intern(scope, KEYS.string);
  const host = { keys: table.keys(), find: (within, keys) => table.find(within, keys) };
  return eachBatch((within) => (device.find ? device.find(within, host, KEYS.string) : host.find(within, KEYS.string)));
}

async function chain(device) {
  const steps = [
    { kind: "fill", value: 0 },
    { kind: "clip", low: 0, high: 100 },
  ];
  const onCpu = (within) => cpu.clipValues(within, cpu.fillValues(within, numbers, 0), 0, 100);
  return (await eachBatch((within) => device.chain?.(within, numbers, steps) ?? onCpu(within))).values;
}

const STATISTICS = {
  histogram,
  ...Object.fromEntries(Object.entries(KEYS).map(([name, keys]) => [`hash count, ${name}`, hashCount(keys)])),
  moments: (device) => eachBatch((within) => device.moments(within, { values: numbers, weights: null })),
  range: async (device) => valuesOf(await eachBatch((within) => device.extremes(within, numbers))),
};

/** The checksum of the job's output. */
async function wholeJob(folder, device) {
  const branches = [
    select("C1..C26").pipe(categorify({ maxSize: 10_000_000 })),
    select("I1..I13").pipe(fillMissing(), clip({ minValue: 0 }), normalize()),
  ];
  // The same threads and memory give the same files, so that they can be compared by their bytes.
  const workflow = new Workflow(branches, { device, deviceMemory, allowSoftwareGpu, threads: 1 });
  const dataset = await Dataset.open(join(folder, "clicks"));
  await workflow.fit(dataset);
  await workflow.transform(dataset).toParquet(join(folder, device), { overwrite: true });
  await workflow.dispose();
  const parts = readdirSync(join(folder, device))
    .filter((name) => name.endsWith(".parquet"))
    .sort();
  return parts
    .reduce((hash, name) => hash.update(readFileSync(join(folder, device, name))), createHash("sha256"))
    .digest("hex");
}

/** The best of several runs on each device, whose results must be equal. */
async function compare(name, work, devices, rounds) {
  const [seconds, results] = [devices.map(() => Number.POSITIVE_INFINITY), []];
  for (let round = 0; round < rounds; round++) {
    for (const [at, device] of devices.entries()) {
      const start = performance.now();
      results[at] = await work(device);
      seconds[at] = Math.min(seconds[at], (performance.now() - start) / 1000);
    }
  }
  deepStrictEqual(results[1], results[0], `The devices disagree on: ${name}`);
  return { name, seconds, ratio: seconds[0] / seconds[1] };
}

async function run(folder) {
  const settings = { kind: "gpu", memory: deviceMemory, allowSoftware: allowSoftwareGpu };
  const [card] = usableCards(await listAdapters(), settings);
  const gpu = await openDevice(settings);
  const results = [];
  for (const [name, work] of Object.entries({ ...STATISTICS, "lookup, string": lookup, "fill and clip": chain }))
    results.push(await compare(name, work, [cpu.cpuDevice, gpu], 3));
  await gpu.close();
  if ((await main(["generate", "--rows", flags.rows, "--out", join(folder, "clicks")])) !== 0) return;
  results.push(await compare("whole job, one thread", (device) => wholeJob(folder, device), ["cpu", "gpu"], 1));

  printMachine();
  console.log(`${flags.rows} rows on ${card.name} (${card.driver}). All results are equal.`);
  if (card.software) console.log("This is a software driver running on the CPU. Its times say nothing of any GPU.");
  const judge = ({ name, ratio }) => (card.software || !STATISTICS[name] ? "" : verdict(ratio >= STATISTICS_TARGET));
  printTable(
    ["Work", "One CPU thread", card.software ? "Software driver" : "GPU", "Speed-up", `${STATISTICS_TARGET} times`],
    results.map((row) => [
      row.name,
      ...row.seconds.map((time) => `${time.toFixed(4)} s`),
      row.ratio.toFixed(2),
      judge(row),
    ]),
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
