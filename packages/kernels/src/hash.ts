import { type FixedVector, FLOAT64, type FlatVector, isFloat, type Scope } from "@millrace/core";
import { canonicalKeys } from "./arithmetic.ts";
import { castValues } from "./cast.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";

/** Each value as the eight bytes that are hashed, so that its width makes no difference. */
function wideBytes(scope: Scope, vector: FixedVector): ArrayBufferView {
  if (isFloat(vector.type)) return (canonicalKeys(scope, castValues(scope, vector, FLOAT64)) as FixedVector).values;
  if (vector.values.BYTES_PER_ELEMENT === 8) return vector.values;
  const wide = scope.allocate(BigInt64Array, vector.length);
  kernelsOf(scope).widen(address(scope, vector.values), storageCode(vector.values), vector.length, wide.byteOffset);
  return wide;
}

/** The hash of the saved format, for each row. A missing value has a hash too. */
export function hashValues(scope: Scope, vector: FlatVector): Uint32Array {
  const hashes = scope.allocate(Uint32Array, vector.length);
  const rows = [address(scope, vector.valid), vector.length, hashes.byteOffset] as const;
  if (vector.layout === "fixed") kernelsOf(scope).hashRecords(address(scope, wideBytes(scope, vector)), 8, ...rows);
  else kernelsOf(scope).hashByteArrays(address(scope, vector.offsets), address(scope, vector.bytes), ...rows);
  return hashes;
}

/** The hash of each row's tuple, from the hashes of its parts. */
export function hashTuples(scope: Scope, parts: readonly Uint32Array[]): Uint32Array {
  const { length } = parts[0];
  const records = scope.allocate(Uint32Array, length * parts.length);
  for (let part = 0; part < parts.length; part++) {
    for (let row = 0; row < length; row++) records[row * parts.length + part] = parts[part][row];
  }
  const hashes = scope.allocate(Uint32Array, length);
  kernelsOf(scope).hashRecords(records.byteOffset, 4 * parts.length, 0, length, hashes.byteOffset);
  return hashes;
}
