// Checks JavaScript values against their columns' types, and gathers them into vectors.
import {
  type DataType,
  type Field,
  isFloat,
  isNumeric,
  parseValue,
  quote,
  type Scope,
  typeName,
  type Value,
  vectorOf,
} from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { cellOf, type Declared, isList, isMissing, nameOf, type Path, type Row, sortOf } from "./row-types.ts";

/** About what a value takes on the heap, besides its text. */
export const CELL_BYTES = 32;
const FULL_BYTES = 2 ** 20;
const SHOWN_CHARACTERS = 40;
const STORED_SORTS = ["number", "boolean", "string", "binary", "date", "list", "object"];
const NUMBER_TEXT = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

/** A value that its column cannot hold. Whoever catches it knows the row and the remedy. */
export class Misfit extends Error {
  readonly path: Path;
  readonly cell: unknown;
  /** Whether the column's other values are of another sort. */
  readonly isMixed: boolean;
  /** The name of the type that refused it, if it is of that type's sort. */
  readonly columnType: string | undefined;

  constructor(path: Path, cell: unknown, finding: string, isMixed = false, columnType?: string) {
    super(finding);
    this.path = path;
    this.cell = cell;
    this.isMixed = isMixed;
    this.columnType = columnType;
  }
}

type CellReader = (cell: unknown) => Value;

/** The sort of the values from which this type is inferred. */
function sortFor(type: DataType): string | undefined {
  if (isNumeric(type)) return "number";
  const sorts = { bool: "boolean", timestamp: "date", struct: "object", null: undefined };
  return type.kind in sorts ? sorts[type.kind as keyof typeof sorts] : type.kind;
}

function misfit(type: DataType, path: Path, cell: unknown, isDeclared: boolean): Misfit {
  const [column, sort, earlier] = [`column ${quote(nameOf(path))}`, sortOf(cell), sortFor(type)];
  const found = (finding: string) => new Misfit(path, cell, finding);
  if (!STORED_SORTS.includes(sort)) return found(`${column} has a ${sort}, which cannot be stored`);
  if (!earlier && sort === "object" && Object.keys(cell as Row).length === 0)
    return found(`${column} has only empty objects, which cannot be stored`);
  if (!earlier) return found(`${column} has a value, after rows in which it had none`);
  if (sort !== earlier && !isDeclared)
    return new Misfit(path, cell, `${column} has both ${earlier} and ${sort} values`, true);
  const text = sort === "string" ? quote((cell as string).slice(0, SHOWN_CHARACTERS)) : undefined;
  const shown = text ?? (["number", "boolean", "date"].includes(sort) ? String(cell) : `the ${sort}`);
  return new Misfit(path, cell, `${shown} in ${column} does not fit ${typeName(type)}`, false, typeName(type));
}

/** A type that the user declares also takes other spellings, as database drivers give them. */
function scalarOf(type: DataType, cell: unknown, isDeclared: boolean): Value | undefined {
  if (!isDeclared && sortOf(cell) !== sortFor(type)) return undefined;
  if (type.kind === "string") return ["string", "number", "boolean"].includes(sortOf(cell)) ? String(cell) : undefined;
  if (isFloat(type) && typeof cell === "string") return NUMBER_TEXT.test(cell) ? Number(cell) : undefined;
  if (!isDeclared && isFloat(type) && typeof cell === "bigint" && BigInt(Number(cell)) !== cell) return undefined;
  const value = parseValue(type, cell);
  return value instanceof Uint8Array ? new Uint8Array(value) : value;
}

/** A key that has no field would be dropped unseen. */
function refuseNewKeys(object: Row, names: ReadonlySet<string>, path: Path): void {
  for (const key of Object.keys(object)) {
    if (names.has(key) || isMissing(object[key])) continue;
    const own = [...path, key];
    throw new Misfit(own, object[key], `column ${quote(nameOf(own))} is not in the rows before`);
  }
}

/** Holds copies of rows until there are enough for a batch. */
export class RowBuffer {
  readonly #fields: readonly Field[];
  readonly #declared: Declared;
  readonly #names: ReadonlySet<string>;
  readonly #readers: readonly CellReader[];
  #columns: Value[][];
  #bytes = 0;

  constructor(fields: readonly Field[], declared: Declared = new Map()) {
    this.#fields = fields;
    this.#declared = declared;
    this.#names = new Set(fields.map(({ name }) => name));
    this.#readers = fields.map(({ name, type }) => this.readerOf(type, [name]));
    this.#columns = fields.map(() => []);
  }

  get isFull(): boolean {
    return this.#bytes >= FULL_BYTES;
  }

  /** Throws a `Misfit`, after which the buffer is of no more use. */
  add(row: Row): void {
    refuseNewKeys(row, this.#names, []);
    const [fields, columns] = [this.#fields, this.#columns];
    for (let at = 0; at < fields.length; at++) columns[at].push(this.#readers[at](cellOf(row, fields[at].name)));
    this.#bytes += CELL_BYTES * fields.length;
  }

  /** Empties the buffer, and gives the function that makes its rows into a batch. */
  take(): (scope: Scope) => Batch {
    const [fields, columns] = [this.#fields, this.#columns];
    this.#columns = fields.map(() => []);
    this.#bytes = 0;
    return (scope) => ({
      rows: columns[0].length,
      columns: fields.map(({ type }, at) => vectorOf(scope, type, columns[at])),
    });
  }

  readerOf(type: DataType, path: Path, isDeclared = this.#declared.has(nameOf(path))): CellReader {
    const convert = this.#converterOf(type, path, isDeclared);
    return (cell) => {
      if (isMissing(cell)) return null;
      const value = convert(cell);
      if (value === undefined) throw misfit(type, path, cell, isDeclared);
      return value;
    };
  }

  #converterOf(type: DataType, path: Path, isDeclared: boolean): (cell: unknown) => Value | undefined {
    const general = (cell: unknown) => scalarOf(type, cell, isDeclared);
    switch (type.kind) {
      case "list": {
        const element = this.readerOf(type.element, [...path, ""], isDeclared);
        return (cell) => {
          if (!isList(cell) || cell.length !== (type.size ?? cell.length)) return undefined;
          this.#bytes += CELL_BYTES * cell.length;
          return Array.from(cell, element);
        };
      }
      case "struct": {
        const names = new Set(type.fields.map(({ name }) => name));
        const readers = type.fields.map(({ name, type }) =>
          this.readerOf(type, [...path, name], isDeclared || undefined),
        );
        return (cell) => {
          if (sortOf(cell) !== "object") return undefined;
          refuseNewKeys(cell as Row, names, path);
          this.#bytes += CELL_BYTES * names.size;
          return Object.fromEntries(type.fields.map(({ name }, at) => [name, readers[at](cellOf(cell, name))]));
        };
      }
      case "string":
      case "binary":
        return (cell) => {
          const value = typeof cell === "string" && type.kind === "string" ? cell : general(cell);
          this.#bytes += (value as string | Uint8Array | null | undefined)?.length ?? 0;
          return value;
        };
      case "int64":
        return (cell) => (Number.isSafeInteger(cell) ? (cell as number) : general(cell));
      case "float64":
        return (cell) => (typeof cell === "number" ? cell : general(cell));
      default:
        return general;
    }
  }
}
