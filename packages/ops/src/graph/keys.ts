// A number is the key that it would be in the fitted type: 7.0 is 7. One that this type cannot hold is no fitted key.
import {
  type DataType,
  dataError,
  FLOAT64,
  type FlatVector,
  INT64,
  isFloat,
  isInteger,
  isNumber,
  type Scope,
  sameType,
} from "@millrace/core";
import { castExactly, castOrMissing, hashValues } from "@millrace/kernels";
import { widestOf } from "./fitted-type.ts";

/** Past 2^53 a float stands for several integers, and may have been rounded from any of them. */
export function refuseLostDigits(vector: FlatVector, type: DataType): void {
  if (vector.layout !== "fixed" || !isFloat(vector.type) || isFloat(type) || !isNumber(type)) return;
  for (let row = 0; row < vector.length; row++) {
    const size = Math.abs(vector.values[row] as number);
    if (size > Number.MAX_SAFE_INTEGER && size <= 2 ** 64 && vector.valid?.[row] !== 0)
      throw dataError(
        `The key ${vector.values[row]} is a float, and may already have lost digits. Write the column as integers.`,
      );
  }
}

/** Keys in a table's type. Those that it cannot hold exactly are missing. */
export function exactKeys(scope: Scope, keys: FlatVector, type: DataType): FlatVector {
  refuseLostDigits(keys, type);
  return castExactly(scope, keys, type);
}

/** Keys with the bytes that hashes and tuples were made of at the fit. Those that have none are missing. */
export function keysAsFitted(scope: Scope, keys: FlatVector, fitted: DataType): FlatVector {
  const { type } = keys;
  if (type === fitted || !isNumber(type) || !isNumber(fitted)) return keys;
  // Width plays no part in either.
  if ((isInteger(type) && isInteger(fitted)) || (isFloat(type) && isFloat(fitted)) || sameType(type, fitted))
    return keys;
  return exactKeys(scope, keys, isFloat(fitted) ? FLOAT64 : widestOf(fitted));
}

/** Each key's hash as at the fit. A number that the fitted type cannot hold is hashed as a float. */
export function hashKeys(scope: Scope, keys: FlatVector, fitted: DataType): Uint32Array {
  // With no fitted type, whether 7 arrives as a float depends on the other rows, which must not change its hash.
  const isUntyped = fitted.kind === "null" && isNumber(keys.type) && !isInteger(keys.type);
  const converted = isUntyped ? castExactly(scope, keys, INT64) : keysAsFitted(scope, keys, fitted);
  const hashes = hashValues(scope, converted);
  const { valid } = converted;
  if (!valid || valid === keys.valid) return hashes;
  const others = hashValues(scope, castOrMissing(scope, keys, FLOAT64));
  for (let row = 0; row < hashes.length; row++) if (valid[row] === 0) hashes[row] = others[row];
  return hashes;
}
