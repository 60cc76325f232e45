// Casts to integers, decimals and times, which never round. Kernels work in int64, and bigints settle the other rows.
import {
  allocateFixed,
  type BytesVector,
  bytesVector,
  type DataType,
  decimalWidth,
  type FixedVector,
  type FlatVector,
  INT64,
  integerRange,
  isBigArray,
  isFloat,
  isInteger,
  type Scope,
  valueAt,
  vectorOf,
} from "@millrace/core";
import { UNFIT, unitsOfDecimals } from "./decimals.ts";
import { evenOffsets } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";
import { copyOfValidity } from "./validity.ts";
import { doublesOf, longsAt } from "./widening.ts";

/** What the values are multiplied and divided by. One of the two is 1. */
export type Ratio = readonly [factor: bigint, divisor: bigint];

type Range = readonly [min: bigint, max: bigint];

const MOST_INT64 = -1n - UNFIT;

function rangeOf(type: DataType): Range {
  if (type.kind !== "decimal") return integerRange(isInteger(type) ? type.kind : "int64");
  const most = 10n ** BigInt(type.precision) - 1n;
  return [-most, most];
}

/** A value as a fraction. For a decimal, a float is the number that it is written as: 0.1, and not 0.1000000000000000055. */
function fractionOf(value: number | bigint, type: DataType): Ratio | undefined {
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return [BigInt(value), 1n];
  if (type.kind !== "decimal") return Number.isInteger(value) ? [BigInt(value), 1n] : undefined;
  const [, whole, fraction = "", exponent] = /^(-?\d)(?:\.(\d+))?e(.*)$/.exec(value.toExponential()) ?? [];
  if (whole === undefined) return undefined;
  const places = fraction.length - Number(exponent);
  const [digits, power] = [BigInt(whole + fraction), 10n ** BigInt(Math.abs(places))];
  return places < 0 ? [digits * power, 1n] : [digits, power];
}

function exactly(value: number | bigint, type: DataType, [factor, divisor]: Ratio, [min, max]: Range): bigint | null {
  const fraction = fractionOf(value, type);
  if (!fraction) return null;
  const [above, below] = [fraction[0] * factor, fraction[1] * divisor];
  return above % below === 0n && above / below >= min && above / below <= max ? above / below : null;
}

/** The address of the values as int64, and the ratio that is still to be applied to those. */
function unitsAt(scope: Scope, vector: FlatVector, ratio: Ratio): readonly [address: number, left: Ratio] {
  if (vector.layout === "bytes") return [unitsOfDecimals(scope, vector).values.byteOffset, ratio];
  if (!isFloat(vector.type)) return [longsAt(scope, vector), ratio];
  const { byteOffset } = scope.allocate(BigInt64Array, vector.length);
  const doubles = address(scope, doublesOf(scope, vector));
  kernelsOf(scope).unitsOfDoubles(doubles, vector.length, Number(ratio[0]), byteOffset);
  return [byteOffset, [1n, 1n]];
}

/** Fills `out` with the results that int64 can work out, and lists the other rows. */
function scaleQuickly(scope: Scope, vector: FlatVector, ratio: Ratio, [min, max]: Range, out: FixedVector): Int32Array {
  const [units, [factor, divisor]] = unitsAt(scope, vector, ratio);
  const inInt64 = (bound: bigint) => (bound < -MOST_INT64 ? -MOST_INT64 : bound > MOST_INT64 ? MOST_INT64 : bound);
  const [low, high] = [vector.type.kind === "uint64" ? 0n : min, max].map((end) =>
    divisor > MOST_INT64 ? 0n : inInt64((inInt64(end) * divisor) / factor),
  );
  const faults = scope.allocate(Int32Array, vector.length);
  const scaling = [inInt64(factor), inInt64(divisor), low, high] as const;
  const result = [out.values.BYTES_PER_ELEMENT, out.values.byteOffset, faults.byteOffset] as const;
  return faults.subarray(0, kernelsOf(scope).scaleIntegers(units, vector.length, ...scaling, ...result));
}

function asDecimals(scope: Scope, { values, length }: FixedVector, type: DataType & { kind: "decimal" }): BytesVector {
  const width = decimalWidth(type.precision);
  const bytes = scope.allocate(Uint8Array, width * length);
  const words = evenOffsets(scope, length, 8).byteOffset;
  kernelsOf(scope).resizeIntegers(words, values.byteOffset, length, 1, width, bytes.byteOffset);
  return bytesVector(type, evenOffsets(scope, length, width), bytes);
}

function setValue(scope: Scope, vector: FlatVector, row: number, value: bigint): void {
  if (vector.layout === "fixed") vector.values[row] = isBigArray(vector.values) ? value : Number(value);
  else {
    using temporary = scope.fork();
    vector.bytes.set((vectorOf(temporary, vector.type, [value]) as BytesVector).bytes, vector.offsets[row]);
  }
}

/** Numbers, decimals or times, times a ratio. A result that is not whole, or that the type cannot hold, is missing. */
export function castWhole(scope: Scope, vector: FlatVector, type: DataType, ratio: Ratio): FlatVector {
  using temporary = scope.fork();
  const { length } = vector;
  const range = rangeOf(type);
  const whole = type.kind === "decimal" ? allocateFixed(temporary, INT64, length) : allocateFixed(scope, type, length);
  const faults = scaleQuickly(temporary, vector, ratio, range, whole);
  const result = type.kind === "decimal" ? asDecimals(scope, whole, type) : whole;
  let { valid } = vector;
  for (const row of faults) {
    if (vector.valid?.[row] === 0) continue;
    const value = exactly(valueAt(vector, row) as number | bigint, type, ratio, range);
    if (value !== null) setValue(scope, result, row, value);
    else {
      if (valid === vector.valid) valid = copyOfValidity(scope, vector);
      valid![row] = 0;
    }
  }
  return { ...result, valid };
}
