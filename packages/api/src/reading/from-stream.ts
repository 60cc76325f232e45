// Reads a stream of objects or Arrow batches as batches of one schema, which its first rows decide.
import {
  commonType,
  type DataType,
  dataError,
  durationUnit,
  elementType,
  type Field,
  MiB,
  quote,
  sameType,
  suggest,
  typeName,
  usageError,
  type Vector,
  valuesOf,
  vectorOf,
} from "@millrace/core";
import { batchesFromArrow, fieldsFromArrow } from "@millrace/formats";
import { toPlainValue } from "@millrace/ops";
import { type Batches, declaredTypes, nestedTypeNamed, type RowStream, streamInput } from "@millrace/sources";
import type { RecordBatch, Table } from "apache-arrow";
import { isArrow } from "./from-arrow.ts";
import { CELL_BYTES, Misfit, RowBuffer } from "./row-buffer.ts";
import {
  checkNesting,
  type Declared,
  inferFields,
  inferType,
  isList,
  nameOf,
  type Path,
  type Row,
  sortOf,
} from "./row-types.ts";
import { Items } from "./stream-items.ts";

const SAMPLE_ROWS = 10_000;
const SAMPLE_BYTES = 8 * MiB;

type Types = Readonly<Record<string, string>> | undefined;
type Reader = Pick<RowStream, "fields" | "next"> & { readonly names: readonly string[] };

const atRow = (row: number) => `Dataset.from: at row ${row} (counting from 0)`;
const example = (name: string, type: string) => `types: { ${quote(name)}: ${quote(type)} }`;

function wrongItem(item: unknown, row: number, wanted: string): Error {
  const sort = isArrow(item) ? "Arrow batch" : sortOf(item);
  const remedy = sort === "list" ? " For a page of rows, write yield* page." : "";
  return dataError(`${atRow(row)}, the stream has an item of type ${sort}, where it needs ${wanted}.${remedy}`);
}

function explained(error: unknown, row: number, declared: Declared): unknown {
  if (!(error instanceof Misfit)) return error;
  const { path, cell, isMixed, message } = error;
  const name = nameOf(path);
  if (declared.has(name))
    return dataError(`${atRow(row)}, ${message}. Mend the value, or change its type in the types option.`);
  // Text holds any mixture, and a float any number.
  const own = isMixed ? "string" : typeof cell === "number" ? "float64" : typeName(inferType([cell]));
  if (own === error.columnType) return dataError(`${atRow(row)}, ${message}. Mend the value.`);
  const depth = path.length - 1 - path.findLastIndex(Boolean);
  const type = `${"list<".repeat(depth)}${own}${">".repeat(depth)}`;
  const remedy = nestedTypeNamed(type) ? `, as in ${example(name, type)}` : "";
  return dataError(
    `${atRow(row)}, ${message}. Types follow from the first rows, so give this column's in the types option${remedy}.`,
  );
}

/** Copies the first rows, since a cursor may reuse one object for all. */
async function sampleOf(items: Items): Promise<unknown[]> {
  const rows: unknown[] = [];
  let bytes = 0;
  function copy(cell: unknown, path: Path): unknown {
    checkNesting(path);
    bytes += CELL_BYTES + (typeof cell === "string" || cell instanceof Uint8Array ? cell.length : 0);
    if (cell instanceof Date) return new Date(cell);
    if (cell instanceof Uint8Array) return new Uint8Array(cell);
    if (isList(cell)) {
      const inner = [...path, ""];
      return Array.from(cell, (element) => copy(element, inner));
    }
    if (sortOf(cell) !== "object") return cell;
    return Object.fromEntries(Object.entries(cell as Row).map(([key, value]) => [key, copy(value, [...path, key])]));
  }
  await items.read((item) => {
    checkRow(item, rows.length);
    return rows.push(copy(item, [])) < SAMPLE_ROWS && bytes < SAMPLE_BYTES;
  });
  return rows;
}

function checkRow(item: unknown, row: number): asserts item is Row {
  if (sortOf(item) !== "object" || isArrow(item)) throw wrongItem(item, row, "an object with a field for each column");
}

const typesFor = (types: Types, names: readonly string[]): Declared => declaredTypes({ types }, names, nestedTypeNamed);

function namesIn(fields: readonly Field[]): string[] {
  return fields.flatMap(({ name, type }) => {
    const inner = elementType(type);
    return [name, ...(inner.kind === "struct" ? namesIn(inner.fields).map((field) => `${name}.${field}`) : [])];
  });
}

async function objectReader(items: Items, types: Types): Promise<Reader> {
  const sample = await sampleOf(items);
  const names = [...new Set(sample.flatMap((row) => Object.keys(row as Row)))];
  const declared = typesFor(types, names);
  const fields = inferFields(sample, declared);
  const known = new Set(namesIn(fields));
  const stray = [...declared.keys()].find((name) => !known.has(name));
  if (stray !== undefined)
    throw usageError(`The types option has ${quote(stray)}, which is no field. ${suggest(stray, [...known])}`);
  if (sample.length === 0 && fields.length === 0)
    throw usageError("Dataset.from: the stream is empty, or was read before. Name its columns in the types option.");
  items.putBack(sample);
  const buffer = new RowBuffer(fields, declared);
  let row = 0;
  function add(item: unknown): boolean {
    checkRow(item, row);
    try {
      buffer.add(item);
    } catch (error) {
      throw explained(error, row, declared);
    }
    row++;
    return !buffer.isFull;
  }
  return {
    fields,
    names,
    async next() {
      const first = row;
      await items.read(add);
      if (row === first) return undefined;
      const batchIn = buffer.take();
      return (scope) => [batchIn(scope)];
    },
  };
}

/** As plain values these have no unit, so one cannot be converted to another that way. */
function hasUnit(type: DataType): boolean {
  const inner = elementType(type);
  if (inner.kind === "struct") return inner.fields.some((field) => hasUnit(field.type));
  return inner.kind === "time" || durationUnit(inner) !== undefined;
}

function checkBatch(own: readonly Field[], fields: ReadonlyMap<string, DataType>, declared: Declared, row: number) {
  for (const { name, type } of own) {
    const wanted = fields.get(name);
    if (type.kind === "null" || (wanted && sameType(type, wanted))) continue;
    const common = wanted ? commonType(wanted, type) : type;
    if (wanted && !hasUnit(type) && (declared.has(name) || (common && sameType(common, wanted)))) continue;
    const finding = wanted ? `is ${typeName(type)}, and not ${typeName(wanted)}` : "is not in the batches before";
    const suggested = example(name, typeName(common ?? { kind: "string" }));
    const remedy = hasUnit(type)
      ? "Convert it, since the types option changes no unit"
      : `Give its type in the types option, as in ${suggested}`;
    throw dataError(`${atRow(row)}, column ${quote(name)} ${finding}. ${remedy}.`);
  }
}

function arrowReader(items: Items, first: Table | RecordBatch, types: Types): Reader {
  const start = fieldsFromArrow(first.schema);
  const names = start.map(({ name }) => name);
  const declared = typesFor(types, names);
  const fields = [
    ...start.map(({ name, type }) => ({ name, type: declared.get(name) ?? type })),
    ...[...declared].flatMap(([name, type]) => (names.includes(name) ? [] : { name, type })),
  ];
  const byName = new Map(fields.map(({ name, type }) => [name, type]));
  const buffer = new RowBuffer([]);
  let row = 0;

  /** Only a column of another type goes through JavaScript values. */
  function converted(vector: Vector, { name, type }: Field) {
    const read = buffer.readerOf(type, [name], true);
    return valuesOf(vector).map((value, at) => {
      try {
        return read(toPlainValue(vector.type, value));
      } catch (error) {
        throw explained(error, row + at, declared);
      }
    });
  }

  const batchesOf = (item: Table | RecordBatch): Batches =>
    function* (scope) {
      const own = fieldsFromArrow(item.schema);
      checkBatch(own, byName, declared, row);
      const places = new Map(own.map(({ name }, at) => [name, at]));
      if (places.size < own.length) throw dataError(`${atRow(row)}, two columns have one name. Rename one.`);
      using copies = scope.fork();
      for (const data of [item.data].flat()) {
        for (const { rows, columns } of batchesFromArrow(scope, own, data)) {
          const conformed = fields.map((field) => {
            const vector: Vector | undefined = columns[places.get(field.name) ?? -1];
            if (vector && sameType(vector.type, field.type)) return vector;
            return vectorOf(copies, field.type, vector ? converted(vector, field) : new Array(rows).fill(null));
          });
          yield { rows, columns: conformed };
          row += rows;
          copies.reset();
        }
      }
    };

  return {
    fields,
    names,
    async next() {
      let batches: Batches | undefined;
      await items.read((item) => {
        if (!isArrow(item)) throw wrongItem(item, row, "an Arrow batch, like those before");
        batches = batchesOf(item);
        return false;
      });
      return batches;
    },
  };
}

async function readerOf(items: Items, types: Types): Promise<Reader> {
  const start: unknown[] = [];
  await items.read((item) => start.push(item) === 0);
  items.putBack(start);
  return isArrow(start[0]) ? arrowReader(items, start[0], types) : objectReader(items, types);
}

/** Reads as much as the types need. The stream is closed if that fails. */
export async function openStream(iterable: unknown, types: Types): Promise<ReturnType<typeof streamInput>> {
  // A table is an iterable too, but of rows that are slow to read.
  const items = new Items(isArrow(iterable) ? [iterable] : iterable);
  try {
    const { fields, names, next } = await readerOf(items, types);
    const seen = new Set(names);
    const warnings = fields.flatMap(({ name }) =>
      seen.has(name) || seen.size === 0
        ? []
        : `The types option adds the column ${quote(name)}, which the stream's first rows do not have.`,
    );
    return streamInput({ fields, warnings, next, close: () => items.close() });
  } catch (error) {
    await items.close().catch(() => {});
    throw error;
  }
}
