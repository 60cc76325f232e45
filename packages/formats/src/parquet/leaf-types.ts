import {
  type DataType,
  dataError,
  decimalWidth,
  INTEGER_KINDS,
  integerBits,
  isInteger,
  type TimeUnit,
  typeName,
  usageError,
} from "@millrace/core";
import { CONVERTED, LOGICAL, PHYSICAL } from "./constants.ts";
import { damaged, LIMITS } from "./damage.ts";
import type { ThriftStruct } from "./thrift-reader.ts";
import type { ThriftFields } from "./thrift-writer.ts";

const UNITS: readonly TimeUnit[] = ["ms", "us", "ns"];
const WIDTHS = new Map<number | undefined, number>([
  [PHYSICAL.int32, 4],
  [PHYSICAL.int64, 8],
  [PHYSICAL.int96, 12],
  [PHYSICAL.float, 4],
  [PHYSICAL.double, 8],
]);

function integerType(element: ThriftStruct, bits: 32 | 64): DataType {
  const logical = element.struct(10)?.struct(LOGICAL.integer);
  const annotated = logical
    ? INTEGER_KINDS.find((kind) => kind === `${logical.flag(2) ? "" : "u"}int${logical.number(1)}`)
    : INTEGER_KINDS.find((kind) => CONVERTED[kind] === element.number(6));
  return { kind: annotated && (integerBits(annotated) === 64) === (bits === 64) ? annotated : `int${bits}` };
}

function temporalType(element: ThriftStruct, kind: "timestamp" | "time"): DataType | undefined {
  const logical = element.struct(10)?.struct(LOGICAL[kind]);
  const unit = UNITS.find((_, at) => logical?.struct(2)?.struct(at + 1));
  if (unit) return { kind, unit, utc: logical?.flag(1) ?? false };
  if (element.number(6) === CONVERTED[`${kind}Ms`]) return { kind, unit: "ms", utc: true };
  return element.number(6) === CONVERTED[`${kind}Us`] ? { kind, unit: "us", utc: true } : undefined;
}

function decimalType(element: ThriftStruct): DataType {
  const logical = element.struct(10)?.struct(LOGICAL.decimal);
  const precision = logical?.count(2, "a precision") ?? element.count(8, "a precision");
  const scale = logical?.count(1, "a scale") ?? element.count(7, "a scale", 0);
  if (precision === 0 || scale > precision) throw damaged("a decimal has no valid precision");
  if (precision > LIMITS.decimalDigits)
    throw dataError(`It has decimals of ${precision} digits, past the limit of ${LIMITS.decimalDigits}.`);
  return { kind: "decimal", precision, scale };
}

/** The bytes of one stored value, or 0 for booleans and for byte arrays that vary in length. */
export function storedWidth(element: ThriftStruct): number {
  if (element.number(1) !== PHYSICAL.fixedByteArray) return WIDTHS.get(element.number(1)) ?? 0;
  const width = element.count(2, "a fixed length");
  if (width === 0 || width > LIMITS.pageBytes) throw damaged("a fixed length is not valid");
  return width;
}

/** The type of a leaf, from its SchemaElement. A logical type that is not known leaves the stored one. */
export function readLeafType(element: ThriftStruct, int96Unit: TimeUnit): DataType {
  const has = (name: keyof typeof LOGICAL) => element.struct(10)?.struct(LOGICAL[name]) !== undefined;
  const is = (name: keyof typeof LOGICAL & keyof typeof CONVERTED) =>
    has(name) || element.number(6) === CONVERTED[name];
  switch (element.number(1)) {
    case PHYSICAL.boolean:
      return { kind: "bool" };
    case PHYSICAL.int32:
      if (has("null")) return { kind: "null" };
      if (is("decimal")) return decimalType(element);
      return is("date") ? { kind: "date" } : (temporalType(element, "time") ?? integerType(element, 32));
    case PHYSICAL.int64:
      if (is("decimal")) return decimalType(element);
      return temporalType(element, "timestamp") ?? temporalType(element, "time") ?? integerType(element, 64);
    case PHYSICAL.int96:
      return { kind: "timestamp", unit: int96Unit, utc: false };
    case PHYSICAL.float:
      return { kind: "float32" };
    case PHYSICAL.double:
      return { kind: "float64" };
    case PHYSICAL.byteArray:
      if (is("decimal")) return decimalType(element);
      return { kind: is("string") || is("enum") || is("json") ? "string" : "binary" };
    case PHYSICAL.fixedByteArray: {
      const size = storedWidth(element);
      if (is("decimal")) return decimalType(element);
      if (has("float16") && size === 2) return { kind: "float16" };
      return { kind: "fixedBinary", size, ...(has("uuid") && size === 16 && { uuid: true }) };
    }
    default:
      throw damaged("a column has no known type");
  }
}

/** The SchemaElement fields that declare a leaf of this type. Field 1 is its physical type. */
export function leafTypeFields(type: DataType): ThriftFields & { readonly 1: number } {
  if (isInteger(type)) {
    const bits = integerBits(type.kind);
    const physical = bits === 64 ? PHYSICAL.int64 : PHYSICAL.int32;
    if (type.kind === "int32" || type.kind === "int64") return { 1: physical };
    return {
      1: physical,
      6: CONVERTED[type.kind],
      10: { [LOGICAL.integer]: { 1: { byte: bits }, 2: type.kind.startsWith("i") } },
    };
  }
  switch (type.kind) {
    case "bool":
      return { 1: PHYSICAL.boolean };
    case "null":
      return { 1: PHYSICAL.int32, 10: { [LOGICAL.null]: {} } };
    case "date":
      return { 1: PHYSICAL.int32, 6: CONVERTED.date, 10: { [LOGICAL.date]: {} } };
    case "timestamp":
    case "time": {
      const { kind, unit, utc } = type;
      const converted = { ms: CONVERTED[`${kind}Ms`], us: CONVERTED[`${kind}Us`], ns: undefined }[unit];
      const logical = { 1: utc, 2: { [UNITS.indexOf(unit) + 1]: {} } };
      const physical = kind === "time" && unit === "ms" ? PHYSICAL.int32 : PHYSICAL.int64;
      return { 1: physical, 6: converted, 10: { [LOGICAL[kind]]: logical } };
    }
    case "decimal": {
      const { precision, scale } = type;
      const logical = { [LOGICAL.decimal]: { 1: scale, 2: precision } };
      return {
        1: PHYSICAL.fixedByteArray,
        2: decimalWidth(precision),
        6: CONVERTED.decimal,
        7: scale,
        8: precision,
        10: logical,
      };
    }
    case "fixedBinary":
      return { 1: PHYSICAL.fixedByteArray, 2: type.size, 10: type.uuid && { [LOGICAL.uuid]: {} } };
    case "float16":
      return { 1: PHYSICAL.fixedByteArray, 2: 2, 10: { [LOGICAL.float16]: {} } };
    case "float32":
      return { 1: PHYSICAL.float };
    case "float64":
      return { 1: PHYSICAL.double };
    case "string":
      return { 1: PHYSICAL.byteArray, 6: CONVERTED.string, 10: { [LOGICAL.string]: {} } };
    case "binary":
      return { 1: PHYSICAL.byteArray };
    default:
      throw usageError(`Columns of type ${typeName(type)} cannot be written to Parquet.`);
  }
}
