import { type Arena, bytesVector, type DataType, type Value, type Vector, valueAt, vectorOf } from "@millrace/core";
import { parquetMetadata, parquetReadObjects } from "hyparquet";
import type { TableUse } from "../graph/nodes.ts";

/** A value as Parquet stores it, as a vector holds it. Vectors take text as bytes too. */
function stored(type: DataType, raw: unknown): Value {
  if (raw === null || raw === undefined) return null;
  switch (type.kind) {
    case "decimal":
      return raw instanceof Uint8Array
        ? valueAt(bytesVector(type, Int32Array.of(0, raw.length), raw), 0)
        : BigInt(raw as number | bigint);
    case "list": {
      const items = type.map ? Object.values(raw)[0] : raw;
      return Array.from((items ?? []) as unknown[], (item) => stored(type.element, item));
    }
    case "struct":
      return Object.fromEntries(type.fields.map(({ name, type }) => [name, stored(type, Reflect.get(raw, name))]));
    default:
      return raw as Value;
  }
}

/** Reads a saved table from its bytes with no Node API, a row group at a time. */
export async function* readPortableTable(
  arena: Arena,
  file: ArrayBuffer,
  { table, values }: TableUse,
): AsyncGenerator<{ columns: Vector[] }> {
  const metadata = parquetMetadata(file);
  // The library would turn timestamps into Dates and decimals into floats, which drops digits.
  for (const element of metadata.schema) {
    if (element.converted_type === "LIST" || element.logical_type?.type === "FLOAT16") continue;
    element.converted_type = undefined;
    element.logical_type = undefined;
  }
  const fields = [table.fields[0], ...values.map((name) => table.fields.find((field) => field.name === name)!)];
  const options = { file, metadata, columns: fields.map(({ name }) => name), utf8: false };
  using scope = arena.open("loading a table");
  let rowStart = 0;
  for (const group of metadata.row_groups) {
    const rowEnd = rowStart + Number(group.num_rows);
    const rows = await parquetReadObjects({ ...options, rowStart, rowEnd });
    yield {
      columns: fields.map(({ name, type }) =>
        vectorOf(
          scope,
          type,
          rows.map((row) => stored(type, row[name])),
        ),
      ),
    };
    scope.reset();
    rowStart = rowEnd;
  }
}
