import { readFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { cli } from "../support/cli.js";
import { writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

export const savedIn = (folder) => JSON.parse(readFileSync(`${folder}/workflow.json`, "utf8"));

/** Fits and saves, and gives the saved profile. `input` is a Dataset, or what to open as one. */
export async function save(spec, input, folder, { threads = 1, ...options } = {}) {
  const workflow = new Workflow(spec, { threads });
  await workflow.fit(input instanceof Dataset ? input : await Dataset.open(input), options);
  await workflow.save(folder);
  await workflow.dispose();
  return savedIn(folder).fit.profile;
}

/** A workflow that is fitted on a query's rows, and the command that reports on it. */
export async function fitted(spec, training, options) {
  const at = workspace();
  await save(spec, await writeQuery(at("train.parquet"), training), at("saved"), options);
  return { at, report: (...args) => cli(["report", "--workflow", at("saved"), "--threads", "1", ...args]) };
}

export const checkOf = ({ stdout }, column, measure) =>
  JSON.parse(stdout).checks.find((check) => check.column === column && check.measure === measure);

/** SQL for a number between 0 and 1 that looks random, and is the same for the same row `i` and seed. */
export const uniform = (seed) => `((md5_number_lower(i || ' ${seed}') % 1000000007 + 0.5) / 1000000007)`;

export const normal = (seed) => `(sqrt(-2 * ln(${uniform(`${seed} a`)})) * cos(2 * pi() * ${uniform(`${seed} b`)}))`;
