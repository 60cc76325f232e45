import type { DataType } from "@millrace/core";
import { leafCount } from "./nested-reader.ts";
import type { Leaf, ParquetField } from "./schema.ts";

/** Where a file keeps a column, or a field of a struct. */
export interface StoredAs {
  readonly stored: string;
  /** All the wanted fields of the struct that it is, or that its lists hold. By default, each keeps its name. */
  readonly fields?: FieldMapping;
}

/** By the names that a table uses. Null where the file's field of that name is some other one. */
export type FieldMapping = Readonly<Record<string, StoredAs | null>>;

/** The column with only the wanted fields of its structs, under the table's names. The others are not read. */
export function withMappedFields({ name, type, leaves: all }: ParquetField, mapping: FieldMapping): ParquetField {
  const rest = [...all];
  const leaves: Leaf[] = [];

  function mapped(stored: DataType, fields: FieldMapping | undefined): DataType {
    if (stored.kind === "list") return { ...stored, element: mapped(stored.element, fields) };
    if (stored.kind !== "struct" || !fields) {
      leaves.push(...rest.splice(0, leafCount(stored)));
      return stored;
    }
    const wanted = new Map<string, { readonly name: string; readonly fields?: FieldMapping }>();
    for (const [name, place] of Object.entries(fields)) if (place) wanted.set(place.stored, { ...place, name });
    // Only a field can tell where the struct itself is missing.
    if (wanted.size === 0) wanted.set(stored.fields[0].name, { name: "" });
    const kept = stored.fields.flatMap((field) => {
      const place = wanted.get(field.name);
      if (place) return { name: place.name, type: mapped(field.type, place.fields) };
      rest.splice(0, leafCount(field.type));
      return [];
    });
    return { kind: "struct", fields: kept };
  }

  return { name, type: mapped(type, mapping), leaves };
}
