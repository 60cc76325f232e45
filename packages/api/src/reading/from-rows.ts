import {
  type DataType,
  type Field,
  isNested,
  parseValue,
  quote,
  type Scope,
  typeName,
  usageError,
  type Value,
  vectorOf,
} from "@millrace/core";
import type { TableSource } from "@millrace/engine";
import { memoryInput } from "@millrace/sources";

const STEP_ROWS = 4096;
const MOST_NESTING = 30;
const INT64_END = 2n ** 63n;

type Row = Readonly<Record<string, unknown>>;

const isMissing = (value: unknown) => value === null || value === undefined;
const isList = (value: unknown): value is Iterable<unknown> =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof Uint8Array || value instanceof DataView));
const cellOf = (row: unknown, name: string) => (row && Object.hasOwn(row, name) ? (row as Row)[name] : null);

function sortOf(value: unknown): string {
  if (typeof value !== "object") return typeof value === "bigint" ? "number" : typeof value;
  if (value instanceof Date) return "date";
  if (value instanceof Uint8Array) return "binary";
  if (isList(value)) return "list";
  return Object.prototype.toString.call(value) === "[object Object]" ? "object" : value!.constructor.name;
}

function numberType(values: readonly unknown[]): DataType {
  const isWhole = (value: unknown) => typeof value === "bigint" || Number.isSafeInteger(value);
  if (!values.every(isWhole)) return { kind: "float64" };
  return { kind: values.some((value) => (value as bigint) >= INT64_END) ? "uint64" : "int64" };
}

function fieldsOf(objects: readonly unknown[], path: readonly string[]): Field[] {
  const names = new Set<string>();
  for (const object of objects) for (const name of Object.keys(object as Row)) names.add(name);
  return [...names].map((name) => ({
    name,
    type: typeOf(
      objects.map((object) => cellOf(object, name)),
      [...path, name],
    ),
  }));
}

function typeOf(cells: readonly unknown[], path: readonly string[]): DataType {
  const values = cells.filter((cell) => !isMissing(cell));
  const [sort, other] = new Set(values.map(sortOf));
  const refusal = (finding: string) =>
    usageError(`Dataset.fromRows: column ${quote(path.filter(Boolean).join("."))} ${finding}.`);
  if (other) throw refusal(`has both ${sort} and ${other} values. Give it one type, with null where it is missing`);
  if (path.length > MOST_NESTING) throw refusal(`is nested more than ${MOST_NESTING} deep, or contains itself`);
  switch (sort) {
    case undefined:
      return { kind: "null" };
    case "number":
      return numberType(values);
    case "boolean":
      return { kind: "bool" };
    case "string":
    case "binary":
      return { kind: sort };
    case "date":
      return { kind: "timestamp", unit: "ms", utc: true };
    case "list":
      return {
        kind: "list",
        element: typeOf(
          values.flatMap((list) => [...(list as unknown[])]),
          [...path, ""],
        ),
      };
    case "object": {
      const fields = fieldsOf(values, path);
      if (fields.length > 0) return { kind: "struct", fields };
      throw refusal("has only empty objects, which cannot be stored");
    }
    default:
      throw refusal(`has a ${sort}, which cannot be stored`);
  }
}

function toValue(type: DataType, cell: unknown, column: string): Value {
  if (isMissing(cell)) return null;
  if (type.kind === "list") return Array.from(cell as unknown[], (item) => toValue(type.element, item, column));
  if (type.kind === "struct")
    return Object.fromEntries(type.fields.map(({ name, type }) => [name, toValue(type, cellOf(cell, name), column)]));
  if (typeof cell === "number" && type.kind === "float64") return cell;
  const losesDigits = typeof cell === "bigint" && type.kind === "float64" && BigInt(Number(cell)) !== cell;
  const value = losesDigits ? undefined : parseValue(type, cell);
  if (value === undefined)
    throw usageError(`Dataset.fromRows: ${cell} in column ${quote(column)} does not fit ${typeName(type)}.`);
  return value instanceof Uint8Array ? new Uint8Array(value) : value;
}

/** The rows are copied, so later changes to them have no effect. */
export function rowsInput(rows: readonly object[]): TableSource {
  if (
    !Array.isArray(rows) ||
    rows.length === 0 ||
    rows.findIndex((row) => isMissing(row) || sortOf(row) !== "object") >= 0
  )
    throw usageError("Dataset.fromRows needs an array of one or more objects, such as [{ user: 1, item: 'a' }].");
  const fields = fieldsOf(rows, []);
  const columns = fields.map(({ name, type }) => rows.map((row) => toValue(type, cellOf(row, name), name)));
  const { length } = rows;
  const step = Math.max(1, Math.floor(STEP_ROWS / (fields.some(({ type }) => isNested(type)) ? 256 : 1)));
  return memoryInput(fields, function* (scope: Scope) {
    for (let start = 0; start < length; start += step) {
      const vectors = fields.map(({ type }, at) => vectorOf(scope, type, columns[at].slice(start, start + step)));
      yield { rows: vectors[0].length, columns: vectors };
      scope.reset();
    }
  });
}
