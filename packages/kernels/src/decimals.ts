// Arithmetic on decimals, which are held as bytes.
import {
  allocateFixed,
  type BytesVector,
  type DataType,
  decimalText,
  type FixedVector,
  INT64,
  type Scope,
  valueAt,
  vectorOf,
} from "@millrace/core";
import { concat } from "./concat.ts";
import { address, kernelsOf } from "./runtime.ts";

/** What the kernels give for a number that int64 cannot hold. */
export const UNFIT = -(2n ** 63n);

export const scaleOf = (type: DataType): number => (type.kind === "decimal" ? type.scale : 0);

/** Each is rounded once, to the nearest. */
export function decimalsToDoubles(scope: Scope, vector: BytesVector): Float64Array {
  const { offsets, bytes, length, valid } = vector;
  const scale = scaleOf(vector.type);
  const shift = 63 + Math.ceil(scale * Math.log2(10));
  const power = 10n ** BigInt(scale);
  const doubles = scope.allocate(Float64Array, length);
  const faults = scope.allocate(Int32Array, length);
  const source = [address(scope, offsets), address(scope, bytes), length] as const;
  const divisor = [Number(power), (1n << BigInt(shift)) / power, shift] as const;
  const count = kernelsOf(scope).decimalsToDoubles(...source, ...divisor, doubles.byteOffset, faults.byteOffset);
  for (const row of faults.subarray(0, count))
    doubles[row] = valid?.[row] === 0 ? 0 : Number(decimalText(valueAt(vector, row) as bigint, scale));
  scope.free(faults);
  return doubles;
}

/** Each decimal as a count of its last digit's unit, or `UNFIT`. */
export function unitsOfDecimals(scope: Scope, { offsets, bytes, length, valid }: BytesVector) {
  const units = allocateFixed<BigInt64Array>(scope, INT64, length, valid);
  kernelsOf(scope).unitsOfDecimals(address(scope, offsets), address(scope, bytes), length, units.values.byteOffset);
  return units;
}

/** As `unitsOfDecimals`, or the row of the first that int64 cannot hold. */
export function decimalUnits(scope: Scope, vector: BytesVector): FixedVector | number {
  const units = unitsOfDecimals(scope, vector);
  for (let row = units.values.indexOf(UNFIT); row >= 0; row = units.values.indexOf(UNFIT, row + 1))
    if ((valueAt(vector, row) ?? UNFIT) !== UNFIT) return row;
  return units;
}

/** The bounds are in the decimals' units. */
export function clipDecimals(scope: Scope, vector: BytesVector, low?: bigint, high?: bigint): BytesVector {
  const clipped = concat(scope, [vector]) as BytesVector;
  const { offsets, bytes, valid, length, type } = clipped;
  for (const [at, bound] of [low, high].entries()) {
    if (bound === undefined) continue;
    const { byteOffset } = (vectorOf(scope, type, [bound]) as BytesVector).bytes;
    const side = at === 0 ? -1 : 1;
    kernelsOf(scope).clipDecimals(
      offsets.byteOffset,
      bytes.byteOffset,
      address(scope, valid),
      length,
      byteOffset,
      side,
    );
  }
  return clipped;
}
