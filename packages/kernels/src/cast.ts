import {
  allocateFixed,
  type DataType,
  dataError,
  decimalText,
  durationUnit,
  elementType,
  type FixedVector,
  type FlatVector,
  fixedVector,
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
import { decimalsToDoubles, scaleOf } from "./decimals.ts";
import { type ElementFunction, mapElements } from "./elementwise.ts";
import { castWhole, type Ratio } from "./exact-cast.ts";
import { repeat } from "./rows.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";
import { copyOfValidity } from "./validity.ts";
import { doublesOf } from "./widening.ts";

const exactlyHolds = (type: DataType, from: DataType): boolean => {
  if (!isInteger(type) || !isInteger(from)) return from.kind === "bool";
  const [[min, max], [fromMin, fromMax]] = [integerRange(type.kind), integerRange(from.kind)];
  return min <= fromMin && max >= fromMax;
};

/** For numbers that are known to fit, or become floats. */
function convert(scope: Scope, vector: FlatVector, type: DataType): FixedVector {
  const { length, valid } = vector;
  if (type.kind === "float64") return fixedVector(type, asDoubles(scope, vector), valid);
  const converted = allocateFixed(scope, type, length, valid);
  const out = converted.values;
  if (vector.layout === "fixed" && isBigArray(vector.values) === isBigArray(out))
    (out as NumberArray).set(vector.values as NumberArray);
  else if (vector.layout === "fixed" && isBigArray(out))
    kernelsOf(scope).widen(address(scope, vector.values), storageCode(vector.values), length, out.byteOffset);
  else (out as NumberArray).set(asDoubles(scope, vector));
  return converted;
}

const asDoubles = (scope: Scope, vector: FlatVector): Float64Array =>
  vector.layout === "bytes" ? decimalsToDoubles(scope, vector) : doublesOf(scope, vector);

/** From counts of one unit to those of another, given how many of each make a whole. */
const ratioOf = (from: bigint, to: bigint): Ratio => (to > from ? [to / from, 1n] : [1n, from / to]);

const unitsPerOne = (type: DataType): bigint => 10n ** BigInt(scaleOf(type));

/** Converts scalars. A value that the type cannot hold becomes missing; floats are rounded to the nearest. */
export function castOrMissing(scope: Scope, vector: FlatVector, type: DataType): FlatVector {
  const from = vector.type;
  if (from.kind === type.kind && sameType(from, type)) return vector;
  if (from.kind === "null") return repeat(scope, type, null, vector.length) as FlatVector;
  if (vector.layout === "bytes" && (type.kind === "binary" || type.kind === "string")) return { ...vector, type };
  const [fromUnit, unit] = [from, type].map((each) => ("unit" in each ? each.unit : durationUnit(each)));
  if (vector.layout === "fixed" && fromUnit && unit)
    return castWhole(scope, vector, type, ratioOf(BigInt(UNITS_PER_SECOND[fromUnit]), BigInt(UNITS_PER_SECOND[unit])));
  if (!(isNumber(from) && isNumber(type)) && !(vector.layout === "fixed" && isNumeric(type)))
    throw dataError(`${typeName(from)} cannot be converted to ${typeName(type)}.`);
  return isFloat(type) || exactlyHolds(type, from)
    ? convert(scope, vector, type)
    : castWhole(scope, vector, type, ratioOf(unitsPerOne(from), unitsPerOne(type)));
}

/** As `castOrMissing`, but no float is rounded to a narrower one: that value becomes missing too. */
export function castExactly(scope: Scope, vector: FlatVector, type: DataType): FlatVector {
  const converted = castOrMissing(scope, vector, type);
  if (vector.type.kind !== "float64" || !isFloat(type) || type.kind === "float64") return converted;
  const [wide, narrow] = [vector, converted].map((each) => (each as FixedVector).values);
  const valid = copyOfValidity(scope, vector);
  for (let row = 0; row < valid.length; row++) valid[row] &= +(wide[row] === narrow[row]);
  return { ...converted, valid };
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
