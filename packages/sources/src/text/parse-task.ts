import { clamp, KiB, MiB, vectorBytes } from "@millrace/core";
import { batchSizes, type StoredFile, type TaskCode, type TaskContext } from "@millrace/engine";
import {
  delimitedParser,
  eachBlock,
  guessRowStart,
  jsonLinesParser,
  LongRowFault,
  type TextColumn,
  TextFault,
} from "@millrace/formats";
import { writeStaged } from "../common/staging.ts";
import type { TextFile } from "./sample.ts";
import { readText } from "./wrapped-file.ts";

/** The rows of a file that start from `start` on and, if it is given, before `end`. */
export interface Piece {
  readonly file: TextFile;
  readonly start: number;
  readonly end?: number;
  /** Whether a row is known to start at `start`. */
  readonly isAligned: boolean;
  /** Parsing may stop once it has this many rows. */
  readonly wantedRows?: number;
}

export interface ParsedPiece {
  /** Where its first row was taken to start, and where the row after its last does. */
  first: number;
  next: number;
  lines: number;
  emptyRows: number;
  staged?: StoredFile;
  /** Not thrown, since it means nothing if `first` was guessed wrongly. */
  fault?: { readonly linesBefore: number; readonly message: string };
}

export interface ParseOutput {
  readonly pieces: readonly ParsedPiece[];
  /** For each column, the bytes of its values. */
  readonly columnBytes: readonly number[];
}

async function parsePiece(context: TaskContext, piece: Piece, all: readonly TextColumn[], columnBytes: number[]) {
  const { file, start, end = Number.POSITIVE_INFINITY, isAligned } = piece;
  let { wantedRows = Number.POSITIVE_INFINITY } = piece;
  const { store, arena } = context;
  const positionOf = new Map(all.map(({ name }, at) => [name, at]));
  const positions = file.table?.names.map((name) => positionOf.get(name)!) ?? [...all.keys()];
  const columns = positions.map((at) => all[at]);
  using scope = arena.open("the text parser");
  using batch = scope.fork();
  const parser = file.table ? delimitedParser(scope, file.table.dialect, columns) : jsonLinesParser(scope, columns);
  const parsed: ParsedPiece = { first: -1, next: -1, lines: 0, emptyRows: 0 };
  let read = 0;
  const position = {
    offset: isAligned ? start : start - 1,
    windowBytes: clamp(end - start, 4 * KiB, MiB),
    // A wrong guess may start inside a quoted cell, and must not refuse the job for a row that is not there.
    mostWindowBytes: isAligned ? undefined : batchSizes(arena.capacity).readerBytes,
    onRead(bytes: number) {
      context.advance(Math.min(bytes, Math.max(0, end - start - read)));
      read += bytes;
    },
  };
  await readText(store, arena, file, position, async (window) => {
    try {
      if (!isAligned) await guessRowStart(window, parser);
      parsed.first = window.offset;
      parsed.staged = await writeStaged(context, columns, (writer) =>
        eachBlock(window, end, async (stopAt) => {
          batch.reset();
          const rows = parser.parse(batch, window, stopAt);
          if (rows.rows === 0) return rows.consumed;
          for (const [at, vector] of rows.columns.entries()) columnBytes[positions[at]] += vectorBytes(vector);
          await writer.append(rows.columns);
          wantedRows -= rows.rows;
          return wantedRows > 0 ? rows.consumed : undefined;
        }),
      );
      Object.assign(parsed, {
        next: window.isDone ? Number.MAX_SAFE_INTEGER : window.offset,
        lines: window.lines,
        emptyRows: parser.emptyRows,
      });
    } catch (error) {
      if (!(error instanceof TextFault)) throw error;
      // With no first row, the piece is parsed again once its start is known.
      if (error instanceof LongRowFault) parsed.first = -1;
      parsed.fault = { linesBefore: error.linesBefore, message: error.message };
    }
  });
  return parsed;
}

/** Parses pieces of text files, each into a Parquet file in scratch. */
export const parsePieces: TaskCode<
  { readonly pieces: readonly Piece[]; readonly columns: readonly TextColumn[] },
  ParseOutput
> = async (input, context) => {
  const columnBytes = input.columns.map(() => 0);
  const pieces: ParsedPiece[] = [];
  for (const piece of input.pieces) pieces.push(await parsePiece(context, piece, input.columns, columnBytes));
  return { pieces, columnBytes };
};
