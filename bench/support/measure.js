import { spawn } from "node:child_process";
import { createReadStream, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { cpus, totalmem } from "node:os";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { python } from "./python.js";

export const repository = fileURLToPath(new URL("../..", import.meta.url));

/** A path in the folder that benchmarks keep their data in. Inputs stay there from one run to the next. */
export function benchPath(...names) {
  const folder = process.env.MILLRACE_BENCH_DIR ?? join(repository, ".cache/bench");
  mkdirSync(folder, { recursive: true });
  return join(folder, ...names);
}

/** A path with nothing at it. */
export function freshPath(name) {
  rmSync(benchPath(name), { recursive: true, force: true });
  return benchPath(name);
}

/** Writes a spec for a command to read, and gives its path. */
export function specFile(name, spec) {
  writeFileSync(benchPath(name), JSON.stringify(spec));
  return benchPath(name);
}

/** The cases that the command line names, or else the usual ones. A misspelt name must not pass by running nothing. */
export function chosenCases(given, known, usual = known) {
  if (!given.every((name) => known.includes(name))) throw new Error(`Choose from ${known.join(", ")}.`);
  return given.length > 0 ? given : usual;
}

/** Reads a file into the system's cache, so that the first contender does not wait for the disk on behalf of all. */
export const warm = (path) => finished(createReadStream(path, { highWaterMark: 2 ** 22 }).resume());

export const millraceIn = (checkout, ...args) => [process.execPath, join(checkout, "bin/millrace.js"), ...args];
export const millrace = (...args) => millraceIn(repository, ...args);

/** Runs a command, and has the kernel say what it used. Resolves to `{ seconds, cpuSeconds, peakBytes, stdout }`. */
export async function measure(command, { env } = {}) {
  const usage = benchPath(`usage-${process.pid}.json`);
  const child = spawn(python(), [join(repository, "bench/support/measure.py"), usage, ...command], {
    env: { ...process.env, ...env },
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  const status = await new Promise((resolve) => child.on("close", resolve));
  if (status !== 0)
    throw new Error(`${command.join(" ")} failed with status ${status}:\n${output.stderr}${output.stdout}`);
  const used = JSON.parse(readFileSync(usage, "utf8"));
  rmSync(usage);
  return { ...used, stdout: output.stdout };
}

/** Runs the contenders in turn, several times over, so that noise falls on all alike. Keeps each one's fastest run. */
export async function bestInTurn(contenders, rounds = 3) {
  const best = {};
  for (let round = 0; round < rounds; round++) {
    for (const [name, run] of Object.entries(contenders)) {
      const result = await run();
      if (!best[name] || result.seconds < best[name].seconds) best[name] = result;
    }
  }
  return best;
}

export const mebibytes = (bytes) => `${Math.round(bytes / 2 ** 20)} MiB`;
export const figures = ({ seconds, cpuSeconds, peakBytes }) => [
  `${seconds.toFixed(2)} s`,
  `${cpuSeconds.toFixed(2)} s`,
  mebibytes(peakBytes),
];

/** Prints Markdown, ready for the docs. */
export function printTable(header, rows) {
  const widths = header.map((_, at) => Math.max(...[header, ...rows].map((row) => String(row[at] ?? "").length)));
  const line = (cells) => `| ${widths.map((width, at) => String(cells[at] ?? "").padEnd(width)).join(" | ")} |`;
  console.log([header, widths.map((width) => "-".repeat(width)), ...rows].map(line).join("\n"), "\n");
}

export function printMachine() {
  console.log(
    `${cpus().length} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.versions.node}\n`,
  );
}

/** The verdict on a target. A miss also makes the benchmark exit with status 1. */
export function verdict(met) {
  if (!met) process.exitCode = 1;
  return met ? "met" : "MISSED";
}
