import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { Dataset, Workflow } from "millrace";
import { onTestFinished } from "vitest";
import { readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

/** Writes files into a new workspace, making their folders. */
export function writeFiles(files) {
  const at = workspace();
  for (const [name, contents] of Object.entries(files)) {
    mkdirSync(dirname(at(name)), { recursive: true });
    writeFileSync(at(name), contents);
  }
  return at;
}

export function workflowOf(branches) {
  const workflow = new Workflow(branches, { threads: 1 });
  onTestFinished(() => workflow.dispose());
  return workflow;
}

export const kindsOf = ({ schema }) => Object.fromEntries(schema.map(({ name, type }) => [name, type.kind]));

/** Converts a dataset to Parquet. `rows` are the output as DuckDB reads it. */
export async function convert(locations, options) {
  const dataset = await Dataset.open(locations, options);
  const out = workspace()("out");
  const { warnings } = await dataset.toParquet(out, { threads: 1 });
  return { kinds: kindsOf(dataset), rows: await readRows(out), warnings, out };
}

export const convertText = (contents, options, name = "data.csv") =>
  convert(writeFiles({ [name]: contents })(name), options);
