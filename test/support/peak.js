import { existsSync, readFileSync } from "node:fs";
import { startCli } from "./cli.js";

/** `maxRSS` will not do: a child inherits it from the process that started it. */
export const canMeasurePeak = existsSync("/proc/self/status");

const peakIn = (status) => Number(/VmHWM:\s*(\d+)/.exec(status)[1]) / 1024;

/** The peak resident size so far of a running process, in MiB. */
export const peakOf = ({ pid }) => peakIn(readFileSync(`/proc/${pid}/status`, "utf8"));

const REPORT_AT_EXIT = `import { readFileSync, writeSync } from "node:fs";
  import { isMainThread } from "node:worker_threads";
  if (isMainThread) process.on("exit", () => writeSync(2, readFileSync("/proc/self/status")));`;

/** Runs the real command, and adds its peak resident size in MiB. */
export async function measuredCli(args, options) {
  const env = { ...options?.env, NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(REPORT_AT_EXIT)}` };
  const result = await startCli(args, { ...options, env }).finished;
  return { ...result, peak: peakIn(result.stderr) };
}
