// A number that stands for a missing value does so however it is spelt, as it does in a live row: -999.0 is -999.
import {
  FLOAT64,
  type FlatVector,
  isNumber,
  nullNumbers,
  parseValue,
  type Scope,
  type Value,
  vectorOf,
} from "@millrace/core";
import { compareValues, copyOfValidity } from "@millrace/kernels";
import { type Reading, spell } from "./spellings.ts";

/** The values of a column of numbers that stand for a missing one. */
export function nullValues({ type, notation }: Reading): Value[] {
  if (!notation?.nulls || !isNumber(type)) return [];
  // Where the point groups digits, 9.999 is another number.
  const plain = notation.nulls.filter((text) => spell(text, { type: FLOAT64, notation })?.value === Number(text));
  return nullNumbers(plain)
    .map((number) => parseValue(type, number))
    .filter((value) => value !== undefined);
}

export function withoutValues(scope: Scope, vector: FlatVector, values: readonly Value[]): FlatVector {
  if (values.length === 0) return vector;
  const nulls = vectorOf(scope, vector.type, values) as FlatVector;
  let valid: Uint8Array | undefined;
  for (let at = 0; at < nulls.length; at++)
    for (let row = 0; row < vector.length; row++) {
      if (vector.valid?.[row] === 0 || compareValues(vector, row, nulls, at) !== 0) continue;
      valid ??= copyOfValidity(scope, vector);
      valid[row] = 0;
    }
  return valid ? { ...vector, valid } : vector;
}
