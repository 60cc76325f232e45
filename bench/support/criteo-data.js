import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { benchPath, repository } from "./measure.js";
import { python } from "./python.js";

export const CRITEO_SPEC = join(repository, "bench/peers/criteo.json");

/** The command that runs one of the scripts in bench/peers. */
export const peerScript = (name, ...args) => [python(), join(repository, "bench/peers", name), ...args.map(String)];

/** Runs a script that writes its last argument, unless that file is there from an earlier run. */
export function cachedFile(name, script, ...args) {
  const path = benchPath(name);
  const [command, ...rest] = peerScript(script, ...args, path);
  if (!existsSync(path)) execFileSync(command, rest, { stdio: [0, 2, 2] });
  return path;
}

/** Criteo-shaped Parquet, written by pyarrow. `keys` is "int" or "str". */
export const criteoFile = (rows, keys = "int", groupRows = 500_000) =>
  cachedFile(`criteo-${rows}-${keys}-${groupRows}.parquet`, "generate.py", rows, keys, groupRows);
