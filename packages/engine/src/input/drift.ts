import {
  commonType,
  type DataType,
  dataError,
  type Field,
  isBigArray,
  isFloat,
  listVector,
  type Scope,
  sameType,
  structVector,
  type Vector,
} from "@millrace/core";
import { caster, type ElementFunction, mapElements, repeat } from "@millrace/kernels";

/** Most readers take no wider decimal. */
const USUAL_DECIMAL_DIGITS = 38;

function mergeFields(ours: readonly Field[], theirs: readonly Field[]): DataType | undefined {
  const types = new Map(ours.map(({ name, type }) => [name, type]));
  for (const { name, type } of theirs) {
    const merged = mergedType(types.get(name) ?? type, type);
    if (!merged) return undefined;
    types.set(name, merged);
  }
  return { kind: "struct", fields: [...types].map(([name, type]) => ({ name, type })) };
}

/**
 * The type that holds a column of two files. It goes further than `commonType`, which also widens the input of a fitted
 * workflow: a wider decimal has other bytes, and would no longer match the fitted keys.
 */
export function mergedType(a: DataType, b: DataType): DataType | undefined {
  if (sameType(a, b)) return a;
  if (a.kind === "decimal" && b.kind === "decimal") {
    const scale = Math.max(a.scale, b.scale);
    const precision = scale + Math.max(a.precision - a.scale, b.precision - b.scale);
    const isReadable = precision <= Math.max(USUAL_DECIMAL_DIGITS, a.precision, b.precision);
    return isReadable ? { kind: "decimal", precision, scale } : undefined;
  }
  if (a.kind === "struct" && b.kind === "struct") return mergeFields(a.fields, b.fields);
  if (a.kind === "list" && b.kind === "list" && a.map === b.map) {
    const { size, ...list } = a;
    const element = mergedType(a.element, b.element);
    return element && { ...list, element, ...(size === b.size && size !== undefined && { size }) };
  }
  return commonType(a, b);
}

const refuseRounding: ElementFunction = (_, vector) => {
  if (vector.layout !== "fixed" || !isBigArray(vector.values)) return [vector];
  for (let row = 0; row < vector.length; row++) {
    const value = vector.values[row];
    const float = Number(value);
    if (Number.isSafeInteger(float) || vector.valid?.[row] === 0 || BigInt(float) === value) continue;
    throw dataError(
      `The integer ${value} cannot be held exactly as a float, which the column is in other files or was at fit. Write them with one type.`,
    );
  }
  return [vector];
};

/** A function that converts a file's vectors to the table's type, and refuses to change a value. */
export function conformer(type: DataType): (scope: Scope, vector: Vector) => Vector {
  const cast = caster(type);
  const inner = type.kind === "struct" ? type.fields.map((field) => field.type) : [];
  const parts = (type.kind === "list" ? [type.element] : inner).map(conformer);
  return (scope, vector) => {
    if (sameType(vector.type, type)) return vector;
    if (vector.layout === "list" && type.kind === "list")
      return listVector(type, vector.offsets, parts[0](scope, vector.elements), vector.valid);
    if (vector.layout === "struct" && vector.type.kind === "struct" && type.kind === "struct") {
      const given = new Map(vector.type.fields.map(({ name }, at) => [name, vector.fields[at]]));
      const fields = type.fields.map((field, at) => {
        const values = given.get(field.name);
        return values ? parts[at](scope, values) : repeat(scope, field.type, null, vector.length);
      });
      return structVector(type, vector.length, fields, vector.valid);
    }
    if (isFloat(type)) mapElements(scope, vector, refuseRounding);
    return cast(scope, vector);
  };
}
