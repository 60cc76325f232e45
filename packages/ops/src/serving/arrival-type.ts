import {
  BOOL,
  commonType,
  type DataType,
  FLOAT64,
  INT64,
  isFloat,
  isInteger,
  isNumber,
  parseValue,
  STRING,
  spellsFloat32,
} from "@millrace/core";
import { isList, isRecord } from "../binding/plain-values.ts";
import { isSingle } from "../graph/fitted-type.ts";

const UINT64: DataType = { kind: "uint64" };

/** Whether some operator computes on a field, and whether one looks it up in a table. */
interface Use {
  readonly isComputed: boolean;
  readonly isKey: boolean;
}

function ownType(given: unknown): DataType | undefined {
  if (typeof given === "boolean") return BOOL;
  if (typeof given === "string") return STRING;
  if (given instanceof Date) return { kind: "timestamp", unit: "ms", utc: true };
  if (isList(given)) return { kind: "list", element: { kind: "null" } };
  return [INT64, UINT64, FLOAT64].find((type) => parseValue(type, given) !== undefined);
}

/** The decimal that holds some digits, such as "1.505". */
function decimalType(given: unknown): DataType | undefined {
  const [, whole, fraction = ""] = /^[+-]?(\d{1,38})(?:\.(\d{1,38}))?$/.exec(String(given)) ?? [];
  return whole ? { kind: "decimal", precision: whole.length + fraction.length, scale: fraction.length } : undefined;
}

function scalarType(fitted: DataType, given: unknown, use: Use): DataType {
  if (isSingle(fitted) && typeof given === "number")
    return Math.fround(given) === given || (use.isComputed && spellsFloat32(given)) ? fitted : FLOAT64;
  if (use.isKey && isFloat(fitted) && typeof given === "bigint") {
    const float = Number(given);
    // As an integer, it meets the refusal that a batch gives.
    return float < given || float > given ? (ownType(given) ?? fitted) : scalarType(fitted, float, use);
  }
  if (isFloat(fitted) || parseValue(fitted, given) !== undefined) return fitted;
  // A whole number past 2^53 may have lost digits, and stays an error.
  if (Number.isInteger(given) && !Number.isSafeInteger(given)) return fitted;
  const wider: (DataType | undefined)[] = [];
  if (fitted.kind === "timestamp" && !use.isComputed) wider.push({ ...fitted, unit: "us" }, { ...fitted, unit: "ns" });
  if (isInteger(fitted)) wider.push(INT64, UINT64);
  if (fitted.kind === "decimal" && typeof given !== "number") wider.push(decimalType(given));
  if (isNumber(fitted) && typeof given === "number") wider.push(FLOAT64);
  return wider.find((type) => type && parseValue(type, given) !== undefined) ?? fitted;
}

/** The type for two values of one column. If there is none, the first stands, and the other value is refused by name. */
export function sharedArrival(a: DataType, b: DataType, fitted: DataType): DataType {
  if (a === fitted || b === fitted) return a === fitted ? b : a;
  if (a.kind === "struct" && b.kind === "struct" && fitted.kind === "struct") {
    const typeAt = (at: number) => sharedArrival(a.fields[at].type, b.fields[at].type, fitted.fields[at].type);
    return { ...a, fields: a.fields.map(({ name }, at) => ({ name, type: typeAt(at) })) };
  }
  if (a.kind === "list" && b.kind === "list" && fitted.kind === "list")
    return { ...a, element: sharedArrival(a.element, b.element, fitted.element) };
  return commonType(a, b) ?? a;
}

/**
 * The type of a column that holds this live value: the fitted type itself if that does, or if none does. A batch job
 * would be given that column.
 */
export function arrivalType(fitted: DataType, given: unknown, use: Use): DataType {
  if (given === null || given === undefined || Number.isNaN(given)) return fitted;
  if (fitted.kind === "null") {
    const own = ownType(given);
    return own?.kind === "list" ? arrivalType(own, given, use) : (own ?? fitted);
  }
  if (fitted.kind === "list") {
    let { element } = fitted;
    for (const item of isList(given) ? given : [])
      element = sharedArrival(element, arrivalType(fitted.element, item, use), fitted.element);
    return element === fitted.element ? fitted : { ...fitted, element };
  }
  if (fitted.kind !== "struct") return scalarType(fitted, given, use);
  if (!isRecord(given)) return fitted;
  const fields = fitted.fields.map(({ name, type }) => ({ name, type: arrivalType(type, given[name], use) }));
  return fields.every(({ type }, at) => type === fitted.fields[at].type) ? fitted : { ...fitted, fields };
}
