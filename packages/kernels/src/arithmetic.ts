import {
  allocateFixed,
  arrayTypeOf,
  type DataType,
  type FixedVector,
  FLOAT32,
  type FlatVector,
  isBigArray,
  isFloat,
  type Scope,
  type Value,
  vectorOf,
} from "@millrace/core";
import { concat } from "./concat.ts";
import { take } from "./rows.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";
import { doublesOf } from "./widening.ts";

/** The address of two values that are not missing. Serving comes here for every row, so it skips `vectorOf`. */
function constants(scope: Scope, type: DataType, first: Value, second = first): number {
  const arrayType = arrayTypeOf(type)!;
  const pair = scope.allocate(arrayType, 2);
  const isBig = arrayType === BigInt64Array || arrayType === BigUint64Array;
  pair[0] = isBig ? BigInt(first as number) : Number(first);
  pair[1] = isBig ? BigInt(second as number) : Number(second);
  return pair.byteOffset;
}

/** Puts `value` in every missing row. */
export function fillValues(scope: Scope, vector: FlatVector, value: Value): FlatVector {
  const { valid, length, type } = vector;
  if (!valid || value === null) return vector;
  if (vector.layout === "bytes") {
    const rows = scope.allocate(Int32Array, length);
    for (let row = 0; row < length; row++) rows[row] = valid[row] ? row : length;
    return take(scope, concat(scope, [{ ...vector, valid: null }, vectorOf(scope, type, [value])]) as FlatVector, rows);
  }
  const filled = allocateFixed(scope, type, length);
  const { values } = vector;
  const fill = constants(scope, type, value);
  kernelsOf(scope).fillInvalid(
    address(scope, values),
    values.BYTES_PER_ELEMENT,
    address(scope, valid),
    length,
    fill,
    filled.values.byteOffset,
  );
  return filled;
}

/** Both bounds must be values of the vector's type. */
export function clipValues(scope: Scope, vector: FixedVector, low: Value, high: Value): FixedVector {
  const { values, length, type } = vector;
  // A served row seldom needs clipping. Floats go to the kernel, which settles the sign of a zero.
  if (length === 1 && !isFloat(type) && values[0] >= (low as number) && values[0] <= (high as number)) return vector;
  const clipped = allocateFixed(scope, type, length, vector.valid);
  const bounds = constants(scope, type, low, high);
  kernelsOf(scope).clip(address(scope, values), storageCode(values), length, bounds, clipped.values.byteOffset);
  return clipped;
}

/** A number held to more digits than float64 has: `pivot + remainder`, or `value` when rounded. */
export interface Centre {
  readonly value: number;
  readonly pivot: bigint;
  readonly remainder: number;
}

/** `(x - centre) / divisor` as a float type. 64-bit integers keep their digits until after the subtraction. */
export function rescaleValues(
  scope: Scope,
  vector: FixedVector,
  centre: Centre,
  divisor: number,
  type: DataType,
): FixedVector {
  const { values, length } = vector;
  const rescaled = allocateFixed(scope, type, length, vector.valid);
  const out = rescaled.values;
  const pivoted =
    isBigArray(values) &&
    (centre.pivot >= 0n
      ? centre.pivot < 2n ** 63n || values instanceof BigUint64Array
      : values instanceof BigInt64Array);
  kernelsOf(scope).rescale(
    address(scope, values),
    storageCode(values),
    length,
    pivoted ? centre.pivot : 0n,
    pivoted ? centre.remainder : centre.value,
    divisor,
    out.BYTES_PER_ELEMENT,
    out.byteOffset,
  );
  return rescaled;
}

/** The least and the greatest value as two rows, or undefined if there is no value. NaN is passed over. */
export function extremes(scope: Scope, vector: FlatVector): FlatVector | undefined {
  const valid = address(scope, vector.valid);
  if (vector.layout === "bytes") {
    const rows = scope.allocate(Int32Array, 2);
    kernelsOf(scope).extremeByteArrays(
      address(scope, vector.offsets),
      address(scope, vector.bytes),
      valid,
      vector.length,
      rows.byteOffset,
    );
    return rows[0] < 0 ? undefined : take(scope, vector, rows);
  }
  const pair = allocateFixed(scope, vector.type, 2);
  const { values } = vector;
  return kernelsOf(scope).extremes(
    address(scope, values),
    storageCode(values),
    valid,
    vector.length,
    pair.values.byteOffset,
  )
    ? pair
    : undefined;
}

/** Makes values that are equal have equal bits, as keys must: -0 becomes 0. */
export function canonicalKeys(scope: Scope, keys: FlatVector): FlatVector {
  if (keys.layout !== "fixed" || !isFloat(keys.type)) return keys;
  const canonical = allocateFixed(scope, keys.type, keys.length, keys.valid);
  kernelsOf(scope).unsignZeros(
    address(scope, keys.values),
    keys.values.BYTES_PER_ELEMENT,
    keys.length,
    canonical.values.byteOffset,
  );
  return canonical;
}

/** `Math.log1p` of some numbers, rounded to float32. */
export function logOfOnePlus(scope: Scope, vector: FlatVector): FlatVector {
  const { length, valid } = vector;
  const logs = allocateFixed<Float32Array>(scope, FLOAT32, length, valid);
  using temporary = scope.fork();
  const values = doublesOf(temporary, vector);
  const faults = temporary.allocate(Int32Array, length);
  const rows = [address(temporary, values), length, logs.values.byteOffset] as const;
  const faulty = kernelsOf(scope).logsOfOnePlus(...rows, faults.byteOffset);
  for (const row of faults.subarray(0, faulty)) logs.values[row] = Math.log1p(values[row]);
  return logs;
}

/** Writes `Math.log` of each value into `logs`, which must be in the arena. */
export function naturalLogs(scope: Scope, values: Float64Array, logs: Float64Array): void {
  using temporary = scope.fork();
  const faults = temporary.allocate(Int32Array, logs.length);
  const rows = [address(temporary, values), logs.length, logs.byteOffset] as const;
  const faulty = kernelsOf(scope).naturalLogs(...rows, faults.byteOffset);
  for (let at = 0; at < faulty; at++) logs[faults[at]] = Math.log(values[faults[at]]);
}
