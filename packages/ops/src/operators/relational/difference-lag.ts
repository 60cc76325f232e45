import {
  allocateFixed,
  type FixedArray,
  type FixedVector,
  FLOAT32,
  type FlatVector,
  isBigArray,
  type Scope,
} from "@millrace/core";
import { bothValid, flatten } from "@millrace/kernels";
import * as z from "zod";
import { markDifferences } from "../../graph/groups.ts";
import { defineOperator } from "../../spec/operator.ts";
import { requireScalars } from "../../statistics/tuples.ts";
import { listOf, Names, oneOrMore } from "./options.ts";
import { asScalarNumbers, derivedSchema, fixedOf } from "./shared.ts";

/** Each task holds this many of its neighbours' rows. */
const MOST_SHIFT = 65536;

/** 1 for each row whose partner, `shift` rows before it, exists and has the same keys, none of them missing. */
function hasPartner(scope: Scope, keys: readonly FlatVector[], shift: number): Uint8Array {
  const { length } = keys[0];
  const found = scope.zeros(Uint8Array, length);
  const distance = Math.abs(shift);
  const differs = scope.zeros(Uint8Array, length + 1);
  markDifferences(scope, keys, distance, differs);
  const valid = keys.reduce<Uint8Array | null>((all, key) => bothValid(scope, all, key.valid), null);
  for (let later = distance; later < length; later++)
    found[shift > 0 ? later : later - distance] = (differs[later] ^ 1) & (valid ? valid[later] : 1);
  return found;
}

function subtract(
  scope: Scope,
  { values, valid, length }: FixedVector,
  partnered: Uint8Array,
  shift: number,
): FlatVector {
  const present = scope.copy(Uint8Array, partnered);
  const result = allocateFixed<Float32Array>(scope, FLOAT32, length, present);
  const out = result.values;
  const [start, end] = [Math.max(0, shift), Math.min(length, length + shift)];
  // 64-bit integers are rounded only after the subtraction.
  if (isBigArray(values)) for (let row = start; row < end; row++) out[row] = Number(values[row] - values[row - shift]);
  else for (let row = start; row < end; row++) out[row] = values[row] - values[row - shift];
  for (let row = start; valid && row < end; row++) present[row] &= valid[row] & valid[row - shift];
  return result;
}

/** `x[i] - x[i - shift]` by position, where both rows have the same partition columns. Nothing is sorted. */
export const differenceLag = defineOperator({
  name: "DifferenceLag",
  options: () =>
    z.strictObject({
      partitionCols: Names(),
      shift: oneOrMore(z.int().min(-MOST_SHIFT).max(MOST_SHIFT)).default(1),
    }),
  plan({ graph, columns, column, options }) {
    const keys = listOf(options.partitionCols).map(column);
    const shifts = listOf(options.shift);
    keys.forEach(requireScalars);
    const numbers = columns.map((source) =>
      ["date", "time", "timestamp"].includes(source.type.kind) ? source : asScalarNumbers(graph, source),
    );
    const outputs = columns.flatMap((source) =>
      shifts.map((shift) => derivedSchema(`${source.name}_difference_lag_${shift}`, FLOAT32, source)),
    );
    return graph.mapRows(
      [...keys, ...numbers],
      outputs,
      (scope, vectors) => {
        const parts = vectors.slice(0, keys.length).map((key) => flatten(scope, key) as FlatVector);
        const partnered = shifts.map((shift) => hasPartner(scope, parts, shift));
        return vectors
          .slice(keys.length)
          .map((vector) => fixedOf<FixedArray>(scope, vector))
          .flatMap((values) => shifts.map((shift, at) => subtract(scope, values, partnered[at], shift)));
      },
      { frame: { before: Math.max(0, ...shifts), after: Math.max(0, -Math.min(...shifts)) } },
    );
  },
});
