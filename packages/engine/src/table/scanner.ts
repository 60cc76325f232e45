import { type Arena, clamp, type Field, KiB, locate, MiB, quote, sameType, sumOf, type Value } from "@millrace/core";
import { type Batch, type ParquetFile, readColumn, spell, type VectorStream, zipStreams } from "@millrace/formats";
import { repeat, slice } from "@millrace/kernels";
import { conformer } from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";
import type { TaskResources } from "../runtime/task.ts";
import { batchSizes } from "../runtime/task-memory.ts";
import { FooterCache, fieldOf, OpenFiles } from "./open-files.ts";
import { retyping } from "./retype.ts";
import { SelectionReader } from "./selection-reader.ts";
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

const FILLER_ROWS = 8 * KiB;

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

/** The value that a file's folders give a column which the file lacks. Null if they give none. */
export function folderValue({ partition }: Pick<FileRef, "partition">, column: Field): Value {
  const text = partition?.find(([name]) => name === column.name)?.[1] ?? null;
  return text === null ? null : (spell(text, column)?.value ?? null);
}

/** Reads slices of a table as batches, one scan at a time. */
export class Scanner implements AsyncDisposable {
  readonly files: OpenFiles;
  readonly #store: ObjectStore;
  readonly #arena: Arena;
  readonly #readers: ColumnReaders;

  constructor(store: ObjectStore, arena: Arena, footers = new FooterCache(), readers: ColumnReaders = {}) {
    this.files = new OpenFiles(store, footers);
    this.#readers = readers;
    this.#store = store;
    this.#arena = arena;
  }

  /** The columns in the types given, and null where a file lacks one. No batch spans two slices. */
  async *scan(columns: readonly Field[], slices: readonly Slice[]): AsyncGenerator<ScannedBatch, void, undefined> {
    using scope = this.#arena.open("the scan");
    const batchBytes = clamp(batchSizes(this.#arena.capacity).inputBytes / columns.length, 2 * KiB, 16 * MiB);
    for (const sequence of adjoining(slices)) {
      const whole = { ...sequence[0], rows: rowsOf(sequence) };
      using selected = whole.selection && new SelectionReader(this.#store, scope, whole.selection);
      const stored = selected ? { ...whole, ...(await selected.storedRange(whole)) } : whole;
      const file = await this.files.openToScan(columns, stored);
      // The rows that a selection keeps are a second copy.
      const streams = columns.map((column) => this.#stream(file, column, stored, batchBytes / (selected ? 2 : 1)));
      if (streams.length === 0) streams.push(this.#constant({ name: "", type: { kind: "null" } }, null, stored));
      const batches = zipStreams(scope, streams);
      let { ordinal } = whole;
      let next = 0;
      for await (const batch of selected?.keep(batches, stored.start) ?? batches) {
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

  open(ref: FileRef): Promise<ParquetFile> {
    return this.files.open(ref);
  }

  /** Fails if a file changed while it was read. */
  close(): Promise<void> {
    return this.files.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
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
    const { external } = rows.file;
    if (external?.column === column.name) {
      const first = sumOf(footer.groupRows.slice(0, rows.group), Number) + rows.start;
      const resources = { store: this.#store, arena: this.#arena };
      return this.#converted(this.#readers[external.reader](resources, external.input, first, rows.rows), column, rows);
    }
    return this.#constant(column, folderValue(rows.file, column), rows);
  }

  async *#constant({ name, type }: Field, value: Value, { rows }: Slice): VectorStream {
    using scope = this.#arena.open(`the reader of ${quote(name)}`);
    const length = Math.min(FILLER_ROWS, rows);
    const filler = repeat(scope, type, value, length);
    for (let done = 0; done < rows; done += length)
      yield rows - done < length ? slice(scope, filler, 0, rows - done) : filler;
  }
}
