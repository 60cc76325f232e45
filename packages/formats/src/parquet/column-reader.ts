import {
  type Arena,
  DamagedScratchError,
  isNested,
  KiB,
  locate,
  type Polled,
  PullStream,
  quote,
  type Scope,
  type Vector,
} from "@millrace/core";
import { repeat, slice } from "@millrace/kernels";
import type { ObjectReader } from "@millrace/storage";
import { type VectorStream, zipStreams } from "../batches.ts";
import { asScratchDamage, damaged } from "./damage.ts";
import { type ChunkSource, type DataPage, DataPages, decodersOf } from "./data-pages.ts";
import type { Chunk, Footer } from "./footer.ts";
import { mergeLeaves, nestedLeafStream } from "./nested-reader.ts";
import { PageBatcher } from "./page-batcher.ts";
import { PageReader } from "./page-reader.ts";
import type { Leaf, ParquetField } from "./schema.ts";
import { isEmbedded } from "./seal.ts";

export interface ParquetFile {
  readonly reader: ObjectReader;
  readonly footer: Footer;
}

/** Consecutive rows of one row group. */
export interface GroupRows {
  readonly group: number;
  readonly start: number;
  readonly rows: number;
}

const COPY_WINDOW_BYTES = 512 * KiB;

function failureIn({ reader: { info }, footer }: ParquetFile, error: unknown, place = ""): unknown {
  const cause = isEmbedded(footer.seal) ? asScratchDamage(error, info.uri) : error;
  return cause instanceof DamagedScratchError ? cause : locate(cause, info.uri + place);
}

/** The rows of a page of any kind that lie from `start` to `end`. */
function* pageRows(source: ChunkSource, page: DataPage, start: number, end: number): Generator<Vector> {
  using scope = source.scope.fork();
  const { step, definitions, values } = decodersOf(source, page);
  const last = Math.min(page.start + page.header.count, end);
  for (let row = page.start, count = 0; row < last; row += count) {
    scope.reset();
    count = Math.min(step, (row < start ? start : last) - row);
    const [valid, present] = definitions?.readValidity(scope, count) ?? [null, count];
    const vector = values(scope, present, valid);
    // Some writers store a column of the null type as required, with values that mean nothing.
    if (row >= start) yield vector.type.kind === "null" ? repeat(scope, vector.type, null, count) : vector;
  }
}

/** One column's rows in one row group. */
interface ColumnRows extends GroupRows {
  readonly file: ParquetFile;
  readonly field: ParquetField;
  readonly batchBytes: number;
}

const openScope = (arena: Arena, { field }: ColumnRows): Scope => arena.open(`the reader of ${quote(field.name)}`);

function chunkSource(scope: Scope, { file, field, group, batchBytes }: ColumnRows, leaf: Leaf): ChunkSource {
  const chunk = file.footer.chunk(group, leaf.index);
  return { scope, reader: file.reader, leaf, chunk, batchBytes: batchBytes / field.leaves.length };
}

const failureOf = ({ file, field, group }: ColumnRows, error: unknown): unknown =>
  failureIn(file, error, `, column ${quote(field.name)}, row group ${group}`);

class FlatStream extends PullStream<Vector> {
  readonly #arena: Arena;
  readonly #rows: ColumnRows;
  readonly #end: number;
  #scope: Scope | undefined;
  #open: { readonly source: ChunkSource; readonly pages: DataPages; readonly batcher: PageBatcher } | undefined;
  /** A page that waits while the rows before it are passed on. */
  #page: DataPage | undefined;
  /** The rest of a page that the batcher does not take. */
  #steps: Generator<Vector> | undefined;

  constructor(arena: Arena, rows: ColumnRows) {
    super();
    this.#arena = arena;
    this.#rows = rows;
    this.#end = rows.start + rows.rows;
  }

  protected pull(): Polled<Vector> {
    if (this.#rows.rows === 0) return undefined;
    const { pages, batcher } = this.#open ?? this.#start();
    for (;;) {
      const step = this.#steps?.next();
      if (step && !step.done) return step.value;
      if (!this.#page && pages.position >= this.#end) return batcher.rows > 0 ? batcher.take() : undefined;
      const page = this.#page ?? pages.poll(this.#rows.start)!;
      if (page instanceof Promise) return page;
      this.#page = this.#begin(page) ? undefined : page;
      if (this.#page) return batcher.take();
    }
  }

  protected override explain(error: unknown): unknown {
    return failureOf(this.#rows, error);
  }

  protected close(): undefined {
    this.#steps?.return(undefined);
    this.#open?.batcher[Symbol.dispose]();
    this.#open?.pages[Symbol.dispose]();
    this.#scope?.[Symbol.dispose]();
  }

  #start() {
    const { file, field, group, rows } = this.#rows;
    this.#scope = openScope(this.#arena, this.#rows);
    const source = chunkSource(this.#scope, this.#rows, field.leaves[0]);
    if (source.chunk.valueCount !== file.footer.groupRows[group])
      throw damaged("a column chunk and its row group have different numbers of rows");
    const pages = new DataPages(source, rows / source.chunk.valueCount);
    this.#open = { source, pages, batcher: new PageBatcher(source, rows, failureOf.bind(null, this.#rows)) };
    return this.#open;
  }

  /** Starts on a page, unless the batcher's rows must be taken first. */
  #begin(page: DataPage): boolean {
    const { source, pages, batcher } = this.#open!;
    const { start } = this.#rows;
    const isBatched = page.start >= start && pages.position <= this.#end && batcher.takes(page);
    if (batcher.rows > 0 && !(isBatched && batcher.hasRoomFor(page))) return false;
    if (isBatched) {
      batcher.add(page);
      pages.pour(batcher, this.#end);
    } else this.#steps = pageRows(source, page, start, this.#end);
    return true;
  }
}

async function* nestedStream(arena: Arena, wanted: ColumnRows): VectorStream {
  const { field, start } = wanted;
  const end = start + wanted.rows;
  if (wanted.rows === 0) return;
  using owner = openScope(arena, wanted);
  using scope = owner.fork();
  try {
    const leaves = field.leaves.map((leaf) => nestedLeafStream(chunkSource(owner, wanted, leaf)));
    let row = 0;
    for await (const { rows, columns } of zipStreams(scope, leaves)) {
      scope.reset();
      if (row + rows > start)
        yield slice(scope, mergeLeaves(field.type, columns), Math.max(0, start - row), Math.min(rows, end - row));
      row += rows;
      if (row >= end) return;
    }
    throw damaged("a column chunk ends before its rows do");
  } catch (error) {
    throw failureOf(wanted, error);
  }
}

/** Streams exactly the rows asked for, keeping the file's dictionary encoding, or fails naming the column. */
export function readColumn(
  arena: Arena,
  file: ParquetFile,
  field: ParquetField,
  { group, start, rows }: GroupRows,
  batchBytes: number,
): VectorStream {
  const wanted = { file, field, group, start, rows, batchBytes };
  return isNested(field.type) ? nestedStream(arena, wanted) : new FlatStream(arena, wanted);
}

/** Passes on a chunk's pages as they are stored, once each is verified. */
export async function copyChunk(
  scope: Scope,
  file: ParquetFile,
  chunk: Chunk,
  write: (parts: readonly Uint8Array[]) => Promise<void>,
): Promise<void> {
  using pages = new PageReader(scope, file.reader, chunk, { decompress: () => false }, COPY_WINDOW_BYTES);
  try {
    await pages.copy(write);
  } catch (error) {
    throw failureIn(file, error);
  }
}
