// Parquet has no list of a fixed size, no time zone and no duration, so writers note these in the footer's metadata.
import { type DataType, durationUnit, type Field, isNested } from "@millrace/core";
import { FlatTable } from "../arrow/flat-table.ts";
import { ARROW, loadArrow } from "../arrow/library.ts";
import { DURATION_UNITS, schemaToArrow, zoneOf } from "../arrow/types.ts";
import type { Leaf, ParquetField } from "./schema.ts";

/** Sizes are not in ARROW:schema, because pyarrow cannot read a missing row of a list that it knows to be fixed. */
const SIZES_KEY = "millrace.listSizes";
const ARROW_KEY = "ARROW:schema";

/** What is noted of a type and of those inside it. */
interface Note {
  readonly size?: unknown;
  readonly zone?: string;
  readonly duration?: (typeof DURATION_UNITS)[number];
  child(at: number): Note | undefined;
}

type Sizes = readonly [size: number | null, ...children: Sizes[]];

const childrenOf = (type: DataType): DataType[] =>
  type.kind === "list" ? [type.element] : type.kind === "struct" ? type.fields.map((field) => field.type) : [];
const holds = (type: DataType, test: (type: DataType) => boolean): boolean =>
  test(type) || (isNested(type) && childrenOf(type).some((child) => holds(child, test)));

const isSized = (type: DataType): type is DataType & { size: number } =>
  type.kind === "list" && type.size !== undefined;
const sizesOf = (type: DataType): Sizes => [isSized(type) ? type.size : null, ...childrenOf(type).map(sizesOf)];
const needsArrow = (type: DataType): boolean =>
  durationUnit(type) !== undefined || (type.kind === "timestamp" && type.zone !== undefined);

function unsized(type: DataType): DataType {
  if (type.kind === "list") return { ...type, size: undefined, element: unsized(type.element) };
  return type.kind === "struct" ? { ...type, fields: unsizedFields(type.fields) } : type;
}
const unsizedFields = (fields: readonly Field[]): Field[] =>
  fields.map(({ name, type }) => ({ name, type: unsized(type) }));

async function arrowSchema(fields: readonly Field[]): Promise<string> {
  const arrow = await loadArrow();
  const stream = arrow.tableToIPC(new arrow.Table(schemaToArrow(arrow, unsizedFields(fields))), "stream");
  const bytes = Buffer.from(stream);
  // The schema is the stream's first message, after a marker and its length.
  return bytes.toString("base64", 0, 8 + bytes.readInt32LE(4));
}

/** The metadata that keeps what Parquet's own schema cannot say of these fields. */
export async function noteTypes(fields: readonly Field[]): Promise<Record<string, string>> {
  const root: DataType = { kind: "struct", fields };
  return {
    ...(holds(root, isSized) && { [SIZES_KEY]: JSON.stringify(sizesOf(root)) }),
    ...(holds(root, needsArrow) && { [ARROW_KEY]: await arrowSchema(fields) }),
  };
}

const sizesNote = (sizes: Sizes | undefined): Note | undefined =>
  sizes && { size: sizes[0], child: (at) => sizesNote(sizes[at + 1] as Sizes) };

/** A few fields of a FlatBuffer are not worth the 0.2 s that Arrow's library takes to load on every thread. */
function arrowNote(base64: string): Note {
  const bytes = Buffer.from(base64, "base64");
  const childOf =
    (children: readonly FlatTable[]) =>
    (at: number): Note | undefined => {
      const field = children[at];
      if (!field) return undefined;
      const [kind, type] = [field.integer(2, 1), field.table(3)];
      return {
        size: kind === ARROW.fixedList ? type?.integer(0, 4) : undefined,
        zone: kind === ARROW.timestamp ? zoneOf(type?.text(1)) : undefined,
        // A FlatBuffer leaves out a default, which for a duration is milliseconds.
        duration: kind === ARROW.duration ? DURATION_UNITS[type?.integer(0, 2, 1) ?? 1] : undefined,
        child: childOf(field.tables(5)),
      };
    };
  return { child: childOf(new FlatTable(bytes, bytes.readInt32LE(0) === -1 ? 8 : 4).table(2)?.tables(1) ?? []) };
}

function noted(type: DataType, note: Note | undefined): DataType {
  if (type.kind === "struct")
    return {
      ...type,
      fields: type.fields.map((field, at) => ({ ...field, type: noted(field.type, note?.child(at)) })),
    };
  if (type.kind === "timestamp" && type.utc && note?.zone) return { ...type, zone: note.zone };
  if (type.kind === "int64" && note?.duration) return { ...type, duration: note.duration };
  if (type.kind !== "list") return type;
  const size = Number.isInteger(note?.size) && (note!.size as number) > 0 ? (note!.size as number) : undefined;
  return { ...type, element: noted(type.element, note?.child(0)), ...(size && { size }) };
}

const leafTypes = (type: DataType): DataType[] =>
  childrenOf(type).length > 0 ? childrenOf(type).flatMap(leafTypes) : [type];

function notedField(field: ParquetField, note: Note | undefined): ParquetField {
  const type = noted(field.type, note);
  const types = leafTypes(type);
  return { ...field, type, leaves: field.leaves.map((leaf, at): Leaf => ({ ...leaf, type: types[at] })) };
}

const mayBeNoted = ({ kind }: DataType) => kind === "list" || kind === "timestamp" || kind === "int64";

interface TypeNotes {
  readonly sizes: string | undefined;
  readonly arrow: string | undefined;
}

export const typeNotesIn = (metadata: ReadonlyMap<string, string>): TypeNotes => ({
  sizes: metadata.get(SIZES_KEY),
  arrow: metadata.get(ARROW_KEY),
});

/** The fields with the types that the metadata gives them. Rows are checked against list sizes as they are read. */
export function withNotedTypes(fields: readonly ParquetField[], { sizes, arrow }: TypeNotes): readonly ParquetField[] {
  if (!sizes && !arrow) return fields;
  try {
    const roots = [arrow && arrowNote(arrow), sizes && sizesNote(JSON.parse(sizes))];
    return fields.map((field, at) =>
      holds(field.type, mayBeNoted)
        ? roots.reduce((known, root) => (root ? notedField(known, root.child(at)) : known), field)
        : field,
    );
  } catch {
    // The note is only a hint: without it, the columns have the same values.
    return fields;
  }
}
