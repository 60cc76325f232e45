import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { benchPath, repository } from "./measure.js";
import { python } from "./python.js";

export const inSuite = (name) => join(repository, "bench/suite", name);
export const suiteSpecs = () => JSON.parse(readFileSync(inSuite("specs.json"), "utf8"));
export const suiteFolder = ({ scale, zstd }) =>
  benchPath(["suite", zstd && "zstd", scale !== "1" && scale].filter(Boolean).join("-"));

/** The input and the spec of one of the suite's jobs. The input is written unless it is there from an earlier run. */
export function suiteJob(job, variant) {
  const folder = suiteFolder(variant);
  const [input, spec] = ["parquet", "json"].map((ending) => join(folder, `${job}.${ending}`));
  const run = (script, ...args) => execFileSync(python(), [inSuite(script), ...args], { stdio: [0, 2, 2] });
  if (!existsSync(input)) {
    run("generate.py", folder, variant.scale, variant.zstd ? "1" : "0", job);
    if (variant.zstd) run("rewrite.py", input);
  }
  // A spec names its side table by a path from its own folder.
  writeFileSync(spec, JSON.stringify(suiteSpecs()[job]));
  return { input, spec };
}
