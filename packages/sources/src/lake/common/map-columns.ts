import { type DataType, dataError, elementType, type Field, matchingField } from "@millrace/core";
import type { FieldMapping, ParquetField, StoredAs } from "@millrace/formats";
import type { LakeField } from "./snapshot.ts";

interface StoredField extends Field {
  readonly id: number | undefined;
  readonly fields?: readonly StoredField[];
}

function storedTree(column: ParquetField): StoredField {
  let next = 0;
  const walk = ({ name, type }: Field): StoredField => {
    const id = column.ids?.[next++];
    const inner = elementType(type);
    return { name, type, id, fields: inner.kind === "struct" ? inner.fields.map(walk) : undefined };
  };
  return walk(column);
}

const holdsMap = (type: DataType): boolean => type.kind === "list" && (type.map ?? holdsMap(type.element));

/** For each wanted field, the stored one that holds it. */
function match(wanted: readonly LakeField[], stored: readonly StoredField[]): (StoredField | undefined)[] {
  const byId = new Map(stored.flatMap((field) => (field.id === undefined ? [] : [[field.id, field]])));
  const byName = new Map(stored.map((field) => [field.name, field]));
  const named = (name: string) => byName.get(name) ?? (matchingField(name, wanted, stored) as StoredField | undefined);
  return wanted.map(({ id, storedNames }) =>
    id !== undefined && byId.size > 0 ? byId.get(id) : storedNames.map(named).find(Boolean),
  );
}

const isUnchanged = (name: string, place: StoredAs | null) => place?.stored === name && !place.fields;

function placeOf({ type, fields: wanted }: LakeField, { name, fields: stored }: StoredField): StoredAs {
  if (!wanted || !stored) return { stored: name };
  // Writers give a map's key and value various names.
  const found = holdsMap(type) ? stored : match(wanted, stored);
  const places = wanted.flatMap((field, at) => (found[at] ? [[field.name, placeOf(field, found[at])] as const] : []));
  const isSame = places.length === stored.length && places.every((entry) => isUnchanged(...entry));
  return isSame ? { stored: name } : { stored: name, fields: Object.fromEntries(places) };
}

/** Where a file keeps those of the columns that it does not simply keep under their names. */
export function mapColumns(
  columns: readonly LakeField[],
  fields: readonly ParquetField[],
  unstored: readonly string[] = [],
): FieldMapping | undefined {
  if (columns.every(({ storedNames }) => storedNames.length === 0) && !fields.some(({ ids }) => ids))
    throw dataError("Its columns have no field ids, and the table has no name mapping to find them by.");
  const found = match(columns, fields.map(storedTree));
  const names = new Set(fields.map(({ name }) => name));
  const entries = columns.flatMap((column, at) => {
    const place = found[at] && !unstored.includes(column.name) ? placeOf(column, found[at]) : null;
    const isNeeded = place ? !isUnchanged(column.name, place) : names.has(column.name);
    return isNeeded ? [[column.name, place] as const] : [];
  });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** A field that files keep under its own name. */
export function namedField({ name, type }: Field): LakeField {
  const inner = elementType(type);
  return {
    name,
    type,
    storedNames: [name],
    fields: inner.kind === "struct" ? inner.fields.map(namedField) : undefined,
  };
}

export const structOf = (fields: readonly Field[]): DataType => ({
  kind: "struct",
  fields: fields.map(({ name, type }) => ({ name, type })),
});

/** What a table's schema says of a value: its type, and how to find the fields within it. */
export type LakeType = Pick<LakeField, "type" | "fields">;

export const lakeList = (element: LakeType): LakeType => ({
  ...element,
  type: { kind: "list", element: element.type },
});

export const lakeMap = (key: LakeType, value: LakeType): LakeType => ({
  type: mapOf(key.type, value.type),
  fields: Object.entries({ key, value }).map(([name, part]) => ({ name, storedNames: [name], ...part })),
});

/** Both formats spell it `decimal(9, 2)`. */
export function decimalNamed(name: string): DataType | undefined {
  const [precision, scale] = /^decimal\((\d+), *(\d+)\)$/.exec(name)?.slice(1).map(Number) ?? [];
  return precision ? { kind: "decimal", precision, scale } : undefined;
}

export const mapOf = (key: DataType, value: DataType): DataType => ({
  kind: "list",
  map: true,
  element: structOf([
    { name: "key", type: key },
    { name: "value", type: value },
  ]),
});
