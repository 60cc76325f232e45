import { type Arena, clamp, type Field, KiB, locate, MiB, quote, sameType, sumOf, type Value } from "@millrace/core";
import {
  type Batch,
  type Footer,
  type ParquetField,
  type ParquetFile,
  readColumn,
  readFooter,
  spell,
  type VectorStream,
  withInt96Unit,
  zipStreams,
} from "@millrace/formats";
import { repeat, slice } from "@millrace/kernels";
import { conformer } from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";
import type { TaskResources } from "../runtime/task.ts";
import { batchSizes } from "../runtime/task-memory.ts";
import { retyping } from "./retype.ts";
import { type FileRef, rowsOf, type Slice } from "./stored-table.ts";

/** Reads `rows` rows of an external column, from row `first` of its file on. */
export type ColumnReader = (
  resources: Pick<TaskResources, "store" | "arena">,
  input: unknown,
  first: number,
  rows: number,
) => VectorStream;
export type ColumnReaders = Readonly<Record<string, ColumnReader>>;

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
  const sequences: Slice[][] = [];
  for (const next of slices) {
    const last = sequences.at(-1)?.at(-1);
    const continues =
      last?.file.uri === next.file.uri && last.group === next.group && last.start + last.rows === next.start;
    if (continues) sequences.at(-1)!.push(next);
    else sequences.push([next]);
  }
  return sequences;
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
  readonly #readers: ColumnReaders;
  #file: ParquetFile | undefined;

  constructor(store: ObjectStore, arena: Arena, footers = new FooterCache(), readers: ColumnReaders = {}) {
    this.#readers = readers;
    this.#store = store;
    this.#arena = arena;
    this.#footers = footers;
  }

  /** The columns in the types given, and null where a file lacks one. No batch spans two slices. */
  async *scan(columns: readonly Field[], slices: readonly Slice[]): AsyncGenerator<ScannedBatch, void, undefined> {
    using scope = this.#arena.open("the scan");
    const batchBytes = clamp(batchSizes(this.#arena.capacity).inputBytes / columns.length, 2 * KiB, 16 * MiB);
    for (const sequence of adjoining(slices)) {
      const whole = { ...sequence[0], rows: rowsOf(sequence) };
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
          const left = sequence[next].ordinal + sequence[next].rows - ordinal;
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
      this.#file = { reader, footer: await this.#footers.get(ref, () => readFooter(reader, ref.seal)) };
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
    const { external, partition } = rows.file;
    if (external?.column === column.name) {
      const first = sumOf(footer.groupRows.slice(0, rows.group), Number) + rows.start;
      const resources = { store: this.#store, arena: this.#arena };
      return this.#converted(this.#readers[external.reader](resources, external.input, first, rows.rows), column, rows);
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
