import { type DataType, dataError, quote } from "@millrace/core";
import * as z from "zod";
import { decimalNamed, type LakeType, lakeList, lakeMap, structOf } from "../common/map-columns.ts";
import { checkShape, parseDocument } from "../common/metadata-files.ts";
import type { LakeField } from "../common/snapshot.ts";
import type { Metadata, SchemaEntry } from "./metadata.ts";

const PRIMITIVES = new Map<string, DataType>(
  Object.entries({
    boolean: { kind: "bool" },
    int: { kind: "int32" },
    long: { kind: "int64" },
    float: { kind: "float32" },
    double: { kind: "float64" },
    date: { kind: "date" },
    time: { kind: "time", unit: "us", utc: false },
    timestamp: { kind: "timestamp", unit: "us", utc: false },
    timestamptz: { kind: "timestamp", unit: "us", utc: true },
    string: { kind: "string" },
    binary: { kind: "binary" },
    uuid: { kind: "fixedBinary", size: 16, uuid: true },
  } as const),
);

function primitiveType(name: string): DataType | undefined {
  const size = Number(/^fixed\[(\d+)\]$/.exec(name)?.[1]);
  return size ? { kind: "fixedBinary", size } : (decimalNamed(name) ?? PRIMITIVES.get(name));
}

/** The types within it are checked as they are reached. */
const IcebergType = z.union([
  z.string(),
  z.discriminatedUnion("type", [
    z.object({
      type: z.literal("struct"),
      fields: z
        .array(
          z.object({ id: z.int(), name: z.string(), type: z.unknown(), "initial-default": z.unknown().optional() }),
        )
        .min(1),
    }),
    z.object({ type: z.literal("list"), element: z.unknown() }),
    z.object({ type: z.literal("map"), key: z.unknown(), value: z.unknown() }),
  ]),
]);

const NameMapping = z.array(
  z.object({ "field-id": z.int().nullish(), names: z.array(z.string()), fields: z.unknown().optional() }),
);

/** By field id, the names in files that were written without ids and then added to the table. */
function mappedNames({ properties, uri }: Metadata): Map<number | null | undefined, readonly string[]> {
  const names = new Map<number | null | undefined, readonly string[]>();
  const add = (entries: unknown): void => {
    for (const entry of checkShape(NameMapping, entries ?? [], uri)) {
      names.set(entry["field-id"], entry.names);
      add(entry.fields);
    }
  };
  add(parseDocument(properties?.["schema.name-mapping.default"] ?? "[]", uri));
  return names;
}

export function readColumns(metadata: Metadata, schema: SchemaEntry): readonly LakeField[] {
  const names = mappedNames(metadata);
  const unreadable = (name: string, what: string) =>
    dataError(`The column ${quote(name)} in ${metadata.uri} has ${what}, which Millrace cannot read.`);

  function typeOf(given: unknown, name: string): LakeType {
    const type = checkShape(IcebergType, given, metadata.uri);
    if (typeof type === "string") {
      const known = primitiveType(type);
      if (!known) throw unreadable(name, `the type ${quote(type)}`);
      return { type: known };
    }
    if (type.type === "list") return lakeList(typeOf(type.element, name));
    if (type.type === "map") return lakeMap(typeOf(type.key, name), typeOf(type.value, name));
    const fields = type.fields.map(({ id, name, type, "initial-default": initial }) => {
      if (initial !== undefined && initial !== null) throw unreadable(name, "a default value of format version 3");
      return { name, id, storedNames: names.get(id) ?? [], ...typeOf(type, name) };
    });
    return { type: structOf(fields), fields };
  }

  return typeOf({ type: "struct", fields: schema.fields }, "").fields!;
}
