import {
  type DataType,
  dataError,
  type FixedVector,
  FLOAT64,
  isBigArray,
  isFloat,
  isUnread,
  listVector,
  matchingField,
  overflowingRow,
  type Scope,
  sameType,
  structVector,
  type Vector,
  valueAt,
} from "@millrace/core";
import {
  caster,
  castValues,
  countValid,
  type ElementFunction,
  mapElements,
  repeat,
  validityOf,
  withoutNaN,
} from "@millrace/kernels";
import { isSingle } from "../graph/fitted-type.ts";

function refuseRounded(value: bigint): void {
  if (BigInt(Number(value)) === value) return;
  throw dataError(
    `The integer ${value} cannot be held exactly as a float, which the column is in other files or was at fit. Write them with one type.`,
  );
}

const refuseRounding: ElementFunction = (owner, vector) => {
  const { type, valid } = vector;
  if (!(vector.layout === "fixed" ? isBigArray(vector.values) : type.kind === "decimal" && type.scale === 0))
    return [vector];
  using scope = owner.fork();
  const { values } = castValues(scope, vector, FLOAT64) as FixedVector<Float64Array>;
  for (let row = 0; row < values.length; row++)
    if (Math.abs(values[row]) > Number.MAX_SAFE_INTEGER && valid?.[row] !== 0)
      refuseRounded(valueAt(vector, row) as bigint);
  return [vector];
};

const refuseOverflow: ElementFunction = (_, vector) => {
  const { values, valid } = vector as FixedVector<Float64Array>;
  const row = overflowingRow(values, valid);
  if (row >= 0) throw dataError(`The value ${values[row]} does not fit float32.`);
  return [vector];
};

function isBlank(scope: Scope, vector: Vector): boolean {
  const valid = validityOf(scope, vector);
  return vector.length === 0 || (valid !== null && countValid(scope, valid) === 0);
}

export type Conformer = (scope: Scope, vector: Vector) => Vector;

/**
 * A function that converts vectors to the type that they are read in, and refuses to change an integer. `other` may
 * give the conversion of scalars of some type, in place of a cast.
 */
export function conformer(
  type: DataType,
  other?: (from: DataType, to: DataType) => ElementFunction | undefined,
): Conformer {
  const cast = caster(type);
  const inner = type.kind === "struct" ? type.fields.map((field) => field.type) : [];
  const parts = (type.kind === "list" ? [type.element] : inner).map((part) => conformer(part, other));
  let special: { from: DataType; apply: ElementFunction | undefined } | undefined;
  return (scope, stored) => {
    if (sameType(stored.type, type)) return stored;
    // NaN is a missing value, which any other type has to hold as a null.
    const vector = isFloat(stored.type) && !isFloat(type) ? mapElements(scope, stored, withoutNaN)[0] : stored;
    if (isBlank(scope, vector)) return repeat(scope, type, null, vector.length);
    if (vector.layout === "list" && type.kind === "list")
      return listVector(type, vector.offsets, parts[0](scope, vector.elements), vector.valid);
    if (vector.layout === "struct" && vector.type.kind === "struct" && type.kind === "struct") {
      const given = vector.type.fields;
      const fields = type.fields.map((field, at) => {
        const source = isUnread(field.type) ? undefined : matchingField(field.name, type.fields, given);
        const values = source && vector.fields[given.indexOf(source)];
        return values ? parts[at](scope, values) : repeat(scope, field.type, null, vector.length);
      });
      return structVector(type, vector.length, fields, vector.valid);
    }
    if (special?.from !== vector.type) special = { from: vector.type, apply: other?.(vector.type, type) };
    if (special.apply) return mapElements(scope, vector, special.apply)[0];
    if (isFloat(type)) mapElements(scope, vector, refuseRounding);
    if (isSingle(type) && vector.type.kind === "float64") mapElements(scope, vector, refuseOverflow);
    return cast(scope, vector);
  };
}
