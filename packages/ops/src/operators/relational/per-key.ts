// Measures for each key of the fit, looked up again for each row. A missing key is a key like any other: tables
// have no row for it, so its cells are kept as a small statistic of their own.
import {
  arrayTypeOf,
  type FixedArray,
  type FixedVector,
  fixedVector,
  INT64,
  listNames,
  plainColumn,
  type Scope,
} from "@millrace/core";
import { castValues } from "@millrace/kernels";
import type { Graph } from "../../graph/graph.ts";
import type { Column } from "../../graph/nodes.ts";
import type { AccumulatedMeasure } from "../../graph/statistic.ts";
import { requireScalars, tupleKey } from "../../statistics/tuples.ts";
import { ofMissingKey } from "./missing-key.ts";

/** A table's values, with `cell` in the rows whose key is missing. Without one, they get 0. */
function withMissingKey(scope: Scope, found: FixedVector, keyValid: Uint8Array, cell?: FixedArray): FixedVector {
  const values = scope.copy(arrayTypeOf(found.type)!, found.values);
  const valid = found.valid ? scope.copy(Uint8Array, found.valid) : null;
  for (let row = keyValid.indexOf(0); row >= 0 && row < values.length; row++) {
    if (keyValid[row] === 1) continue;
    values[row] = cell?.[0] ?? 0;
    if (valid) valid[row] = 1;
  }
  return fixedVector(found.type, values, valid);
}

/**
 * Fits the measures, which read `inputs`, for each value of the key columns. Returns the `wanted` cells (or
 * "count") of each row's key, which are missing for a key that the fit did not see. It leaves out those that
 * neither the measures nor the fitted table have.
 */
export function measurePerKey(
  graph: Graph,
  parts: readonly Column[],
  inputs: readonly Column[],
  measures: readonly AccumulatedMeasure[],
  wanted: readonly string[],
): Map<string, Column> {
  parts.forEach(requireScalars);
  const name = `by ${listNames(
    parts.map((part) => part.name),
    parts.length,
  )}`;
  const key = parts.length === 1 ? parts[0] : tupleKey(graph, parts, name);
  const table = graph.countKeys(name, [key, ...inputs], { keyType: key.type, measures, result: { kind: "table" } });
  const fitted = table.result?.table?.fields.slice(1) ?? [];
  const missing = graph.summarise(`${name}/missing key`, [key, ...inputs], ofMissingKey(measures, fitted));
  const known = [...fitted, { name: "count", type: INT64 }, ...measures.flatMap(({ saved }) => saved)];
  const byName = new Map(known.map((field) => [field.name, field]));
  const cells = wanted.flatMap((cell) => byName.get(cell) ?? []);
  const options = { values: cells.map((cell) => cell.name), types: cells.map(({ type }) => type), needs: [missing] };
  const found = graph.lookUp(key, table, options, (scope, { valid }, { values }) => {
    const ofMissing = missing.result!;
    // The table has the types of the fit, and the inputs may since have widened.
    const typed = values.map((vector, at) => castValues(scope, vector as FixedVector, cells[at].type) as FixedVector);
    if (!valid || ofMissing.size === 0) return typed;
    return typed.map((vector, at) => withMissingKey(scope, vector, valid, ofMissing.get(cells[at].name)));
  });
  return new Map(cells.map((cell, at) => [cell.name, { ...plainColumn(cell), slot: found[at].slot }]));
}
