import { type Arena, isNested, locate, quote } from "@millrace/core";
import { packedIndicesOf, repeat, slice } from "@millrace/kernels";
import type { ObjectReader } from "@millrace/storage";
import { type VectorStream, zipStreams } from "../batches.ts";
import { damaged } from "./damage.ts";
import { type ChunkSource, dataPages } from "./data-pages.ts";
import type { Footer } from "./footer.ts";
import { IndexJoiner } from "./index-joiner.ts";
import { mergeLeaves, nestedLeafStream } from "./nested-reader.ts";
import type { ParquetField } from "./schema.ts";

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

async function* flatStream(source: ChunkSource, start: number, end: number): VectorStream {
  using scope = source.scope.fork();
  using joiner = new IndexJoiner(source.scope);
  for await (const page of dataPages(source, start)) {
    const capacity = Math.min(page.joinedRows, end - start);
    for (let row = page.start; row < page.start + page.count; ) {
      scope.reset();
      const count = Math.min(page.step, page.start + page.count - row, (row < start ? start : end) - row);
      const [valid, present] = page.definitions?.readValidity(scope, count) ?? [null, count];
      const vector = page.values(scope, present, valid);
      if (row >= start) {
        const isNull = vector.type.kind === "null";
        const joins = vector.layout === "dictionary" && !isNull && !packedIndicesOf(vector) && count < capacity;
        if (joiner.rows > 0 && (!joins || joiner.rows + count > capacity)) yield joiner.take();
        if (joins) joiner.add(vector, capacity);
        // Some writers store a column of the null type as required, with values that mean nothing.
        else yield isNull ? repeat(scope, vector.type, null, count) : vector;
      }
      row += count;
      if (row === end && joiner.rows > 0) yield joiner.take();
      if (row === end) return;
    }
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
    throw locate(error, `${reader.info.uri}, column ${quote(field.name)}, row group ${group}`);
  }
}
