// The soak test. docs/cluster.md describes it. It needs the servers of scripts/install-servers.sh.
// Usage: node test/soak/run.js [--seeds N] [--first-seed N] [--rows N]
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { startMinio } from "../support/servers.js";
import { findLauncher } from "./machines.js";
import { prepareJobs, soakRound } from "./round.js";

const defaults = { seeds: "10", "first-seed": "1", rows: "20000" };
const { values } = parseArgs({
  options: Object.fromEntries(
    Object.entries(defaults).map(([name, text]) => [name, { type: "string", default: text }]),
  ),
});
const [seeds, firstSeed, rows] = Object.keys(defaults).map((name) => {
  if (/^[1-9]\d*$/.test(values[name])) return Number(values[name]);
  throw new Error(`--${name} must be a whole number above 0.`);
});

const folder = mkdtempSync(join(tmpdir(), "millrace-soak-"));
const minio = await startMinio();
let failed = 0;
try {
  Object.assign(process.env, minio.env);
  const launcher = findLauncher(folder);
  console.log(
    launcher.length > 0
      ? "Each worker has its own disk, processes and host name."
      : "This system allows no namespaces, so each worker has only a folder of its own.",
  );
  const bucket = await minio.makeBucket();
  const jobs = await prepareJobs(bucket, folder, rows);
  for (let seed = firstSeed; seed < firstSeed + seeds; seed++) {
    try {
      const { failover, takenOver, reports, leftInScratch } = await soakRound(seed, { bucket, jobs, launcher });
      console.log(`Seed ${seed}: equal. The primary ${failover}; ${leftInScratch} objects are left in scratch.`);
      console.log(`  Tasks that a killed or paused worker began and another finished: ${takenOver}`);
      for (const { name, tasks, retried, machines, seconds } of reports)
        console.log(`  ${name}: ${tasks} tasks on ${machines} workers, ${retried} retried, ${seconds.toFixed(0)} s`);
    } catch (error) {
      failed++;
      console.log(`Seed ${seed}: FAILED. ${error.message}`);
    }
  }
} finally {
  await minio.close();
  rmSync(folder, { recursive: true, force: true });
}
console.log(`${seeds - failed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
