import { MiB } from "@millrace/core";
import type { ParquetFileWriter } from "@millrace/formats";
import { type ObjectInfo, streamRange } from "@millrace/storage";
import type { TaskContext } from "../context.ts";

/** A file of a few of an output file's columns, with the same row groups. */
export interface Piece {
  readonly ref: ObjectInfo;
  /** Positions among the output file's fields. */
  readonly columns: readonly number[];
}

/** Copies one row group's column chunks from pieces into a file, in schema order and without decoding them. */
export class PieceCopier {
  readonly #context: TaskContext;
  readonly #file: ParquetFileWriter;
  readonly #pieceOf: ReadonlyMap<number, ObjectInfo>;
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

  async #copy(piece: ObjectInfo, column: number): Promise<void> {
    const file = this.#file;
    using scope = this.#context.arena.open("joining columns");
    const buffer = scope.allocate(Uint8Array, MiB / 2);
    const { reader, footer } = await this.#context.scanner.open(piece);
    for (const [at, leaf] of footer.field(file.fields[column].name)!.leaves.entries()) {
      const chunk = footer.chunk(file.groupRows.length, leaf.index);
      reader.expect?.([{ offset: chunk.offset, length: chunk.size }]);
      await streamRange(reader, chunk.offset, chunk.size, buffer, (bytes) => file.write([bytes]));
      file.endChunk(file.layout[column].leaves[at], chunk);
    }
  }
}
