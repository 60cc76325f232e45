import {
  type DataType,
  type DurationUnit,
  durationUnit,
  type Field,
  type IntegerKind,
  integerBits,
  isInteger,
  located,
  quote,
  type TimeUnit,
  usageError,
} from "@millrace/core";
import type * as Arrow from "apache-arrow";
import { ARROW, type ArrowLibrary } from "./library.ts";

/** By Arrow's number for a unit. Parquet has no seconds, so they are read as milliseconds. */
const UNITS: readonly TimeUnit[] = ["ms", "ms", "us", "ns"];
export const DURATION_UNITS: readonly DurationUnit[] = ["s", "ms", "us", "ns"];
const EXTENSION_NAME = "ARROW:extension:name";
const UUID = "arrow.uuid";

/** A type has a zone only if that says more than that its instants are in UTC. */
export const zoneOf = (name: string | null | undefined): string | undefined =>
  name && name !== "UTC" ? name : undefined;

function typeFromArrow(type: Arrow.DataType, metadata?: ReadonlyMap<string, string>): DataType {
  const element = () => fieldFromArrow(type.children[0]).type;
  switch (type.typeId as number) {
    case ARROW.dictionary:
      return typeFromArrow((type as Arrow.Dictionary).dictionary);
    case ARROW.null:
      return { kind: "null" };
    case ARROW.bool:
      return { kind: "bool" };
    case ARROW.int:
      return { kind: `${(type as Arrow.Int).isSigned ? "" : "u"}int${(type as Arrow.Int).bitWidth}` as IntegerKind };
    case ARROW.duration:
      return { kind: "int64", duration: DURATION_UNITS[(type as Arrow.Duration).unit] };
    case ARROW.float:
      return { kind: (["float16", "float32", "float64"] as const)[(type as Arrow.Float).precision] };
    case ARROW.utf8:
    case ARROW.largeUtf8:
    case ARROW.utf8View:
      return { kind: "string" };
    case ARROW.binary:
    case ARROW.largeBinary:
    case ARROW.binaryView:
      return { kind: "binary" };
    case ARROW.fixedBinary: {
      const size = (type as Arrow.FixedSizeBinary).byteWidth;
      return {
        kind: "fixedBinary",
        size,
        ...(size === 16 && metadata?.get(EXTENSION_NAME) === UUID && { uuid: true }),
      };
    }
    case ARROW.decimal: {
      const { precision, scale } = type as Arrow.Decimal;
      if (scale >= 0 && scale <= precision) return { kind: "decimal", precision, scale };
      throw usageError(
        `It is decimal(${precision}, ${scale}), but Parquet needs a scale from 0 to the precision. Cast it to one that has.`,
      );
    }
    case ARROW.date:
      return { kind: "date" };
    case ARROW.time:
      return { kind: "time", unit: UNITS[(type as Arrow.Time).unit], utc: false };
    case ARROW.timestamp: {
      const { unit, timezone } = type as Arrow.Timestamp;
      return {
        kind: "timestamp",
        unit: UNITS[unit],
        utc: !!timezone,
        ...(zoneOf(timezone) && { zone: zoneOf(timezone) }),
      };
    }
    case ARROW.list:
    case ARROW.largeList:
      return { kind: "list", element: element() };
    case ARROW.fixedList:
      return { kind: "list", element: element(), size: (type as Arrow.FixedSizeList).listSize };
    case ARROW.map:
      return { kind: "list", element: element(), map: true };
    case ARROW.struct:
      return { kind: "struct", fields: type.children.map(fieldFromArrow) };
    default:
      throw usageError(`Millrace has no type for Arrow's ${type}. Convert the column, or leave it out.`);
  }
}

const fieldFromArrow = ({ name, type, metadata }: Arrow.Field): Field => ({
  name,
  type: typeFromArrow(type, metadata),
});

/** The columns of an Arrow schema. Dictionaries, views and 64-bit offsets are layouts, and make no difference. */
export function fieldsFromArrow(schema: Arrow.Schema): Field[] {
  return schema.fields.map((field) => {
    return located(`Column ${quote(field.name)}`, () => fieldFromArrow(field));
  });
}

/** The bytes of one value of an Arrow decimal. */
export const arrowDecimalBytes = (precision: number): number => (precision > 38 ? 32 : 16);

function typeToArrow(arrow: ArrowLibrary, type: DataType): Arrow.DataType {
  const duration = durationUnit(type);
  if (duration) return new arrow.Duration(DURATION_UNITS.indexOf(duration));
  if (isInteger(type)) return new arrow.Int(type.kind.startsWith("i"), integerBits(type.kind) as 8 | 16 | 32 | 64);
  switch (type.kind) {
    case "timestamp":
      return new arrow.Timestamp(UNITS.lastIndexOf(type.unit), type.utc ? (type.zone ?? "UTC") : null);
    case "time":
      return new arrow.Time(UNITS.lastIndexOf(type.unit), type.unit === "ms" ? 32 : 64);
    case "decimal":
      return new arrow.Decimal(type.scale, type.precision, 8 * arrowDecimalBytes(type.precision));
    case "fixedBinary":
      return new arrow.FixedSizeBinary(type.size);
    case "struct":
      return new arrow.Struct(type.fields.map((field) => fieldToArrow(arrow, field)));
    case "list": {
      if (type.map && type.element.kind === "struct") {
        const pair = type.element.fields.map((field, at) => fieldToArrow(arrow, field, at > 0));
        return new arrow.Map_(new arrow.Field<Arrow.Struct>("entries", new arrow.Struct<Arrow.TypeMap>(pair), false));
      }
      const item = fieldToArrow(arrow, { name: "item", type: type.element });
      return type.size === undefined ? new arrow.List(item) : new arrow.FixedSizeList(type.size, item);
    }
    default: {
      const { Null, Bool, Float16, Float32, Float64, Utf8, Binary, DateDay } = arrow;
      const floats = { float16: Float16, float32: Float32, float64: Float64 };
      const simple = { null: Null, bool: Bool, string: Utf8, binary: Binary, date: DateDay, ...floats };
      return new simple[type.kind as keyof typeof simple]();
    }
  }
}

function fieldToArrow(arrow: ArrowLibrary, { name, type }: Field, nullable = true): Arrow.Field {
  const metadata = new Map(type.kind === "fixedBinary" && type.uuid ? [[EXTENSION_NAME, UUID]] : []);
  return new arrow.Field(name, typeToArrow(arrow, type), nullable, metadata);
}

export function schemaToArrow(
  arrow: ArrowLibrary,
  fields: readonly Field[],
  metadata?: Map<string, string>,
): Arrow.Schema {
  return new arrow.Schema(
    fields.map((field) => fieldToArrow(arrow, field)),
    metadata,
  );
}
