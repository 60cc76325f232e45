import {
  allocateFixed,
  arrayTypeOf,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  INT64,
  integerRange,
  isBigArray,
  isFloat,
  isInteger,
  overflowingRow,
  type Scope,
  UNITS_PER_SECOND,
  type Value,
  vectorOf,
} from "@millrace/core";
import { CELL_KIND, countValid, DATE_STYLE, kernelsOf } from "@millrace/kernels";
import { type Reading, type Spelt, spell } from "./spellings.ts";
import type { Cells, Tokenizer } from "./tokenizer.ts";

/** The statuses that the `parseCells` kernel gives a cell. */
const [PARSED, ODD, LOOSE] = [1, 2, 3];

/** The first cell that a reading cannot take. */
export interface Misfit {
  readonly row: number;
  /** How many cells of the batch are plain values of the type, and how many are not. */
  readonly plainCells: number;
  readonly oddCells: number;
}

/** Most odd cells repeat: "NA", "true", or a day. */
function spellOnce(reading: Reading): (text: string) => Spelt | undefined {
  const known = new Map<string, Spelt | undefined>();
  return (text) => {
    if (!known.has(text)) known.set(text, spell(text, reading));
    return known.get(text);
  };
}

/** What a format makes of the cells that are not plain. */
export interface CellRules {
  /** Whether the kernel's value stands for a loose spelling. Otherwise that is odd too. */
  readonly takesLoose: boolean;
  /** Only `true` and `false` are plain. */
  readonly isJson?: boolean;
  /** Undefined for a misfit. */
  readOdd(row: number): Spelt | undefined;
}

function cellKind({ type, notation }: Reading, { isJson }: CellRules): [kind: number, detail: number] {
  const point = (notation?.decimalComma ? "," : ".").charCodeAt(0);
  if (isFloat(type)) return [CELL_KIND.float, point];
  if (isInteger(type)) return [type.kind === "uint64" ? CELL_KIND.unsigned : CELL_KIND.signed, point];
  if (type.kind === "timestamp") return [type.utc ? CELL_KIND.utcTime : CELL_KIND.time, UNITS_PER_SECOND[type.unit]];
  return type.kind === "date" ? [CELL_KIND.time, 0] : [CELL_KIND.truth, Number(isJson === true)];
}

/** Parses the plain cells into 8 bytes each, and returns how many are left. */
function parsePlain(scope: Scope, cells: Cells, reading: Reading, rules: CellRules, wide: FixedVector): number {
  const [kind, detail] = cellKind(reading, rules);
  if (kind === CELL_KIND.truth && reading.type.kind !== "bool") return wide.valid!.fill(ODD).length;
  const style = DATE_STYLE[reading.notation?.dateOrder ?? "unambiguous"];
  return kernelsOf(scope).parseCells(...cells, kind, detail, style, wide.values.byteOffset, wide.valid!.byteOffset);
}

function narrow(scope: Scope, wide: FixedVector, { type }: Reading): FixedVector | Misfit {
  const { values, valid, length } = wide;
  if (arrayTypeOf(type)!.BYTES_PER_ELEMENT === 8) return { ...wide, type };
  const narrowed = allocateFixed<Int32Array>(scope, type, length, valid);
  if (!isBigArray(values)) {
    const row = overflowingRow(values, valid);
    if (row >= 0) return { row, plainCells: 0, oddCells: 1 };
    narrowed.values.set(values);
    return narrowed;
  }
  const [min, max] = integerRange(isInteger(type) ? type.kind : "int32").map(Number);
  const words = new Int32Array(values.buffer, values.byteOffset, 2 * length);
  for (let row = 0; row < length; row++) {
    const value = words[2 * row + 1] * 2 ** 32 + (words[2 * row] >>> 0);
    if (valid?.[row] !== 0 && (value < min || value > max)) return { row, plainCells: 0, oddCells: 1 };
    narrowed.values[row] = value;
  }
  return narrowed;
}

function parseEach(scope: Scope, cells: Tokenizer, column: number, reading: Reading): FlatVector | Misfit {
  const values: Value[] = [];
  for (let row = 0; row < cells.rows; row++) {
    const spelt = spell(cells.cell(column, row), reading);
    if (!spelt) return { row, plainCells: 0, oddCells: 1 };
    values.push(spelt.value);
  }
  return vectorOf(scope, reading.type, values) as FlatVector;
}

/** Reads a column of the rows last split. For a type that `isGuessed`, a loose spelling is a misfit too. */
export function parseColumn(
  scope: Scope,
  cells: Tokenizer,
  column: number,
  reading: Reading,
  isGuessed: boolean,
): FlatVector | Misfit {
  const { type } = reading;
  if (type.kind === "string" || type.kind === "binary") return cells.strings(scope, column, type);
  if (!arrayTypeOf(type)) return parseEach(scope, cells, column, reading);
  const read = spellOnce(reading);
  function readOdd(row: number): Spelt | undefined {
    const spelt = read(cells.cell(column, row));
    return spelt?.isLoose && isGuessed ? undefined : spelt;
  }
  return parseFixed(scope, cells.column(column), reading, { takesLoose: !isGuessed, readOdd });
}

/** Reads cells as a type of fixed width. */
export function parseFixed(scope: Scope, cells: Cells, reading: Reading, rules: CellRules): FixedVector | Misfit {
  const [{ type }, [, , rows]] = [reading, cells];
  const statuses = scope.allocate(Uint8Array, rows);
  const wide = allocateFixed(scope, isFloat(type) ? FLOAT64 : type.kind === "uint64" ? type : INT64, rows, statuses);
  const oddCells = parsePlain(scope, cells, reading, rules, wide);
  const store = isFloat(type) ? Number : BigInt;
  for (let row = 0; oddCells > 0 && row < rows; row++) {
    if (statuses[row] === LOOSE && rules.takesLoose) statuses[row] = PARSED;
    if (statuses[row] < ODD) continue;
    const spelt = rules.readOdd(row);
    if (!spelt) return { row, oddCells, plainCells: statuses.filter((status) => status === PARSED).length };
    statuses[row] = Number(spelt.value !== null);
    wide.values[row] = store((spelt.value ?? 0) as number);
  }
  return narrow(scope, countValid(scope, statuses) === rows ? { ...wide, valid: null } : wide, reading);
}
