import { copyChunk, type ParquetFileWriter } from "@millrace/formats";
import type { FileRef } from "../../table/stored-table.ts";
import type { TaskContext } from "../context.ts";

/** A file of a few of an output file's columns, with the same row groups. */
export interface Piece {
  readonly ref: FileRef;
  /** Positions among the output file's fields. */
  readonly columns: readonly number[];
}

/** Copies one row group's column chunks from pieces into a file, in schema order and without decoding them. */
export class PieceCopier {
  readonly #context: TaskContext;
  readonly #file: ParquetFileWriter;
  readonly #pieceOf: ReadonlyMap<number, FileRef>;
  #next = 0;

  constructor(context: TaskContext, pieces: readonly Piece[], file: ParquetFileWriter) {
    this.#context = context;
    this.#file = file;
    this.#pieceOf = new Map(pieces.flatMap(({ ref, columns }) => columns.map((column) => [column, ref] as const)));
  }

  /** Copies the columns before `end` that are still to be copied. */
  async copyUpTo(end: number): Promise<void> {
    for (; this.#next < end; this.#next++) {
      const piece = this.#pieceOf.get(this.#next);
      if (piece) await this.#copy(piece, this.#next);
    }
  }

  async #copy(piece: FileRef, column: number): Promise<void> {
    const file = this.#file;
    using scope = this.#context.arena.open("joining columns");
    const { reader, footer } = await this.#context.scanner.open(piece);
    for (const [at, leaf] of footer.field(file.fields[column].name)!.leaves.entries()) {
      const chunk = footer.chunk(file.groupRows.length, leaf.index);
      reader.expect?.([{ offset: chunk.offset, length: chunk.size }]);
      await copyChunk(scope, { reader, footer }, chunk, (parts) => file.write(parts));
      file.endChunk(file.layout[column].leaves[at], chunk);
    }
  }
}
