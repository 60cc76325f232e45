import { type Arena, isNested, KiB, MiB, type Scope, sumOf, type Vector, vectorBytes } from "@millrace/core";
import { slice } from "@millrace/kernels";
import { ChunkWriter, DICTIONARY_BYTES, type StoredPages } from "./chunk-writer.ts";
import type { Codec } from "./codecs.ts";
import type { ParquetFileWriter } from "./file-writer.ts";
import { shred } from "./shredder.ts";
import type { LeafVector } from "./value-decoders.ts";

export const MOST_GROUP_ROWS = MiB;
const STEP_ROWS = 512 * KiB;

/**
 * The steps in which to encode some rows. A page ends only after a step, and a dictionary that one step of strings could
 * fill is given up.
 */
function stepsFor(vector: Vector): number {
  if (vector.layout === "list") return stepsFor(vector.elements);
  if (vector.layout === "struct") return vector.fields.reduce((most, field) => Math.max(most, stepsFor(field)), 1);
  const bytes = vector.layout === "bytes" ? vectorBytes(vector) : 0;
  return Math.ceil(Math.max(1, vector.length / STEP_ROWS, bytes / (1.5 * DICTIONARY_BYTES)));
}

/** Where pages wait once there are too many to hold. */
export interface PageOverflow {
  readonly mostBytes: number;
  store(chunks: readonly (readonly Uint8Array[])[]): Promise<StoredPages[]>;
}

/** Encodes some of a file's columns for one row group. A lone leaf is written as it goes; several are held. */
export class ColumnsWriter implements Disposable {
  rows = 0;
  readonly #file: ParquetFileWriter;
  readonly #columns: readonly number[];
  readonly #chunks: readonly (readonly ChunkWriter[])[];
  readonly #scope: Scope;

  /** `columns` are positions among the file's fields. It may use `spareBytes` to go faster, and gets up to `mostRows`. */
  constructor(
    arena: Arena,
    file: ParquetFileWriter,
    columns: readonly number[],
    codec: Codec,
    spareBytes: number,
    mostRows = MOST_GROUP_ROWS,
  ) {
    const leafBytes = spareBytes / sumOf(columns, (column) => file.layout[column].leaves.length);
    this.#file = file;
    this.#columns = columns;
    this.#chunks = columns.map((column) =>
      file.layout[column].leaves.map((leaf) => new ChunkWriter(arena, leaf, codec, leafBytes, mostRows)),
    );
    this.#scope = arena.open("the Parquet writer");
  }

  get heldBytes(): number {
    return sumOf(this.#chunks.flat(), (chunk) => chunk.heldBytes);
  }

  /** A row group that cannot end early needs an `overflow`, since the size of its rows depends on the data. */
  async append(vectors: readonly Vector[], overflow?: PageOverflow): Promise<void> {
    const { length } = vectors[0];
    const [first] = this.#chunks;
    for (let start = 0; start < length; start += STEP_ROWS) {
      for (let at = 0; at < vectors.length; at++)
        this.#encodeInSteps(at, slice(this.#scope, vectors[at], start, Math.min(length, start + STEP_ROWS)));
      if (vectors.length === 1 && first.length === 1) await first[0].drain((pages) => this.#file.write(pages));
    }
    this.rows += length;
    if (overflow) await this.#relieve(overflow);
  }

  /** Writes what is left. Some rows must have been appended. `before` may write the columns that lie between its own. */
  async finish(before?: (column: number) => Promise<void>): Promise<void> {
    for (const [at, column] of this.#columns.entries()) {
      await before?.(column);
      for (const [index, leaf] of this.#file.layout[column].leaves.entries()) {
        using chunk = this.#chunks[at][index];
        const summary = chunk.finish();
        await chunk.drain((pages) => this.#file.write(pages));
        this.#file.endChunk(leaf, summary);
      }
    }
  }

  [Symbol.dispose](): void {
    for (const held of [...this.#chunks.flat(), this.#scope]) held[Symbol.dispose]();
  }

  async #relieve(overflow: PageOverflow): Promise<void> {
    const chunks = this.#chunks.flat();
    if (sumOf(chunks, (chunk) => chunk.waitingBytes) <= overflow.mostBytes) return;
    const stored = await overflow.store(chunks.map((chunk) => chunk.waitingPages));
    for (const [at, chunk] of chunks.entries()) chunk.replaceWaiting(stored[at]);
  }

  #encodeInSteps(at: number, vector: Vector): void {
    const { length } = vector;
    const step = Math.ceil(length / stepsFor(vector));
    using scope = this.#scope.fork();
    for (let start = 0; start < length; start += step) {
      this.#encode(scope, at, slice(scope, vector, start, Math.min(length, start + step)));
      scope.reset();
    }
    this.#scope.reset();
  }

  #encode(scope: Scope, at: number, vector: Vector): void {
    const { type } = this.#file.fields[this.#columns[at]];
    const chunks = this.#chunks[at];
    if (!isNested(type)) chunks[0].append(scope, vector as LeafVector);
    else
      for (const [leaf, { values, levels }] of shred(scope, type, vector).entries())
        chunks[leaf].append(scope, values, levels);
  }
}
