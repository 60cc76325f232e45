// The types of columns, from the JavaScript values in some rows.
import { type DataType, type Field, quote, usageError } from "@millrace/core";

const MOST_NESTING = 30;
const INT64_END = 2n ** 63n;

export type Row = Readonly<Record<string, unknown>>;
/** The names that lead to a value. A list's elements add an empty one. */
export type Path = readonly string[];
/** Types that the user gave, by `nameOf` their path. */
export type Declared = ReadonlyMap<string, DataType>;

export const isMissing = (value: unknown) => value === null || value === undefined;
export const isList = (value: unknown): value is Iterable<unknown> & ArrayLike<unknown> =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof Uint8Array || value instanceof DataView));
export const cellOf = (row: unknown, name: string) => (row && Object.hasOwn(row, name) ? (row as Row)[name] : null);
export const nameOf = (path: Path): string => path.filter(Boolean).join(".");

/** Values of one sort can share a column. */
export function sortOf(value: unknown): string {
  if (typeof value !== "object") return typeof value === "bigint" ? "number" : typeof value;
  if (value === null) return "null";
  if (value instanceof Date) return "date";
  if (value instanceof Uint8Array) return "binary";
  if (isList(value)) return "list";
  return Object.prototype.toString.call(value) === "[object Object]" ? "object" : value.constructor.name;
}

export function checkNesting(path: Path): void {
  if (path.length > MOST_NESTING)
    throw usageError(`The column ${quote(path[0])} is nested more than ${MOST_NESTING} deep, or contains itself.`);
}

function numberType(values: readonly unknown[]): DataType {
  const isWhole = (value: unknown) => typeof value === "bigint" || Number.isSafeInteger(value);
  if (!values.every(isWhole)) return { kind: "float64" };
  return { kind: values.some((value) => (value as bigint) >= INT64_END) ? "uint64" : "int64" };
}

/** The declared names below a path, without it. */
function declaredBelow(declared: Declared, path: Path): string[] {
  const prefix = path.length > 0 ? `${nameOf(path)}.` : "";
  return [...declared.keys()].flatMap((name) => (name.startsWith(prefix) ? name.slice(prefix.length) : []));
}

/** The keys of all the objects, and then those that are only declared. */
export function inferFields(objects: readonly unknown[], declared: Declared = new Map(), path: Path = []): Field[] {
  const names = new Set<string>();
  for (const object of objects) for (const name of Object.keys(object as Row)) names.add(name);
  const seen = [...names];
  for (const name of declaredBelow(declared, path))
    if (!name.includes(".") || !seen.some((parent) => name.startsWith(`${parent}.`))) names.add(name);
  return [...names].map((name) => {
    const cells = objects.map((object) => cellOf(object, name));
    const own = [...path, name];
    return { name, type: declared.get(nameOf(own)) ?? inferType(cells, declared, own) };
  });
}

/** The first value decides the sort. Those that do not suit the type are refused when their row is read. */
export function inferType(cells: readonly unknown[], declared: Declared = new Map(), path: Path = []): DataType {
  checkNesting(path);
  const first = cells.find((cell) => !isMissing(cell));
  const sort = isMissing(first) ? "object" : sortOf(first);
  const values = cells.filter((cell) => sortOf(cell) === sort);
  switch (sort) {
    case "number":
      return numberType(values);
    case "boolean":
      return { kind: "bool" };
    case "string":
    case "binary":
      return { kind: sort };
    case "date":
      return { kind: "timestamp", unit: "ms", utc: true };
    case "list": {
      const elements = values.flatMap((list) => [...(list as unknown[])]);
      return { kind: "list", element: inferType(elements, declared, [...path, ""]) };
    }
    case "object": {
      const fields = inferFields(values, declared, path);
      return fields.length > 0 ? { kind: "struct", fields } : { kind: "null" };
    }
    default:
      return { kind: "null" };
  }
}
