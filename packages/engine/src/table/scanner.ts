import { type Arena, clamp, type Field, KiB, locate, MiB, quote, sameType, sumOf, type Value } from "@millrace/core";
import {
  type Batch,
  type Footer,
  GENOTYPES,
  type ParquetField,
  type ParquetFile,
  readColumn,
  readFooter,
  readGenotypes,
  spell,
  type VectorStream,
  withInt96Unit,
  zipStreams,
} from "@millrace/formats";
import { repeat, slice } from "@millrace/kernels";
import { conformer } from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";
import { retyping } from "./retype.ts";
import { type FileRef, rowsOf, type Slice } from "./stored-table.ts";

/** Each column that is read has room for this many to be computed from it. More make the batches smaller. */
const DERIVED_PER_SHARE = 4;

export interface ScannedBatch extends Batch {
  /** The position of its first row in the whole table. */
  readonly ordinal: number;
}

const FOOTER_CACHE_BYTES = 512 * KiB;
const FILLER_ROWS = 8 * KiB;

/** A thread's recent footers, and always its last: tasks that split a file by columns all need the same one. */
export class FooterCache {
  readonly #footers = new Map<string, Footer>();
  #bytes = 0;

  async get(ref: FileRef, read: () => Promise<Footer>): Promise<Footer> {
    const key = `${ref.version} ${ref.uri}`;
    const known = this.#footers.get(key);
    if (known) return known;
    for (const [oldest, { size }] of this.#footers) {
      if (this.#bytes <= FOOTER_CACHE_BYTES) break;
      this.#footers.delete(oldest);
      this.#bytes -= size;
    }
    const footer = await read();
    this.#footers.set(key, footer);
    this.#bytes += footer.size;
    return footer;
  }
}

/** Slices that continue one another, which can be read in one go. */
function adjoining(slices: readonly Slice[]): Slice[][] {
  const stretches: Slice[][] = [];
  for (const next of slices) {
    const last = stretches.at(-1)?.at(-1);
    const continues =
      last?.file.uri === next.file.uri && last.group === next.group && last.start + last.rows === next.start;
    if (continues) stretches.at(-1)!.push(next);
    else stretches.push([next]);
  }
  return stretches;
}

function fieldOf(footer: Footer, { renames }: FileRef, { name, type }: Field): ParquetField | undefined {
  const [spelling = name] = renames?.find(([alias, column]) => column === name && footer.field(alias)) ?? [];
  const field = footer.field(spelling);
  return field && withInt96Unit(field, type);
}

/** Reads slices of a table as batches, one scan at a time. It keeps the last file open for the next scan. */
export class Scanner implements AsyncDisposable {
  readonly #store: ObjectStore;
  readonly #arena: Arena;
  readonly #footers: FooterCache;
  #file: ParquetFile | undefined;

  constructor(store: ObjectStore, arena: Arena, footers = new FooterCache()) {
    this.#store = store;
    this.#arena = arena;
    this.#footers = footers;
  }

  /**
   * The columns in the types given, and null where a file lacks one. No batch spans two slices. Batches leave room for
   * `derived` more columns to be computed from them.
   */
  async *scan(
    columns: readonly Field[],
    slices: readonly Slice[],
    derived = 0,
  ): AsyncGenerator<ScannedBatch, void, undefined> {
    using scope = this.#arena.open("the scan");
    const shares = Math.max(columns.length, derived / DERIVED_PER_SHARE);
    const batchBytes = clamp(this.#arena.capacity / 32 / shares, 2 * KiB, 16 * MiB);
    for (const stretch of adjoining(slices)) {
      const whole = { ...stretch[0], rows: rowsOf(stretch) };
      const file = await this.open(whole.file);
      this.#announce(file, columns, whole);
      const streams = columns.map((column) => this.#stream(file, column, whole, batchBytes));
      let { ordinal } = whole;
      let next = 0;
      for await (const batch of zipStreams(
        scope,
        streams.length > 0 ? streams : [this.#constant({ name: "", type: { kind: "null" } }, null, whole)],
      )) {
        for (let done = 0; done < batch.rows; ) {
          const left = stretch[next].ordinal + stretch[next].rows - ordinal;
          const rows = Math.min(batch.rows - done, left);
          scope.reset();
          yield { rows, ordinal, columns: columns.map((_, at) => slice(scope, batch.columns[at], done, done + rows)) };
          done += rows;
          ordinal += rows;
          if (rows === left) next++;
        }
      }
    }
  }

  async open(ref: FileRef): Promise<ParquetFile> {
    if (this.#file?.reader.info.uri === ref.uri) return this.#file;
    await this.close();
    const reader = await this.#store.open(ref);
    try {
      this.#file = { reader, footer: await this.#footers.get(ref, () => readFooter(reader)) };
      return this.#file;
    } catch (error) {
      await reader.close();
      throw error;
    }
  }

  /** Fails if the file changed while it was read. */
  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await file?.reader.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #announce({ reader, footer }: ParquetFile, columns: readonly Field[], { group, file }: Slice): void {
    if (!reader.expect) return;
    const chunks = columns
      .flatMap((column) => fieldOf(footer, file, column)?.leaves ?? [])
      .map((leaf) => footer.chunk(group, leaf.index));
    reader.expect(chunks.map(({ offset, size }) => ({ offset, length: size })));
  }

  #stream(file: ParquetFile, column: Field, rows: Slice, batchBytes: number): VectorStream {
    const field = fieldOf(file.footer, rows.file, column);
    if (!field) return this.#beside(file, column, rows);
    const stream = readColumn(this.#arena, file, field, rows, batchBytes);
    return sameType(field.type, column.type) ? stream : this.#converted(stream, column, rows);
  }

  async *#converted(stream: VectorStream, { name, type }: Field, { file }: Slice): VectorStream {
    using scope = this.#arena.open(`the reader of ${quote(name)}`);
    const convert = conformer(type, retyping);
    for await (const vector of stream) {
      scope.reset();
      try {
        yield convert(scope, vector);
      } catch (error) {
        throw locate(error, `${file.uri}, column ${quote(name)}`);
      }
    }
  }

  /** A column that the file itself lacks. */
  #beside({ footer }: ParquetFile, column: Field, rows: Slice): VectorStream {
    const { genotypes, partition } = rows.file;
    if (genotypes && column.name === GENOTYPES) {
      const first = sumOf(footer.groupRows.slice(0, rows.group), Number) + rows.start;
      return this.#converted(readGenotypes(this.#store, this.#arena, genotypes, first, rows.rows), column, rows);
    }
    const text = partition?.find(([name]) => name === column.name)?.[1] ?? null;
    return this.#constant(column, text === null ? null : (spell(text, column)?.value ?? null), rows);
  }

  async *#constant({ name, type }: Field, value: Value, { rows }: Slice): VectorStream {
    using scope = this.#arena.open(`the reader of ${quote(name)}`);
    const length = Math.min(FILLER_ROWS, rows);
    const filler = repeat(scope, type, value, length);
    for (let done = 0; done < rows; done += length)
      yield rows - done < length ? slice(scope, filler, 0, rows - done) : filler;
  }
}
