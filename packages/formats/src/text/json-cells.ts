// Reads JSON Lines with kernels, a column at a time. At anything unusual it gives up, and leaves the lines to the parser
// in json-lines.ts, which is the one that says what they mean.
import {
  bytesVector,
  type DataType,
  isInteger,
  listVector,
  type Scope,
  type StructVector,
  structVector,
  sumOf,
  type Vector,
} from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import { parseJson } from "./json.ts";
import { type Rules, toValue } from "./json-values.ts";
import { parseFixed } from "./parse-column.ts";
import type { TextColumn } from "./records.ts";
import { spell } from "./spellings.ts";
import { CELLS_AT_ONCE, type Cells } from "./tokenizer.ts";

/** Some lines, and how many more cells their objects may be split into. */
interface Lines {
  readonly scope: Scope;
  readonly text: Buffer;
  cellsLeft: number;
}

/** `cells` has a start and a length for each row. Undefined means that it gave up. */
type CellReader<Result = Vector> = (lines: Lines, cells: Uint32Array) => Result | undefined;

type Member = Pick<TextColumn, "name" | "type" | "aliases"> & Rules;

const GAVE_UP = -1;

const cellsOf = ({ text }: Lines, cells: Uint32Array): Cells => [text.byteOffset, cells.byteOffset, cells.length / 2];

const textOf = ({ text }: Lines, cells: Uint32Array, row: number): string =>
  text.toString("utf8", cells[2 * row], cells[2 * row] + cells[2 * row + 1]);

const bytesIn = ({ scope }: Lines, cells: Uint32Array): number =>
  kernelsOf(scope).cellBytes(cells.byteOffset, cells.length / 2);

/** As it is, and as Python escapes it. */
function spellingsOf(key: string): Set<string> {
  const plain = JSON.stringify(key);
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return new Set([plain, plain.replace(/[^ -~]/g, escaped)]);
}

/** In the form that `splitObjects` takes. */
function keyTable(owner: Scope, members: readonly Member[]): Uint32Array {
  const keys = members.flatMap(({ name, aliases = [] }, field) =>
    [name, ...aliases].flatMap((key) => [...spellingsOf(key)].map((spelt) => ({ field, bytes: Buffer.from(spelt) }))),
  );
  const table = owner.zeros(Uint32Array, 4 * (1 + keys.length));
  let next = owner.copy(Uint8Array, Buffer.concat(keys.map(({ bytes }) => bytes))).byteOffset;
  for (const [at, { field, bytes }] of keys.entries()) {
    table.set([next, bytes.length, field], 4 * (1 + at));
    next += bytes.length;
  }
  return table;
}

function objectReader(owner: Scope, type: DataType, members: readonly Member[]): CellReader<StructVector> | undefined {
  const readers = members.flatMap((member) => readerOf(owner, member.type, member) ?? []);
  if (readers.length < members.length) return undefined;
  const keys = keyTable(owner, members);
  return (lines, cells) => {
    const { scope } = lines;
    const rows = cells.length / 2;
    lines.cellsLeft -= rows * members.length;
    if (lines.cellsLeft < 0) return undefined;
    using temporary = scope.fork();
    const [split, valid] = [
      temporary.zeros(Uint32Array, cells.length * members.length),
      scope.allocate(Uint8Array, rows),
    ];
    const table = [keys.byteOffset, keys.length / 4 - 1] as const;
    const missing = kernelsOf(scope).splitObjects(
      ...cellsOf(lines, cells),
      ...table,
      split.byteOffset,
      valid.byteOffset,
    );
    if (missing === GAVE_UP) return undefined;
    const fields: Vector[] = [];
    for (const [at, read] of readers.entries()) {
      const field = read(lines, split.subarray(at * cells.length, (at + 1) * cells.length));
      if (!field) return undefined;
      fields.push(field);
    }
    return structVector(type, rows, fields, missing > 0 ? valid : null);
  };
}

/** Runs a kernel that fills `items`, and writes each row's offset and validity. */
function ranges(lines: Lines, cells: Uint32Array, kernel: "splitLists" | "copyJsonStrings", items: ArrayBufferView) {
  const { scope } = lines;
  const [offsets, valid] = [
    scope.allocate(Int32Array, cells.length / 2 + 1),
    scope.allocate(Uint8Array, cells.length / 2),
  ];
  const results = [items.byteOffset, offsets.byteOffset, valid.byteOffset] as const;
  const missing = kernelsOf(scope)[kernel](...cellsOf(lines, cells), ...results);
  return missing === GAVE_UP ? undefined : { offsets, valid: missing > 0 ? valid : null, total: offsets.at(-1)! };
}

function listReader(type: DataType & { kind: "list" }, readElements: CellReader): CellReader {
  return (lines, cells) => {
    using temporary = lines.scope.fork();
    const items = temporary.allocate(Uint32Array, bytesIn(lines, cells) + 2);
    const lists = ranges(lines, cells, "splitLists", items);
    if (!lists) return undefined;
    const { offsets, valid, total } = lists;
    for (let row = 0; type.size !== undefined && row < offsets.length - 1; row++)
      if (valid?.[row] !== 0 && offsets[row + 1] - offsets[row] !== type.size) return undefined;
    const elements = readElements(lines, items.subarray(0, 2 * total));
    return elements && listVector(type, offsets, elements, valid);
  };
}

const stringReader =
  (type: DataType): CellReader =>
  (lines, cells) => {
    const bytes = lines.scope.allocate(Uint8Array, bytesIn(lines, cells));
    const strings = ranges(lines, cells, "copyJsonStrings", bytes);
    return strings && bytesVector(type, strings.offsets, bytes.subarray(0, strings.total), strings.valid);
  };

function oddValue(token: string, type: DataType, rules: Rules) {
  try {
    const value = toValue(parseJson(token, false), type, rules);
    return value === undefined ? undefined : { value };
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

const scalarReader =
  (type: DataType, rules: Rules): CellReader =>
  (lines, cells) => {
    const readOdd = (row: number) => oddValue(textOf(lines, cells, row), type, rules);
    const parsed = parseFixed(
      lines.scope,
      cellsOf(lines, cells),
      { type },
      { takesLoose: false, isJson: true, readOdd },
    );
    return "row" in parsed ? undefined : parsed;
  };

const timeReader =
  (type: DataType): CellReader =>
  (lines, cells) => {
    if (!kernelsOf(lines.scope).unquoteCells(...cellsOf(lines, cells))) return undefined;
    const readOdd = (row: number) => spell(textOf(lines, cells, row), { type });
    const parsed = parseFixed(lines.scope, cellsOf(lines, cells), { type }, { takesLoose: true, readOdd });
    return "row" in parsed ? undefined : parsed;
  };

function readerOf(owner: Scope, type: DataType, rules: Rules): CellReader | undefined {
  const { notation, isGuessed, isKey } = rules;
  if (notation) return undefined;
  if (type.kind === "string") return stringReader(type);
  if (type.kind === "struct")
    return objectReader(
      owner,
      type,
      type.fields.map((field) => ({ ...field, isGuessed, isKey })),
    );
  if (type.kind === "list") {
    const readElements = readerOf(owner, type.element, rules);
    return readElements && listReader(type, readElements);
  }
  if (type.kind === "date" || type.kind === "timestamp") return isGuessed ? undefined : timeReader(type);
  return isInteger(type) || ["bool", "float32", "float64"].includes(type.kind) ? scalarReader(type, rules) : undefined;
}

const cellsPerRow = (type: DataType): number =>
  1 + (type.kind === "struct" ? sumOf(type.fields, (field) => cellsPerRow(field.type)) : 0);

export interface QuickLines {
  readonly rows: number;
  readonly consumed: number;
  /** Unset if it gave up. */
  readonly columns: readonly Vector[] | undefined;
}

/** Undefined if some column has no kernel. The reader takes whole lines of less than `lineBytes` that start before `stopAt`. */
export function quickLineReader(owner: Scope, columns: readonly TextColumn[], lineBytes: number) {
  const type: DataType = { kind: "struct", fields: columns };
  const read = objectReader(owner, type, columns);
  if (!read) return undefined;
  const mostRows = Math.ceil(CELLS_AT_ONCE / cellsPerRow(type));
  return (scope: Scope, text: Buffer, isFinal: boolean, stopAt: number): QuickLines => {
    using temporary = scope.fork();
    // No object has fewer than three bytes with its line's end.
    const room = Math.min(mostRows, Math.ceil(stopAt / 3));
    const [cells, consumed] = [temporary.allocate(Uint32Array, 2 * room), temporary.allocate(Uint32Array, 1)];
    const limits = [Number(isFinal), stopAt, lineBytes, room] as const;
    const rows = kernelsOf(scope).splitLines(
      text.byteOffset,
      text.length,
      ...limits,
      cells.byteOffset,
      consumed.byteOffset,
    );
    const record = read({ scope, text, cellsLeft: 2 * CELLS_AT_ONCE }, cells.subarray(0, 2 * rows));
    return { rows, consumed: consumed[0], columns: record?.fields };
  };
}
