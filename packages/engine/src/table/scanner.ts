import {
  type Arena,
  clamp,
  dataError,
  type Field,
  KiB,
  locate,
  MiB,
  type PullStream,
  quote,
  type Scope,
  type Stream,
  sameType,
  sumOf,
  typeName,
  type Value,
} from "@millrace/core";
import { type Batch, type ParquetFile, readColumn, spell, type VectorStream, zipStreams } from "@millrace/formats";
import { type Awaitable, repeat, slice } from "@millrace/kernels";
import { conformer } from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";
import type { TaskResources } from "../runtime/task.ts";
import { batchSizes } from "../runtime/task-memory.ts";
import { JoinedBatches, stretchesOf } from "./joined-batches.ts";
import { FooterCache, fieldOf, OpenFiles } from "./open-files.ts";
import { retyping } from "./retype.ts";
import { SelectionReader } from "./selection-reader.ts";
import { type ScannedBatch, SliceBatches } from "./slice-batches.ts";
import type { FileRef, Slice } from "./stored-table.ts";

/** Reads `rows` rows of an external column, from row `first` of its file on. */
export type ColumnReader = (
  resources: Pick<TaskResources, "store" | "arena">,
  input: unknown,
  first: number,
  rows: number,
) => VectorStream;
export type ColumnReaders = Readonly<Record<string, ColumnReader>>;

const FILLER_ROWS = 8 * KiB;
const MOST_JOINED_BYTES = 8 * MiB;

/** The value that a file's folders give a column which the file lacks. Null if they give none. */
export function folderValue({ partition }: Pick<FileRef, "partition">, column: Field): Value {
  const text = partition?.find(([name]) => name === column.name)?.[1] ?? null;
  const spelt = text === null ? { value: null } : spell(text, column);
  if (spelt) return spelt.value;
  throw dataError(
    `The partition ${quote(`${column.name}=${text}`)} is not ${typeName(column.type)}, which the column is elsewhere. Write the column in all the files, or in none.`,
  );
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
  scan(columns: readonly Field[], slices: readonly Slice[]): PullStream<ScannedBatch> {
    const batchBytes = clamp(batchSizes(this.#arena.capacity).inputBytes / columns.length, 2 * KiB, 16 * MiB);
    return new SliceBatches(this.#arena, slices, columns.length, (scope, rows) =>
      rows.selection
        ? this.#readSelected(scope, columns, rows, batchBytes)
        : this.#read(scope, columns, rows, batchBytes),
    );
  }

  /** As `scan`, but a batch may span small slices of one group. */
  scanGroups(columns: readonly Field[], groups: readonly (readonly Slice[])[]): Stream<ScannedBatch> {
    const [batches, stretches] = [this.scan(columns, groups.flat()), stretchesOf(groups)];
    if (!stretches.some(({ isJoined }) => isJoined)) return batches;
    // Rows are held twice as they are joined.
    const mostBytes = Math.min(batchSizes(this.#arena.capacity).inputBytes / 2, MOST_JOINED_BYTES);
    return new JoinedBatches(this.#arena, batches, stretches, mostBytes);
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

  #read(scope: Scope, columns: readonly Field[], rows: Slice, batchBytes: number): Awaitable<Stream<Batch>> {
    const read = (file: ParquetFile) => this.#readFile(scope, file, columns, rows, batchBytes);
    const file = this.files.readyToScan(rows);
    return file ? read(file) : this.files.openToScan(columns, rows).then(read);
  }

  #readFile(scope: Scope, file: ParquetFile, columns: readonly Field[], rows: Slice, batchBytes: number) {
    const streams: VectorStream[] = [];
    for (const column of columns) streams.push(this.#stream(file, column, rows, batchBytes));
    if (streams.length === 0) streams.push(this.#constant({ name: "", type: { kind: "null" } }, null, rows));
    return zipStreams(scope, streams);
  }

  async *#readSelected(scope: Scope, columns: readonly Field[], rows: Slice, batchBytes: number): Stream<Batch> {
    using selected = new SelectionReader(this.#store, scope, rows.selection!);
    const stored = { ...rows, ...(await selected.storedRange(rows)) };
    // The rows that a selection keeps are a second copy.
    yield* selected.keep(await this.#read(scope, columns, stored, batchBytes / 2), stored.start);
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
