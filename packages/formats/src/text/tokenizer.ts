import { type BytesVector, bytesVector, clamp, type DataType, KiB, quote, type Scope } from "@millrace/core";
import { address, kernelsOf } from "@millrace/kernels";
import type { TextFault, TextWindow } from "./text-window.ts";

export interface Dialect {
  readonly delimiter: string;
  /** Empty if quotes are ordinary characters. */
  readonly quote: string;
  /** What protects a quote within quotes, besides another quote. */
  readonly escape?: string;
  /** Whether a row of nothing but delimiters is a row of nulls, and not a blank line. */
  readonly keepsEmptyRows?: boolean;
  /** The cells of the file's header, which no row may repeat. */
  readonly header?: readonly string[];
}

/** The numbers of the `splitRows` kernel. */
export const SPLIT = { done: 0, ragged: 1, unclosedQuote: 2, textAfterQuote: 3 } as const;
const NO_QUOTE = 256;
export const CELLS_AT_ONCE = 250 * KiB;
/** Strings live outside the arena. */
const MOST_CELL_BYTES = 64 * KiB;
const MOST_ROWS = 32_000;

/** The first arguments of the kernels that work on a column's cells. */
export type Cells = [text: number, cells: number, count: number];

/** Splits text into rows of `width` cells. The cells last until the next split, and point into the text. */
export class Tokenizer {
  rows = 0;
  /** The bytes that those rows take. If splitting failed, the faulty row starts there. */
  consumed = 0;
  /** How many cells the last row that was looked at has. */
  lastWidth = 0;
  /** Rows that hold only delimiters, whether kept or skipped. */
  emptyRows = 0;
  readonly width: number;
  readonly #scope: Scope;
  readonly #dialect: Dialect;
  readonly #delimiter: Uint8Array;
  readonly #quote: number;
  readonly #escape: number;
  readonly #capacity: number;
  readonly #cells: Uint32Array;
  readonly #rowStarts: Uint32Array;
  readonly #results: Uint32Array;
  #text: Buffer = Buffer.alloc(0);

  constructor(scope: Scope, dialect: Dialect, width: number, mostRows = MOST_ROWS) {
    this.width = width;
    this.#scope = scope;
    this.#dialect = dialect;
    this.#quote = dialect.quote ? dialect.quote.charCodeAt(0) : NO_QUOTE;
    this.#escape = dialect.escape?.charCodeAt(0) ?? this.#quote;
    this.#delimiter = scope.copy(Uint8Array, new TextEncoder().encode(dialect.delimiter));
    // Odd, so that the columns do not all fall in the same few cache sets.
    this.#capacity = clamp(Math.floor(CELLS_AT_ONCE / width) | 1, 1, mostRows);
    this.#cells = scope.allocate(Uint32Array, 2 * width * this.#capacity);
    this.#rowStarts = scope.allocate(Uint32Array, this.#capacity);
    this.#results = scope.allocate(Uint32Array, 4);
  }

  /** Takes the whole rows that start before `stopAt`, and returns one of `SPLIT`. The text must be in the arena. */
  split(text: Buffer, isFinal: boolean, stopAt = text.length): number {
    this.#text = text;
    const status = kernelsOf(this.#scope).splitRows(
      text.byteOffset,
      text.length,
      Number(isFinal),
      Math.min(stopAt, text.length),
      this.#delimiter.byteOffset,
      this.#delimiter.length,
      this.#quote,
      this.#escape,
      Number(this.#dialect.keepsEmptyRows === true),
      this.width,
      this.#capacity,
      this.#cells.byteOffset,
      this.#rowStarts.byteOffset,
      this.#results.byteOffset,
    );
    [this.rows, this.consumed, this.lastWidth, this.emptyRows] = this.#results;
    return status;
  }

  /** What to tell the user of a split that failed. */
  fault(window: TextWindow, status: number): TextFault {
    const quoting =
      "Double the quotes inside a quoted cell. If the file escapes them, as Spark does, pass --escape '\\'; if it does not quote cells, pass --quote none.";
    const cells = `${this.lastWidth} ${this.lastWidth === 1 ? "cell" : "cells"}`;
    return window.faultAt(
      this.consumed,
      status === SPLIT.ragged
        ? `the row has ${cells}, but the table has ${this.width} when split at ${quote(this.#dialect.delimiter)}. Mend or remove the row, or set --delimiter or --skip-rows.`
        : `${status === SPLIT.unclosedQuote ? "a quote is never closed" : "text follows a closing quote"}. ${quoting}`,
    );
  }

  rowStart(row: number): number {
    return this.#rowStarts[row];
  }

  column(column: number): Cells {
    return [this.#text.byteOffset, this.#cells.byteOffset + 8 * column * this.#capacity, this.rows];
  }

  /** A longer cell is cut short, and ends in an ellipsis: it is neither a name nor a value to spell. `strings` has it whole. */
  cell(column: number, row: number, mostBytes = MOST_CELL_BYTES): string {
    const at = 2 * (column * this.#capacity + row);
    const [start, size] = [this.#cells[at], this.#cells[at + 1]];
    const length = size & 0x7fff_ffff;
    const text =
      this.#text.toString("utf8", start, start + Math.min(length, mostBytes)) + (length > mostBytes ? "…" : "");
    if (size >>> 31 === 0) return text;
    const [mark, protector] = [this.#quote, this.#escape].map((code) => `\\u{${code.toString(16)}}`);
    return text.replace(new RegExp(`${protector}([${mark}${protector}])|${mark}(${mark})`, "gu"), "$1$2");
  }

  /** The first row that repeats the header, as in files joined with `cat`, or -1. Call it before `blank`. */
  repeatedHeader(): number {
    const { header = [] } = this.#dialect;
    // Not the first cell, which may follow a byte order mark.
    const column = header.findLastIndex((cell) => cell !== "");
    if (column < 1) return -1;
    const [name, text, cells] = [Buffer.from(header[column]), this.#text, this.#cells];
    for (let row = 0, at = 2 * column * this.#capacity; row < this.rows; row++, at += 2) {
      if (cells[at + 1] !== name.length) continue;
      let same = 0;
      while (same < name.length && text[cells[at] + same] === name[same]) same++;
      if (same === name.length && header.every((cell, each) => this.cell(each, row).trim() === cell.trim())) return row;
    }
    return -1;
  }

  /** Empties the column's cells that hold one of the markers. */
  blank(scope: Scope, column: number, markers: readonly Uint8Array[]): void {
    for (const marker of markers)
      kernelsOf(scope).blankCells(...this.column(column), address(scope, marker), marker.length);
  }

  /** A column's cells as they are. Empty ones are missing. */
  strings(scope: Scope, column: number, type: DataType): BytesVector {
    const kernels = kernelsOf(scope);
    const [text, cells, rows] = this.column(column);
    const bytes = scope.allocate(Uint8Array, kernels.cellBytes(cells, rows));
    const offsets = scope.allocate(Int32Array, rows + 1);
    const valid = scope.allocate(Uint8Array, rows);
    const empty = kernels.copyCells(
      text,
      cells,
      rows,
      this.#quote,
      this.#escape,
      offsets.byteOffset,
      bytes.byteOffset,
      valid.byteOffset,
    );
    return bytesVector(type, offsets, bytes.subarray(0, offsets[rows]), empty > 0 ? valid : null);
  }
}
