// The whole jobs that bench/gpu.js times, on data that Millrace generates, so that the kit needs no Python.
// Each resolves to a function for its result's checksum, which is then not timed.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { categorify, clip, Dataset, fillMissing, normalize, select, Workflow } from "millrace";

/** In the kit, and in a checkout. */
const COMMAND = ["./millrace.js", "../../bin/millrace.js"]
  .map((path) => fileURLToPath(new URL(path, import.meta.url)))
  .find(existsSync);

const branches = () => [
  select("C1..C26").pipe(categorify({ maxSize: 10_000_000 })),
  select("I1..I13").pipe(fillMissing(), clip({ minValue: 0 }), normalize()),
];

function checksumOf(folder) {
  const files = readdirSync(folder, { recursive: true }).filter((name) => /(\.parquet|^workflow\.json)$/.test(name));
  return files
    .sort()
    .reduce((hash, name) => hash.update(readFileSync(join(folder, name))), createHash("sha256"))
    .digest("hex");
}

export async function clicks(folder, rows, keys) {
  const path = join(folder, `clicks-${keys}`);
  const args = [COMMAND, "generate", "--rows", rows, "--keys", keys, "--out", path];
  if (!existsSync(path)) execFileSync(process.execPath, args, { stdio: "pipe" });
  return Dataset.open(path);
}

export async function fitClicks(dataset, out, options) {
  const workflow = new Workflow(branches(), options);
  await workflow.fit(dataset);
  await workflow.save(out);
  await workflow.dispose();
  return () => checksumOf(out);
}

/** The same threads and ample memory give the same files, so that they can be compared by their bytes. */
export async function transformClicks(dataset, saved, out, options) {
  const workflow = await Workflow.load(saved, options);
  await workflow.transform(dataset).toParquet(out, { overwrite: true });
  await workflow.dispose();
  return () => checksumOf(out);
}
