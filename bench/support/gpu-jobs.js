// The whole commands that bench/gpu.js times, on data that Millrace generates, so that the kit needs no Python.
// Each returns a function for its result's checksum, which is then not timed.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** In the kit, and in a checkout. */
const COMMAND = ["./millrace.js", "../../bin/millrace.js"]
  .map((path) => fileURLToPath(new URL(path, import.meta.url)))
  .find(existsSync);

const BRANCHES = [
  { columns: ["C1..C26"], ops: [{ op: "Categorify", maxSize: 10_000_000 }] },
  { columns: ["I1..I13"], ops: [{ op: "FillMissing" }, { op: "Clip", minValue: 0 }, { op: "Normalize" }] },
];

const millrace = (...args) => execFileSync(process.execPath, [COMMAND, ...args.map(String)], { stdio: "pipe" });

/** The folder goes, so that no command is timed while it replaces another's. */
function takeChecksum(folder) {
  const files = readdirSync(folder, { recursive: true }).filter((name) => /(\.parquet|^workflow\.json)$/.test(name));
  const hash = createHash("sha256");
  for (const name of files.sort()) hash.update(readFileSync(join(folder, name)));
  rmSync(folder, { recursive: true });
  return hash.digest("hex");
}

/** Writes the data and fits it once. Gives the two jobs on it, which take the flags of a device. */
export function clickJobs(folder, rows, keys) {
  const [input, saved] = ["clicks", "saved"].map((name) => join(folder, `${name}-${keys}`));
  const [spec, out] = ["spec.json", "out"].map((name) => join(folder, name));
  if (!existsSync(saved)) {
    writeFileSync(spec, JSON.stringify({ branches: BRANCHES }));
    millrace("generate", "--rows", rows, "--keys", keys, "--out", input);
    millrace("fit", input, "--workflow", spec, "--save", saved, "--device", "cpu");
  }
  const job =
    (...args) =>
    (flags) => {
      millrace(...args, out, ...flags);
      return () => takeChecksum(out);
    };
  // The same threads and ample memory give the same files, so that they can be compared by their bytes.
  return {
    fit: job("fit", input, "--workflow", spec, "--save"),
    transform: job("transform", input, "--workflow", saved, "--out"),
  };
}
