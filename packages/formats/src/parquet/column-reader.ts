import { type Arena, DamagedScratchError, isNested, KiB, locate, quote, type Scope, type Vector } from "@millrace/core";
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

async function* flatStream(source: ChunkSource, start: number, end: number): VectorStream {
  using pages = await DataPages.open(source);
  using batcher = new PageBatcher(source, end - start);
  while (pages.position < end) {
    const page = (await pages.next(start))!;
    const isBatched = page.start >= start && pages.position <= end && batcher.takes(page);
    if (batcher.rows > 0 && !(isBatched && batcher.hasRoomFor(page))) yield batcher.take();
    if (isBatched) {
      batcher.add(page);
      pages.pour(batcher, end);
    } else yield* pageRows(source, page, start, end);
  }
  if (batcher.rows > 0) yield batcher.take();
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

/** Streams exactly the rows asked for, keeping the file's dictionary encoding, or fails naming the column. */
export async function* readColumn(
  arena: Arena,
  file: ParquetFile,
  field: ParquetField,
  { group, start, rows }: GroupRows,
  batchBytes: number,
): VectorStream {
  if (rows === 0) return;
  const { reader, footer } = file;
  using scope = arena.open(`the reader of ${quote(field.name)}`);
  try {
    const sources = field.leaves.map((leaf) => ({
      scope,
      reader,
      leaf,
      chunk: footer.chunk(group, leaf.index),
      batchBytes: batchBytes / field.leaves.length,
    }));
    if (isNested(field.type)) yield* nestedStream(field, sources, start, start + rows);
    else if (sources[0].chunk.valueCount === footer.groupRows[group])
      yield* flatStream(sources[0], start, start + rows);
    else throw damaged("a column chunk and its row group have different numbers of rows");
  } catch (error) {
    throw failureIn(file, error, `, column ${quote(field.name)}, row group ${group}`);
  }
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
