// Conversions between decimals and other numbers.
import {
  allocateFixed,
  type BytesVector,
  bytesOf,
  type DataType,
  decimalText,
  type FlatVector,
  INT64,
  isFloat,
  type NumberArray,
  parseValue,
  type Scope,
  valueAt,
  valuesOf,
  vectorOf,
} from "@millrace/core";

export const scaleOf = (type: DataType): number => (type.kind === "decimal" ? type.scale : 0);

/** Each is rounded once, to the nearest. */
function decimalsToFloats(scope: Scope, vector: BytesVector, type: DataType): FlatVector {
  const { offsets, bytes, length, valid } = vector;
  const scale = scaleOf(vector.type);
  const divisor = Number(`1e${scale}`);
  const floats = allocateFixed<NumberArray>(scope, type, length, valid);
  for (let row = 0; row < length; row++) {
    let units = (bytes[offsets[row]] << 24) >> 24;
    for (let at = offsets[row] + 1; at < offsets[row + 1]; at++) units = 256 * units + bytes[at];
    const isExact = (Number.isSafeInteger(units) && scale <= 22) || valid?.[row] === 0;
    floats.values[row] = isExact ? units / divisor : Number(decimalText(valueAt(vector, row) as bigint, scale));
  }
  return floats;
}

/** Each decimal as a count of its last digit's unit, or the row of the first that int64 cannot hold. */
export function decimalUnits(scope: Scope, { offsets, bytes, length, valid }: BytesVector): FlatVector | number {
  const units = allocateFixed(scope, INT64, length, valid);
  const out = bytesOf(units.values);
  for (let row = 0; row < length; row++) {
    const [start, end] = [offsets[row], offsets[row + 1]];
    const sign = bytes[start] < 128 ? 0 : 255;
    let fits = end - start <= 8 || (bytes[end - 8] ^ sign) < 128;
    for (let at = start; at < end - 8; at++) fits &&= bytes[at] === sign;
    if (!fits && valid?.[row] !== 0) return row;
    for (let at = 0; at < 8; at++) out[8 * row + at] = end - at > start ? bytes[end - 1 - at] : sign;
  }
  return units;
}

/** A float stands for the decimal that it is written as: 0.1, and not 0.1000000000000000055. */
function digitsOf(value: number | bigint, type: DataType): readonly [units: bigint, scale: number] | undefined {
  if (!isFloat(type)) return [BigInt(value), scaleOf(type)];
  const [, whole, fraction = "", exponent] = /^(-?\d)(?:\.(\d+))?e(.*)$/.exec((value as number).toExponential()) ?? [];
  return whole === undefined ? undefined : [BigInt(whole + fraction), fraction.length - Number(exponent)];
}

/** Converts numbers, where either type is a decimal. A value that an integer or a decimal cannot hold becomes missing. */
export function convertDecimals(scope: Scope, vector: FlatVector, type: DataType): FlatVector {
  if (isFloat(type)) return decimalsToFloats(scope, vector as BytesVector, type);
  const values = valuesOf(vector).map((value) => {
    const digits = value === null ? undefined : digitsOf(value as number | bigint, vector.type);
    if (!digits) return null;
    const shift = scaleOf(type) - digits[1];
    const power = 10n ** BigInt(Math.abs(shift));
    if (shift < 0 && digits[0] % power !== 0n) return null;
    const units = shift < 0 ? digits[0] / power : digits[0] * power;
    if (type.kind !== "decimal") return parseValue(type, units) ?? null;
    return (units < 0n ? -units : units) < 10n ** BigInt(type.precision) ? units : null;
  });
  return vectorOf(scope, type, values) as FlatVector;
}
