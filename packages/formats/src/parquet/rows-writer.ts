import { type Arena, KiB, type Scope, sumOf, type Vector, vectorBytes } from "@millrace/core";
import { concat } from "@millrace/kernels";
import type { Codec } from "./codecs.ts";
import { ColumnsWriter, MOST_GROUP_ROWS } from "./columns-writer.ts";
import type { ParquetFileWriter } from "./file-writer.ts";

/** With less of a row group's memory for each leaf, their dictionaries would fill it after a few hundred rows. */
const LEAST_LEAF_BYTES = 256 * KiB;
/** The dictionaries of this many leaves, each fed a few rows in turn, push each other out of the processor's cache. */
const MANY_LEAVES = 128;
/** What a copy takes besides its values, most of it on the heap. */
const PIECE_BYTES = 512;

type OpenColumns = (columns: readonly number[], mostRows?: number) => ColumnsWriter;

type OpenGroup = Pick<ColumnsWriter, "rows" | "heldBytes" | "append" | "finish"> & Disposable;

/** A row group of many columns. Its rows are held as they came, and then encoded one column after another. */
class WideGroup implements OpenGroup {
  rows = 0;
  heldBytes = 0;
  readonly #scope: Scope;
  readonly #open: OpenColumns;
  readonly #mostBytes: number;
  readonly #pieces: Vector[][] = [];

  constructor(arena: Arena, open: OpenColumns, mostBytes: number) {
    this.#scope = arena.open("the Parquet writer");
    this.#open = open;
    this.#mostBytes = mostBytes;
  }

  /** `RowsWriter` then finishes it at once, so the rows that filled it need no copy. */
  get #isFull(): boolean {
    return this.heldBytes >= this.#mostBytes;
  }

  async append(vectors: readonly Vector[]): Promise<void> {
    this.rows += vectors[0].length;
    this.heldBytes += sumOf(vectors, (vector) => vectorBytes(vector) + PIECE_BYTES);
    for (const [at, vector] of vectors.entries()) {
      this.#pieces[at] ??= [];
      this.#pieces[at].push(this.#isFull ? vector : concat(this.#scope, [vector]));
    }
  }

  async finish(): Promise<void> {
    for (const [column, pieces] of this.#pieces.entries()) {
      using scope = this.#scope.fork();
      using writer = this.#open([column], this.rows);
      // Joining saves the cost of each piece, which a large one hardly has.
      const isLarge = sumOf(pieces, vectorBytes) > LEAST_LEAF_BYTES * pieces.length;
      for (const piece of isLarge ? pieces : [concat(scope, pieces)]) await writer.append([piece]);
      await writer.finish();
    }
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}

/** Writes batches of whole rows, ending a row group whenever it has enough rows or holds too much memory. */
export class RowsWriter implements Disposable {
  readonly #arena: Arena;
  readonly #open: OpenColumns;
  readonly #file: ParquetFileWriter;
  readonly #leaves: number;
  readonly #groupBytes: number;
  #group: OpenGroup | undefined;
  /** What the open group may hold. */
  #mostBytes = 0;

  constructor(arena: Arena, file: ParquetFileWriter, codec: Codec, groupBytes: number) {
    // Where groups end must follow from `groupBytes` alone, and not from the arena: a table's name is its checksum.
    this.#open = (columns, mostRows) => new ColumnsWriter(arena, file, columns, codec, groupBytes / 4, mostRows);
    this.#arena = arena;
    this.#leaves = sumOf(file.layout, ({ leaves }) => leaves.length);
    this.#file = file;
    this.#groupBytes = groupBytes;
  }

  /** `mostRows` is a hint from a caller that knows when it will end the row group. */
  async append(vectors: readonly Vector[], mostRows?: number): Promise<void> {
    if (vectors[0].length === 0) return;
    this.#group ??= this.#start(vectors, mostRows);
    await this.#group.append(vectors);
    if (this.#group.rows >= MOST_GROUP_ROWS || this.#group.heldBytes >= this.#mostBytes) await this.endGroup();
  }

  /** Call it after the last batch too. */
  async endGroup(): Promise<void> {
    using group = this.#group;
    this.#group = undefined;
    if (!group) return;
    await group.finish();
    this.#file.endGroup(group.rows);
  }

  [Symbol.dispose](): void {
    this.#group?.[Symbol.dispose]();
  }

  /** Rows that come with dictionaries are encoded as they come if they can be, since most then need no hashing. */
  #start(vectors: readonly Vector[], mostRows: number | undefined): OpenGroup {
    const wantedBytes = LEAST_LEAF_BYTES * this.#leaves;
    const isPlain = vectors.every(({ layout }) => layout !== "dictionary");
    const isWide = this.#groupBytes < wantedBytes || (isPlain && this.#leaves >= MANY_LEAVES);
    this.#mostBytes = isWide ? Math.min(this.#groupBytes, 2 * wantedBytes) : this.#groupBytes;
    return isWide
      ? new WideGroup(this.#arena, this.#open, this.#mostBytes)
      : this.#open([...this.#file.fields.keys()], mostRows);
  }
}
