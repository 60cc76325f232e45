import type { Scope, Vector } from "@millrace/core";
import {
  CODEC,
  type Codec,
  ColumnsWriter,
  type Compression,
  type FieldToWrite,
  loadCodec,
  ParquetFileWriter,
  RowsWriter,
  type Sealing,
} from "@millrace/formats";
import type { ObjectWriter } from "@millrace/storage";
import type { TaskResources } from "../runtime/task.ts";
import { batchSizes } from "../runtime/task-memory.ts";
import type { StoredFile } from "./stored-table.ts";

export interface ParquetTarget {
  readonly uri: string;
  readonly fields: readonly FieldToWrite[];
  /** Snappy by default. */
  readonly compression?: Compression;
  /** In place of the usual one for the compression. */
  readonly codec?: Codec;
  /** What a row group of whole rows may hold before it is written. By default, the task's grant for it. */
  readonly groupBytes?: number;
  /** The part of that grant which it gets, where several files are open at once. */
  readonly groupShare?: number;
  /** How readers are to verify every byte. By default a file in scratch has an embedded seal, and others have none. */
  readonly sealing?: Sealing;
  /** Sees the file's bytes, in order. */
  readonly onBytes?: (bytes: Uint8Array) => void;
}

export type SinkResources = Pick<TaskResources, "store" | "arena" | "memory" | "keep" | "isScratch">;

/** Wide enough that the order of the names is the order of the rows. */
export const partName = (part: number, count: number): string =>
  `part-${String(part).padStart(Math.max(5, String(count - 1).length), "0")}.parquet`;

/** Writes one Parquet file, by whole rows or a few columns at a time. The file exists only after `finish`. */
export class ParquetSink implements AsyncDisposable {
  readonly file: ParquetFileWriter;
  readonly #resources: SinkResources;
  readonly #target: ParquetTarget;
  readonly #codec: Codec;
  readonly #object: ObjectWriter;
  readonly #footerScope: Scope;
  #rows: RowsWriter | undefined;

  static async open(resources: SinkResources, target: ParquetTarget): Promise<ParquetSink> {
    const codec = target.codec ?? (await loadCodec(CODEC[target.compression ?? "snappy"]));
    return new ParquetSink(resources, target, codec, await resources.store.create(target.uri));
  }

  private constructor(resources: SinkResources, target: ParquetTarget, codec: Codec, object: ObjectWriter) {
    this.#resources = resources;
    this.#target = target;
    this.#codec = codec;
    this.#object = object;
    const write = (parts: readonly Uint8Array[]) => {
      for (const part of parts) target.onBytes?.(part);
      return object.write(parts);
    };
    const sealing = target.sealing ?? (resources.isScratch(target.uri) ? "embedded" : undefined);
    this.#footerScope = resources.arena.open("the footer being written");
    this.file = new ParquetFileWriter({ write }, target.fields, sealing, this.#footerScope);
  }

  /** Adds whole rows. A row group ends whenever it has enough rows, or has used its memory. */
  append(columns: readonly Vector[], mostRows?: number): Promise<void> {
    const { arena, memory } = this.#resources;
    const { groupBytes, groupShare = 1 } = this.#target;
    this.#rows ??= new RowsWriter(arena, this.file, this.#codec, groupBytes ?? groupShare * memory.reserve("rowGroup"));
    return this.#rows.append(columns, mostRows);
  }

  /** Ends the row group that `append` began. */
  async endGroup(): Promise<void> {
    await this.#rows?.endGroup();
  }

  /** A writer of some columns of the next row group. Write them all, in schema order, and then call `file.endGroup`. */
  columns(positions: readonly number[], mostRows?: number): ColumnsWriter {
    const { arena } = this.#resources;
    return new ColumnsWriter(arena, this.file, positions, this.#codec, batchSizes(arena.capacity).valueBytes, mostRows);
  }

  async finish(): Promise<StoredFile> {
    await this.endGroup();
    const seal = await this.file.finish();
    this.#footerScope[Symbol.dispose]();
    const ref = await this.#object.commit();
    this.#resources.keep(ref);
    return { ref: seal === undefined ? ref : { ...ref, seal }, groupRows: this.file.groupRows };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#rows?.[Symbol.dispose]();
    this.#footerScope[Symbol.dispose]();
    await this.#object.abort().catch(() => {});
  }
}

/** Writes one file, which exists only if `write` succeeds. */
export async function writeParquetFile(
  resources: SinkResources,
  target: ParquetTarget,
  write: (sink: ParquetSink) => Promise<void>,
): Promise<StoredFile> {
  await using sink = await ParquetSink.open(resources, target);
  await write(sink);
  return await sink.finish();
}
