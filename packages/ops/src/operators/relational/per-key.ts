// Measures for each key of the fit, looked up again for each row. A missing key is a key like any other: tables
// have no row for it, so its cells are kept as a small statistic of their own.
import {
  arrayTypeOf,
  type Field,
  type FixedArray,
  type FixedVector,
  type FlatVector,
  fixedVector,
  INT64,
  isBigArray,
  listNames,
  plainColumn,
  type Scope,
} from "@millrace/core";
import { castValues, flatten, validityOf } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../../graph/graph.ts";
import type { Column } from "../../graph/nodes.ts";
import type { Measure, RowStatistic } from "../../graph/statistic.ts";
import { requireScalars, tupleKey } from "../../statistics/tuples.ts";

/** The number of rows, then the measures' cells, each an array of one. */
type OneKey = FixedArray[];

const cellsOf = (measures: readonly Measure[]): Field[] => [
  { name: "count", type: INT64 },
  ...measures.flatMap(({ cells }) => cells),
];

function ofMissingKey(measures: readonly Measure[]): RowStatistic<OneKey, OneKey> {
  const empty = () => cellsOf(measures).map(({ type }) => new (arrayTypeOf(type)!)(new ArrayBuffer(8), 0, 1));
  const starts = measures.map((_, at) => cellsOf(measures.slice(0, at)).length);
  const own = (state: OneKey, at: number) => state.slice(starts[at], starts[at] + measures[at].cells.length);
  return {
    over: "rows",
    empty,
    add(state, [key, ...inputs], { scope }) {
      const valid = validityOf(scope, key);
      if (!valid?.includes(0)) return state;
      const keys = scope.allocate(Int32Array, valid.length);
      let present = 0;
      for (let row = 0; row < keys.length; row++) {
        keys[row] = -valid[row];
        present += valid[row];
      }
      (state[0] as BigInt64Array)[0] += BigInt(keys.length - present);
      const flat = inputs.map((input) => flatten(scope, input) as FlatVector);
      for (const [at, measure] of measures.entries()) measure.add(own(state, at), keys, flat);
      return state;
    },
    merge(left, right) {
      (left[0] as BigInt64Array)[0] += right[0][0] as bigint;
      for (const [at, measure] of measures.entries()) measure.merge(own(left, at), Int32Array.of(0), own(right, at));
      return left;
    },
    finish: (state) => state,
    save: (state) => state.map(([value]) => String(value)),
    load(saved) {
      const state = empty();
      const texts = z.array(z.string()).length(state.length).parse(saved);
      for (const [at, cell] of state.entries()) cell[0] = isBigArray(cell) ? BigInt(texts[at]) : Number(texts[at]);
      return state;
    },
  };
}

/** A table's values, with `cell` in the rows whose key is missing. */
function withMissingKey(scope: Scope, found: FixedVector, keyValid: Uint8Array, cell: FixedArray): FixedVector {
  const values = scope.copy(arrayTypeOf(found.type)!, found.values);
  const valid = found.valid ? scope.copy(Uint8Array, found.valid) : null;
  for (let row = keyValid.indexOf(0); row >= 0 && row < values.length; row++) {
    if (keyValid[row] === 1) continue;
    values[row] = cell[0];
    if (valid) valid[row] = 1;
  }
  return fixedVector(found.type, values, valid);
}

/**
 * Fits the measures, which read `inputs`, for each value of the key columns. Returns the `wanted` cells (or
 * "count") of each row's key, which are missing for a key that the fit did not see.
 */
export function measurePerKey(
  graph: Graph,
  parts: readonly Column[],
  inputs: readonly Column[],
  measures: readonly Measure[],
  wanted: readonly string[],
): Column[] {
  parts.forEach(requireScalars);
  const name = `by ${listNames(
    parts.map((part) => part.name),
    parts.length,
  )}`;
  const key = parts.length === 1 ? parts[0] : tupleKey(graph, parts, name);
  const table = graph.countKeys(name, [key, ...inputs], { keyType: key.type, measures, result: { kind: "table" } });
  const missing = graph.summarise(`${name}/missing key`, [key, ...inputs], ofMissingKey(measures));
  const cells = cellsOf(measures);
  const positions = wanted.map((cell) => cells.findIndex((field) => field.name === cell));
  const options = { values: wanted, types: positions.map((at) => cells[at].type), needs: [missing] };
  const found = graph.lookUp(key, table, options, (scope, { valid }, { values }) => {
    const ofMissing = missing.result!;
    // The table has the types of the fit, and the inputs may since have widened.
    const typed = values.map(
      (vector, at) => castValues(scope, vector as FixedVector, options.types[at]) as FixedVector,
    );
    if (!valid || ofMissing[0][0] === 0n) return typed;
    return typed.map((vector, at) => withMissingKey(scope, vector, valid, ofMissing[positions[at]]));
  });
  return found.map(({ slot }, at) => ({ ...plainColumn(cells[positions[at]]), slot }));
}
