import {
  type Arena,
  DamagedScratchError,
  isNested,
  KiB,
  locate,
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
import type { ParquetField } from "./schema.ts";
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

/** The rows of a flat column's chunk from `start` to `end`. */
class FlatStream extends PullStream<Vector> {
  readonly #source: ChunkSource;
  readonly #start: number;
  readonly #end: number;
  readonly #batcher: PageBatcher;
  #pages: DataPages | undefined;
  /** A page that waits while the rows before it are passed on. */
  #page: DataPage | undefined;
  /** The rest of a page that the batcher does not take. */
  #steps: Generator<Vector> | undefined;

  constructor(source: ChunkSource, start: number, end: number) {
    super();
    this.#source = source;
    this.#start = start;
    this.#end = end;
    this.#batcher = new PageBatcher(source, end - start);
  }

  protected async pull(): Promise<Vector | undefined> {
    this.#pages ??= await DataPages.open(this.#source);
    for (;;) {
      const step = this.#steps?.next();
      if (step && !step.done) return step.value;
      if (!this.#page && this.#pages.position >= this.#end)
        return this.#batcher.rows > 0 ? this.#batcher.take() : undefined;
      this.#page ??= await this.#pages.next(this.#start);
      if (!this.#begin(this.#pages, this.#page!)) return this.#batcher.take();
      this.#page = undefined;
    }
  }

  protected close(): void {
    this.#steps?.return(undefined);
    this.#batcher[Symbol.dispose]();
    this.#pages?.[Symbol.dispose]();
  }

  /** Starts on a page, unless the batcher's rows must be taken first. */
  #begin(pages: DataPages, page: DataPage): boolean {
    const batcher = this.#batcher;
    const isBatched = page.start >= this.#start && pages.position <= this.#end && batcher.takes(page);
    if (batcher.rows > 0 && !(isBatched && batcher.hasRoomFor(page))) return false;
    if (isBatched) {
      batcher.add(page);
      pages.pour(batcher, this.#end);
    } else this.#steps = pageRows(this.#source, page, this.#start, this.#end);
    return true;
  }
}

async function* nestedStream(
  field: ParquetField,
  sources: readonly ChunkSource[],
  start: number,
  end: number,
): VectorStream {
  using scope = sources[0].scope.fork();
  let row = 0;
  for await (const { rows, columns } of zipStreams(scope, sources.map(nestedLeafStream))) {
    scope.reset();
    if (row + rows > start)
      yield slice(scope, mergeLeaves(field.type, columns), Math.max(0, start - row), Math.min(rows, end - row));
    row += rows;
    if (row >= end) return;
  }
  throw damaged("a column chunk ends before its rows do");
}

class ColumnStream extends PullStream<Vector> {
  readonly #arena: Arena;
  readonly #file: ParquetFile;
  readonly #field: ParquetField;
  readonly #rows: GroupRows;
  readonly #batchBytes: number;
  #scope: Scope | undefined;
  #vectors: VectorStream | undefined;

  constructor(arena: Arena, file: ParquetFile, field: ParquetField, rows: GroupRows, batchBytes: number) {
    super();
    this.#arena = arena;
    this.#file = file;
    this.#field = field;
    this.#rows = rows;
    this.#batchBytes = batchBytes;
  }

  protected async pull(): Promise<Vector | undefined> {
    if (this.#rows.rows === 0) return undefined;
    this.#vectors ??= this.#open();
    const next = await this.#vectors.next();
    return next.done ? undefined : next.value;
  }

  protected override explain(error: unknown): unknown {
    return failureIn(this.#file, error, `, column ${quote(this.#field.name)}, row group ${this.#rows.group}`);
  }

  protected async close(): Promise<void> {
    await this.#vectors?.return();
    this.#scope?.[Symbol.dispose]();
  }

  #open(): VectorStream {
    const field = this.#field;
    const { reader, footer } = this.#file;
    const { group, start, rows } = this.#rows;
    const scope = this.#arena.open(`the reader of ${quote(field.name)}`);
    this.#scope = scope;
    const batchBytes = this.#batchBytes / field.leaves.length;
    const sources: ChunkSource[] = [];
    for (const leaf of field.leaves)
      sources.push({ scope, reader, leaf, chunk: footer.chunk(group, leaf.index), batchBytes });
    if (isNested(field.type)) return nestedStream(field, sources, start, start + rows);
    if (sources[0].chunk.valueCount !== footer.groupRows[group])
      throw damaged("a column chunk and its row group have different numbers of rows");
    return new FlatStream(sources[0], start, start + rows);
  }
}

/** Streams exactly the rows asked for, keeping the file's dictionary encoding, or fails naming the column. */
export const readColumn = (
  arena: Arena,
  file: ParquetFile,
  field: ParquetField,
  rows: GroupRows,
  batchBytes: number,
): VectorStream => new ColumnStream(arena, file, field, rows, batchBytes);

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
