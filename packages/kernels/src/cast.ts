import {
  allocateFixed,
  type BigArray,
  type DataType,
  dataError,
  decimalText,
  durationUnit,
  elementType,
  type FixedVector,
  type FlatVector,
  integerRange,
  isBigArray,
  isFloat,
  isInteger,
  isNumber,
  isNumeric,
  type NumberArray,
  type Scope,
  sameType,
  typeName,
  UNITS_PER_SECOND,
  type Vector,
  valueAt,
} from "@millrace/core";
import { convertDecimals } from "./decimals.ts";
import { type ElementFunction, mapElements } from "./elementwise.ts";
import { repeat } from "./rows.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";

const exactlyHolds = (type: DataType, from: DataType): boolean => {
  if (!isInteger(type) || !isInteger(from)) return from.kind === "bool";
  const [[min, max], [fromMin, fromMax]] = [integerRange(type.kind), integerRange(from.kind)];
  return min <= fromMin && max >= fromMax;
};

/** For numbers that are known to fit. */
function convert(scope: Scope, vector: FixedVector, type: DataType): FixedVector {
  const { values, length } = vector;
  const converted = allocateFixed(scope, type, length, vector.valid);
  const out = converted.values;
  if (isBigArray(values) === isBigArray(out)) (out as NumberArray).set(values as NumberArray);
  else if (isBigArray(values)) for (let row = 0; row < length; row++) out[row] = Number(values[row]);
  else kernelsOf(scope).widen(address(scope, values), storageCode(values), length, out.byteOffset);
  return converted;
}

/** `change` gives the new value, or undefined for one that does not fit. */
function convertEach(
  scope: Scope,
  vector: FixedVector,
  type: DataType,
  change: (value: number | bigint) => number | bigint | undefined,
): FixedVector {
  const valid = scope.allocate(Uint8Array, vector.length);
  const converted = allocateFixed(scope, type, vector.length, valid);
  const store = isBigArray(converted.values) ? BigInt : Number;
  for (let row = 0; row < vector.length; row++) {
    const value = vector.valid?.[row] === 0 ? undefined : change(vector.values[row]);
    valid[row] = value === undefined ? 0 : 1;
    converted.values[row] = store(value ?? 0);
  }
  return converted;
}

/** Converts scalars. A value that the type cannot hold becomes missing; floats are rounded to the nearest. */
export function castOrMissing(scope: Scope, vector: FlatVector, type: DataType): FlatVector {
  const from = vector.type;
  if (from.kind === type.kind && sameType(from, type)) return vector;
  if (from.kind === "null") return repeat(scope, type, null, vector.length) as FlatVector;
  if (vector.layout === "bytes" && (type.kind === "binary" || type.kind === "string")) return { ...vector, type };
  if (isNumber(from) && isNumber(type) && (from.kind === "decimal" || type.kind === "decimal"))
    return convertDecimals(scope, vector, type);
  const [fromUnit, unit] = [from, type].map((each) => ("unit" in each ? each.unit : durationUnit(each)));
  if (vector.layout === "fixed" && fromUnit && unit) {
    const [to, by] = [BigInt(UNITS_PER_SECOND[unit]), BigInt(UNITS_PER_SECOND[fromUnit])];
    return convertEach(scope, vector as FixedVector<BigArray>, type, (value) => {
      const ticks = ((value as bigint) * to) / by;
      return ticks * by === (value as bigint) * to && BigInt.asIntN(64, ticks) === ticks ? ticks : undefined;
    });
  }
  if (vector.layout === "fixed" && isNumeric(type)) {
    if (isFloat(type) || exactlyHolds(type, from)) return convert(scope, vector, type);
    const [min, max] = isInteger(type) ? integerRange(type.kind) : [0n, 0n];
    const whole = (value: number | bigint) => typeof value === "bigint" || Number.isInteger(value);
    return convertEach(scope, vector, type, (value) =>
      whole(value) && value >= min && value <= max ? value : undefined,
    );
  }
  throw dataError(`${typeName(from)} cannot be converted to ${typeName(type)}.`);
}

/** As `castOrMissing`, but no float is rounded to a narrower one: that value becomes missing too. */
export function castExactly(scope: Scope, vector: FlatVector, type: DataType): FlatVector {
  if (vector.layout !== "fixed" || vector.type.kind !== "float64" || !isFloat(type) || type.kind === "float64")
    return castOrMissing(scope, vector, type);
  return convertEach(scope, vector, type, (value) => (Math.fround(value as number) === value ? value : undefined));
}

/** Converts scalars. A value that the type cannot hold is an error. */
export function castValues(scope: Scope, vector: FlatVector, type: DataType, cast = castOrMissing): FlatVector {
  const converted = cast(scope, vector, type);
  if (converted.valid === vector.valid || !converted.valid) return converted;
  for (let row = 0; row < vector.length; row++) {
    if (converted.valid[row] < (vector.valid?.[row] ?? 1)) {
      const value = valueAt(vector, row);
      const shown = vector.type.kind === "decimal" ? decimalText(value as bigint, vector.type.scale) : value;
      throw dataError(`The value ${shown} does not fit ${typeName(type)}.`);
    }
  }
  return { ...converted, valid: vector.valid };
}

/** A function that converts whole vectors, lists and dictionaries included, to `type`. */
export function caster(type: DataType): (scope: Scope, vector: Vector) => Vector {
  const element = elementType(type);
  const apply: ElementFunction = (scope, values) => [castValues(scope, values, element)];
  return (scope, vector) => {
    if (sameType(vector.type, type)) return vector;
    if (vector.type.kind === "null") return repeat(scope, type, null, vector.length);
    return { ...mapElements(scope, vector, apply)[0], type };
  };
}
