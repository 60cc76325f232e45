import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Dataset, Workflow } from "millrace";
import { onTestFinished } from "vitest";
import { writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

/** A Parquet file of a query's rows. */
export const fileOf = (sql) => writeQuery(workspace()("rows.parquet"), sql);

/** A query for one column, `x`, of these strings or numbers. */
export const column = (values) => `SELECT unnest(${JSON.stringify(values).replaceAll('"', "'")}) AS x`;

export const datasetOf = async (sql) => Dataset.open(await fileOf(sql));

export async function fitted(steps, sql, options = { threads: 1 }) {
  const workflow = disposed(new Workflow(steps, options));
  await workflow.fit(await datasetOf(sql));
  return workflow;
}

export async function prepared(steps, sql) {
  const workflow = await fitted(steps, sql);
  await workflow.prepare();
  return workflow;
}

/** DuckDB's values as serving gives them: a 64-bit integer is a number where that is exact. */
export function plain(value) {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (Array.isArray(value)) return value.map(plain);
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, plain(item)]));
}

/** A saved workflow's files, by path. */
export function savedFiles(folder) {
  const paths = readdirSync(folder, { recursive: true }).filter((path) => /\.(json|parquet)$/.test(path));
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(folder, path))]));
}

/** The workflow, whose scratch is removed after the test. */
export function disposed(workflow) {
  onTestFinished(() => workflow.dispose());
  return workflow;
}
