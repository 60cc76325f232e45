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
import { CELL_KIND, countValid, kernelsOf } from "@millrace/kernels";
import { type Reading, type Spelt, spell } from "./spellings.ts";
import type { Tokenizer } from "./tokenizer.ts";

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

/** Parses the plain cells into 8 bytes each, and returns how many are left. */
function parsePlain(scope: Scope, cells: Tokenizer, column: number, reading: Reading, wide: FixedVector): number {
  const { type, notation } = reading;
  const parse = (kind: number, detail: number) =>
    kernelsOf(scope).parseCells(...cells.column(column), kind, detail, wide.values.byteOffset, wide.valid!.byteOffset);
  const point = (notation?.decimalComma ? "," : ".").charCodeAt(0);
  if (isFloat(type)) return parse(CELL_KIND.float, point);
  if (isInteger(type)) return parse(type.kind === "uint64" ? CELL_KIND.unsigned : CELL_KIND.signed, point);
  if (type.kind === "date") return parse(CELL_KIND.time, 0);
  if (type.kind === "timestamp")
    return parse(type.utc ? CELL_KIND.utcTime : CELL_KIND.time, UNITS_PER_SECOND[type.unit]);
  wide.valid!.fill(ODD);
  return cells.rows;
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
  const { rows } = cells;
  const statuses = scope.allocate(Uint8Array, rows);
  const wide = allocateFixed(scope, isFloat(type) ? FLOAT64 : type.kind === "uint64" ? type : INT64, rows, statuses);
  const oddCells = parsePlain(scope, cells, column, reading, wide);
  if (oddCells > 0) {
    const read = spellOnce(reading);
    const store = isFloat(type) ? Number : BigInt;
    for (let row = 0; row < rows; row++) {
      if (statuses[row] === LOOSE && !isGuessed) statuses[row] = PARSED;
      if (statuses[row] < ODD) continue;
      const spelt = read(cells.cell(column, row));
      if (!spelt || (spelt.isLoose && isGuessed))
        return { row, oddCells, plainCells: statuses.filter((status) => status === PARSED).length };
      statuses[row] = Number(spelt.value !== null);
      wide.values[row] = store((spelt.value ?? 0) as number);
    }
  }
  return narrow(scope, countValid(scope, statuses) === rows ? { ...wide, valid: null } : wide, reading);
}
