import { readdirSync, readFileSync } from "node:fs";
import { expect } from "vitest";
import { readRows } from "./duckdb.js";
import { fixture } from "./files.js";

export const CASE_NAMES = readdirSync(fixture("cases"));

/** A workflow, its inputs, and NVTabular's output for them. */
export function loadCase(name) {
  const path = (file) => fixture("cases", name, file);
  const spec = JSON.parse(readFileSync(path("workflow.json"), "utf8"), (key, value) =>
    key === "table" ? path(value) : value,
  );
  const details = JSON.parse(readFileSync(path("case.json"), "utf8"));
  return {
    ...details,
    spec,
    fit: path("fit.parquet"),
    apply: path("apply.parquet"),
    expected: path("expected.parquet"),
  };
}

/** NVTabular stores NaN for null, and integers with nulls as floats. */
function agrees(actual, expected, tolerance) {
  if (Array.isArray(expected))
    return actual?.length === expected.length && expected.every((item, at) => agrees(actual[at], item, tolerance));
  if (expected === null || Number.isNaN(expected)) return actual === null;
  if (actual === null) return false;
  if (typeof expected === "bigint" && typeof actual === "bigint") return actual === expected;
  if (typeof expected !== "number" && typeof expected !== "bigint") return String(actual) === String(expected);
  const [found, wanted] = [Number(actual), Number(expected)];
  return found === wanted || Math.abs(found - wanted) <= tolerance.atol + tolerance.rtol * Math.abs(wanted);
}

export async function expectCaseOutput(details, rows) {
  const expected = await readRows(details.expected);
  expect(rows).toHaveLength(expected.length);
  const names = Object.keys(expected[0]);
  expect(Object.keys(rows[0]).sort()).toEqual(names.toSorted());
  const unmatched = [...rows];
  for (const [at, wanted] of expected.entries()) {
    const matches = (row) => names.every((name) => agrees(row[name], wanted[name], details));
    if (details.rowOrder === "any" && unmatched.some(matches)) unmatched.splice(unmatched.findIndex(matches), 1);
    else if (details.rowOrder === "any" || !matches(rows[at])) expect(rows[at], `row ${at}`).toEqual(wanted);
  }
}
