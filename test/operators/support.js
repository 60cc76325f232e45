import { expect } from "vitest";
import { writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";

/** A Parquet file from a query, or from an SQL list for each column. */
export function table(columns) {
  const lists = () => Object.entries(columns).map(([name, list]) => `unnest(${list}) AS "${name}"`);
  return writeQuery(workspace()("data.parquet"), typeof columns === "string" ? columns : `SELECT ${lists()}`);
}

/** Small integers as numbers, and floats without their last few bits, so that expected values are short to write. */
export function plain(value) {
  if (Array.isArray(value)) return value.map(plain);
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  return typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(6)) : value;
}

/** Fits, saves, loads and applies a spec. `output` has a list of values for each column. */
export async function runSpec(spec, fit, apply, options) {
  const result = await runWorkflow(spec, await table(fit), apply && (await table(apply)), options);
  const { outputSchema } = result.workflow;
  return {
    ...result,
    output: Object.fromEntries(outputSchema.map(({ name }) => [name, result.rows.map((row) => plain(row[name]))])),
    schema: Object.fromEntries(outputSchema.map((column) => [column.name, column])),
  };
}

/** As `runSpec`, for one branch: of every column, unless `columns` says otherwise. */
export const run = (ops, fit, apply, columns = ["*"]) =>
  runSpec({ branches: [{ columns, ops: [ops].flat() }] }, fit, apply);

export const expectRefusal = (work, code, message) =>
  expect(work()).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
