import { type DataType, dataError, listNames, quote } from "@millrace/core";
import * as z from "zod";
import { decimalNamed, type LakeType, lakeList, lakeMap, structOf } from "../common/map-columns.ts";
import { checkShape, parseDocument } from "../common/metadata-files.ts";
import type { LakeField } from "../common/snapshot.ts";
import type { Metadata, Protocol } from "./actions.ts";

const READER_FEATURES = [
  "columnMapping",
  "deletionVectors",
  "timestampNtz",
  "typeWidening",
  "typeWidening-preview",
  "v2Checkpoint",
  "vacuumProtocolCheck",
];

export function checkProtocol({ minReaderVersion, readerFeatures }: Protocol, root: string): void {
  const lacking = (readerFeatures ?? []).filter((feature) => !READER_FEATURES.includes(feature));
  if (minReaderVersion <= 3 && lacking.length === 0) return;
  const need = minReaderVersion > 3 ? `reader version ${minReaderVersion}` : `the reader feature ${listNames(lacking)}`;
  throw dataError(
    `The Delta Lake table ${root} needs ${need}, which Millrace lacks. Export it as plain Parquet files.`,
  );
}

const PRIMITIVES = new Map<string, DataType>(
  Object.entries({
    byte: { kind: "int8" },
    short: { kind: "int16" },
    integer: { kind: "int32" },
    long: { kind: "int64" },
    float: { kind: "float32" },
    double: { kind: "float64" },
    boolean: { kind: "bool" },
    string: { kind: "string" },
    binary: { kind: "binary" },
    date: { kind: "date" },
    timestamp: { kind: "timestamp", unit: "us", utc: true },
    timestamp_ntz: { kind: "timestamp", unit: "us", utc: false },
    void: { kind: "null" },
  } as const),
);

const Mapping = z.object({
  "delta.columnMapping.id": z.int().optional(),
  "delta.columnMapping.physicalName": z.string().optional(),
});

/** The types within it are checked as they are reached. */
const DeltaType = z.union([
  z.string(),
  z.discriminatedUnion("type", [
    z.object({
      type: z.literal("struct"),
      fields: z.array(z.object({ name: z.string(), type: z.unknown(), metadata: Mapping.nullish() })).min(1),
    }),
    z.object({ type: z.literal("array"), elementType: z.unknown() }),
    z.object({ type: z.literal("map"), keyType: z.unknown(), valueType: z.unknown() }),
  ]),
]);

function mappingMode({ minReaderVersion, readerFeatures }: Protocol, { configuration }: Metadata, root: string) {
  const isOn = minReaderVersion === 2 || readerFeatures?.includes("columnMapping");
  const mode = (isOn && configuration?.["delta.columnMapping.mode"]?.toLowerCase()) || "none";
  if (mode === "none" || mode === "name" || mode === "id") return mode;
  throw dataError(`The Delta Lake table ${root} maps its columns by ${quote(mode)}, which Millrace cannot do.`);
}

/** The first of a column's stored names is also its name in partition values and statistics. */
export function readColumns(protocol: Protocol, metadata: Metadata, root: string): readonly LakeField[] {
  const mode = mappingMode(protocol, metadata, root);
  const place = `The schema of ${root}`;

  function typeOf(given: unknown, name: string): LakeType {
    const type = checkShape(DeltaType, given, place);
    if (typeof type === "string") {
      const known = decimalNamed(type) ?? PRIMITIVES.get(type);
      if (known) return { type: known };
      throw dataError(`The column ${quote(name)} of ${root} has the type ${quote(type)}, which Millrace cannot read.`);
    }
    if (type.type === "array") return lakeList(typeOf(type.elementType, name));
    if (type.type === "map") return lakeMap(typeOf(type.keyType, name), typeOf(type.valueType, name));
    const fields = type.fields.map(({ name, type, metadata }) => ({
      name,
      id: mode === "id" ? metadata?.["delta.columnMapping.id"] : undefined,
      storedNames: [(mode !== "none" && metadata?.["delta.columnMapping.physicalName"]) || name],
      ...typeOf(type, name),
    }));
    return { type: structOf(fields), fields };
  }

  if (!metadata.schemaString) throw dataError(`The Delta Lake table ${root} has no columns yet.`);
  return typeOf(parseDocument(metadata.schemaString, place), "").fields ?? [];
}
