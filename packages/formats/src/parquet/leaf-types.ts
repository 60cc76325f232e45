import {
  type DataType,
  INTEGER_KINDS,
  integerBits,
  isInteger,
  type TimeUnit,
  typeName,
  usageError,
} from "@millrace/core";
import { CONVERTED, LOGICAL, PHYSICAL } from "./constants.ts";
import { damaged } from "./damage.ts";
import type { ThriftStruct } from "./thrift-reader.ts";
import type { ThriftFields } from "./thrift-writer.ts";

const UNITS: readonly TimeUnit[] = ["ms", "us", "ns"];

function integerType(element: ThriftStruct, bits: 32 | 64): DataType {
  const logical = element.struct(10)?.struct(LOGICAL.integer);
  const annotated = logical
    ? INTEGER_KINDS.find((kind) => kind === `${logical.flag(2) ? "" : "u"}int${logical.number(1)}`)
    : INTEGER_KINDS.find((kind) => CONVERTED[kind] === element.number(6));
  return { kind: annotated && (integerBits(annotated) === 64) === (bits === 64) ? annotated : `int${bits}` };
}

function timestampType(element: ThriftStruct): DataType | undefined {
  const logical = element.struct(10)?.struct(LOGICAL.timestamp);
  const unit = UNITS.find((_, at) => logical?.struct(2)?.struct(at + 1));
  if (unit) return { kind: "timestamp", unit, utc: logical?.flag(1) ?? false };
  if (element.number(6) === CONVERTED.timestampMs) return { kind: "timestamp", unit: "ms", utc: true };
  return element.number(6) === CONVERTED.timestampUs ? { kind: "timestamp", unit: "us", utc: true } : undefined;
}

/** The type of a leaf, from its SchemaElement. */
export function readLeafType(element: ThriftStruct): DataType {
  const is = (name: keyof typeof LOGICAL & keyof typeof CONVERTED) =>
    element.struct(10)?.struct(LOGICAL[name]) !== undefined || element.number(6) === CONVERTED[name];
  switch (element.number(1)) {
    case PHYSICAL.boolean:
      return { kind: "bool" };
    case PHYSICAL.int32:
      if (element.struct(10)?.struct(LOGICAL.null)) return { kind: "null" };
      if (is("decimal"))
        return { kind: "decimal", precision: element.count(8, "a precision"), scale: element.count(7, "a scale", 0) };
      return is("date") ? { kind: "date" } : integerType(element, 32);
    case PHYSICAL.int64:
      if (is("decimal"))
        return { kind: "decimal", precision: element.count(8, "a precision"), scale: element.count(7, "a scale", 0) };
      return timestampType(element) ?? integerType(element, 64);
    case PHYSICAL.int96:
      return { kind: "timestamp", unit: "ns", utc: false };
    case PHYSICAL.float:
      return { kind: "float32" };
    case PHYSICAL.double:
      return { kind: "float64" };
    case PHYSICAL.byteArray:
      return { kind: is("string") || is("enum") || is("json") ? "string" : "binary" };
    case PHYSICAL.fixedByteArray:
      return { kind: "fixedBinary", size: element.count(2, "a fixed length") };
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
    case "timestamp": {
      const converted = { ms: CONVERTED.timestampMs, us: CONVERTED.timestampUs, ns: undefined }[type.unit];
      const logical = { 1: type.utc, 2: { [UNITS.indexOf(type.unit) + 1]: {} } };
      return { 1: PHYSICAL.int64, 6: converted, 10: { [LOGICAL.timestamp]: logical } };
    }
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
