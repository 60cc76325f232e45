import {
  BOOL,
  type DataType,
  FLOAT64,
  INT64,
  isFloat,
  isInteger,
  isNumeric,
  type Scope,
  STRING,
  valuesOf,
} from "@millrace/core";
import { countValid, KeyTable, kernelsOf } from "@millrace/kernels";
import { DATE_ORDERS } from "./dates.ts";
import { parseColumn } from "./parse-column.ts";
import { isLedgerNegative, isMissing, type Reading, unitOf } from "./spellings.ts";
import type { Tokenizer } from "./tokenizer.ts";

const TIMES: readonly DataType[] = [
  { kind: "date" },
  ...(["us", "ns"] as const).flatMap((unit) => [false, true].map((utc) => ({ kind: "timestamp", unit, utc }) as const)),
];
/** How many of a column's cells are looked at for a currency or unit. */
const UNIT_CELLS = 64;
const MOST_COMMA_CELLS = 4096;
/** An example is kept for each candidate of each column. */
const EXAMPLE_BYTES = 200;
const BOOLEAN: Reading = { type: BOOL };
const DECIMAL_COMMA: Reading = { type: FLOAT64, notation: { decimalComma: true } };
const INTEGER: Reading = { type: INT64 };
const FLOAT: Reading = { type: FLOAT64 };

/** In order of preference. */
const CANDIDATES: readonly Reading[] = [
  INTEGER,
  { type: { kind: "uint64" } },
  FLOAT,
  DECIMAL_COMMA,
  ...[INT64, FLOAT64].flatMap((type): Reading[] => [
    { type, notation: { grouped: true } },
    { type, notation: { grouped: true, decimalComma: true } },
  ]),
  BOOLEAN,
  ...TIMES.map((type) => ({ type })),
  ...DATE_ORDERS.flatMap((dateOrder) => TIMES.map((type) => ({ type, notation: { dateOrder } }))),
];

/** A cell, and where it is. */
export interface Example {
  readonly text: string;
  readonly place: string;
}

/** Whether a candidate's success says that `type` can read the column too. */
function vouchesFor(candidate: DataType, type: DataType): boolean {
  if (isInteger(type)) return candidate.kind === (type.kind === "uint64" ? "uint64" : "int64");
  if (isFloat(type) || type.kind === "decimal") return isFloat(candidate);
  return candidate.kind === type.kind;
}

/** Cells that can be read without grouped digits can be read with them allowed, and need not be parsed again. */
const implies = (narrower: Reading, { type, notation }: Reading): boolean =>
  notation?.grouped === true &&
  narrower.type === type &&
  !narrower.notation?.grouped &&
  (type === INT64 || narrower.notation?.decimalComma === notation.decimalComma);

/** The readings that every sampled cell of a column allows. A guess is checked by the very code that will parse. */
export class ColumnProfile {
  /** Whether any cell has something in it, and whether any holds more than a marker such as "NA". */
  hasText = false;
  hasValues = false;
  /** The one of few cells that keeps a column of numbers or dates from being read as such. */
  spoiler: Example | undefined;
  /** Two cells that a decimal comma would make one number, such as 1,1 and 1,10. */
  twins: (Example & { readonly other: string }) | undefined;
  /** The cells that may have a decimal comma, by their digits less trailing zeros. */
  readonly #commaCells = new Map<string, string>();
  /** For each candidate that cannot be guessed, the first cell that showed it. */
  readonly #doubted = new Map<Reading, Example>();
  readonly #refuted = new Map<Reading, Example>();
  readonly #booleans = new Set<string>();
  #bareExponent: Example | undefined;
  /** Whether a cell has what no hex key has, such as a point or a sign. */
  #isPlainlyNumeric = false;
  #cellsSeenForUnit = 0;
  #amount: { example: Example; unit: string; count: number } | undefined;

  /** A cell such as $7.25, if most of the first cells have its currency or unit. */
  get amount(): (Example & { readonly unit: string }) | undefined {
    const { example, unit, count = 0 } = this.#amount ?? {};
    return example && unit && 2 * count > this.#cellsSeenForUnit ? { ...example, unit } : undefined;
  }

  /** A cell such as (7.25), if that is the first which some reading as floats cannot take. */
  get ledgerNegative(): Example | undefined {
    return [...this.#refuted].find(([{ type }, { text }]) => isFloat(type) && isLedgerNegative(text))?.[1];
  }

  /** A cell such as 12e4, if nothing else suggests that the column holds floats and not hex keys. */
  get hexKey(): Example | undefined {
    return this.#isPlainlyNumeric || this.#doubted.has(FLOAT) ? undefined : this.#bareExponent;
  }

  /** `placeOf` names a row's file and line. */
  add(scope: Scope, cells: Tokenizer, column: number, placeOf: (row: number) => string): void {
    if (kernelsOf(scope).cellBytes(cells.column(column)[1], cells.rows) === 0) return;
    const hadValues = this.hasValues;
    this.hasText = true;
    const passed: Reading[] = [];
    for (const reading of CANDIDATES) {
      if (passed.some((narrower) => implies(narrower, reading))) continue;
      while (!this.#refuted.has(reading)) {
        using trial = scope.fork();
        const isGuessed = !this.#doubted.has(reading);
        const result = parseColumn(trial, cells, column, reading, isGuessed);
        if (!("row" in result)) {
          this.hasValues ||= !result.valid || countValid(trial, result.valid) > 0;
          if (isGuessed) passed.push(reading);
          break;
        }
        this.hasValues = true;
        const example = { text: cells.cell(column, result.row, EXAMPLE_BYTES), place: placeOf(result.row) };
        (isGuessed ? this.#doubted : this.#refuted).set(reading, example);
        const isRare = result.plainCells >= 2 * result.oddCells || (hadValues && result.oddCells < cells.rows / 3);
        if (!isGuessed && isRare && /^(float64|timestamp)$/.test(reading.type.kind)) this.spoiler ??= example;
      }
    }
    if (this.#doubted.has(INTEGER) && !this.#doubted.has(FLOAT)) this.#seekHexKeys(cells, column, placeOf);
    if (this.#doubted.has(FLOAT) && !this.#doubted.has(DECIMAL_COMMA)) this.#seekTwins(cells, column, placeOf);
    if (this.#refuted.has(FLOAT)) this.#seekUnit(cells, column, placeOf);
    if (!this.#doubted.has(BOOLEAN)) this.#noteBooleans(scope, cells, column);
  }

  #noteBooleans(owner: Scope, cells: Tokenizer, column: number): void {
    using scope = owner.fork();
    using words = new KeyTable(scope.arena, "a column's spellings", STRING);
    words.intern(scope, cells.strings(scope, column, STRING));
    for (const word of valuesOf(words.keys())) this.#booleans.add(((word ?? "") as string).trim().toLowerCase());
  }

  #seekTwins(cells: Tokenizer, column: number, placeOf: (row: number) => string): void {
    for (let row = 0; row < cells.rows && !this.twins && this.#commaCells.size < MOST_COMMA_CELLS; row++) {
      const text = cells.cell(column, row).trim();
      const digits = text.includes(",") ? text.replace(/,?0*$/, "") : text;
      const other = this.#commaCells.get(digits) ?? text;
      if (other === text) this.#commaCells.set(digits, text);
      else this.twins = { text, other, place: placeOf(row) };
    }
  }

  #seekUnit(cells: Tokenizer, column: number, placeOf: (row: number) => string): void {
    for (let row = 0; row < cells.rows && this.#cellsSeenForUnit < UNIT_CELLS; row++) {
      const text = cells.cell(column, row).trim();
      if (isMissing(text)) continue;
      this.#cellsSeenForUnit++;
      const unit = unitOf(text);
      if (unit) this.#amount ??= { example: { text, place: placeOf(row) }, unit, count: 0 };
      if (unit && unit === this.#amount?.unit) this.#amount.count++;
    }
  }

  #seekHexKeys(cells: Tokenizer, column: number, placeOf: (row: number) => string): void {
    for (let row = 0; row < cells.rows && !this.#isPlainlyNumeric; row++) {
      const text = cells.cell(column, row).trim();
      if (/^\d+e\d+$/i.test(text)) this.#bareExponent ??= { text, place: placeOf(row) };
      else this.#isPlainlyNumeric = /\D/.test(text) && !isMissing(text);
    }
  }

  /** The readings worth guessing, best first. The last is text, which takes anything. */
  guesses(): Reading[] {
    // Single letters are booleans only in their pairs: a column of "F" may be of sexes, and one of "T" and "N" of bases.
    const words = [...this.#booleans].filter((text) => !isMissing(text)).sort();
    const letters = words.filter((text) => text.length === 1).join("");
    // A lone "NO" may be Norway.
    const isBoolean = ["", "ft", "ny"].includes(letters) && words.join() !== "no";
    const isWorthy = (reading: Reading) =>
      reading === BOOLEAN ? isBoolean : !(this.hexKey && isNumeric(reading.type));
    const fitting = CANDIDATES.filter((reading) => !this.#doubted.has(reading) && isWorthy(reading));
    return [...(this.hasValues ? fitting : []), { type: STRING }];
  }

  /** The ways to read the column as a given type, best first. */
  readingsAs(type: DataType): Reading[] {
    if (type.kind === "string" || type.kind === "binary") return [{ type }];
    return CANDIDATES.filter((reading) => vouchesFor(reading.type, type) && !this.#refuted.has(reading))
      .sort((a, b) => Number(this.#doubted.has(a)) - Number(this.#doubted.has(b)))
      .map((reading) => ({ ...reading, type }));
  }

  /** A cell that is not a plain value of the type. */
  counterexample(type: DataType): Example | undefined {
    const plain = CANDIDATES.find((reading) => vouchesFor(reading.type, type));
    return plain && (this.#refuted.get(plain) ?? this.#doubted.get(plain));
  }
}
