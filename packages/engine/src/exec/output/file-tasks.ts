import { isDeepStrictEqual } from "node:util";
import { type Field, type FixedVector, type FlatVector, type Vector, valueAt } from "@millrace/core";
import { CODEC, type Codec, type Compression, loadCodec, ParquetFileWriter, RowsWriter } from "@millrace/formats";
import { compareValues, nonZeroRows, slice, take } from "@millrace/kernels";
import type { ObjectWriter } from "@millrace/storage";
import { partName } from "../../plan/transform.ts";
import type { TaskContext, TaskType } from "../../runtime/task.ts";
import { folderNames, partitionText } from "../../table/hive.ts";
import type { StoredFile } from "../../table/stored-table.ts";
import { type Arrangement, splitsOf, stretchOf } from "./arrangement.ts";
import { BUCKET_COLUMN, type Bucket, sortBucket } from "./buckets.ts";
import { readRows, type SourceRows } from "./row-source.ts";

type FileContext = Pick<TaskContext, "store" | "arena" | "keep">;

/** Writes Parquet files one after another, so that their number has no bearing on memory. */
export class FileSeries implements AsyncDisposable {
  readonly #context: FileContext;
  readonly #fields: readonly Field[];
  readonly #codec: Codec;
  readonly #written: StoredFile[] = [];
  #open: { uri: string; sink: ObjectWriter; file: ParquetFileWriter; rows: RowsWriter } | undefined;

  static async open(context: FileContext, fields: readonly Field[], compression: Compression): Promise<FileSeries> {
    return new FileSeries(context, fields, await loadCodec(CODEC[compression]));
  }

  private constructor(context: FileContext, fields: readonly Field[], codec: Codec) {
    this.#context = context;
    this.#fields = fields;
    this.#codec = codec;
  }

  /** Ends the file before, unless it is this one. */
  async begin(uri: string): Promise<void> {
    if (this.#open?.uri === uri) return;
    await this.#end();
    const { store, arena } = this.#context;
    const sink = await store.create(uri);
    const file = new ParquetFileWriter(sink, this.#fields);
    this.#open = { uri, sink, file, rows: new RowsWriter(arena, file, this.#codec, arena.freeBytes / 4) };
  }

  append(columns: readonly Vector[]): Promise<void> {
    return this.#open!.rows.append(columns);
  }

  async finish(): Promise<StoredFile[]> {
    await this.#end();
    return this.#written;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#open?.rows[Symbol.dispose]();
    await this.#open?.sink.abort();
  }

  async #end(): Promise<void> {
    if (!this.#open) return;
    const { sink, file, rows } = this.#open;
    await rows.endGroup();
    await file.finish();
    const ref = await sink.commit();
    this.#open = undefined;
    this.#context.keep(ref);
    this.#written.push({ ref, groupRows: file.groupRows });
  }
}

interface FileOutput {
  readonly workflow: string;
  readonly arrangement: Arrangement;
  readonly compression: Compression;
}

/** Writes one split of a stretch of rows as a file, in the order that they come in. */
export const stretchTask: TaskType<FileOutput & SourceRows & { uri: string; split: number }, StoredFile[]> = {
  kind: "write-stretch",
  async run(input, context) {
    const { arrangement } = input;
    const { outputs } = (await context.workflow(input.workflow)).program;
    await using series = await FileSeries.open(context, outputs, input.compression);
    for await (const { ordinal, columns, scope } of readRows(context, input)) {
      await series.begin(input.uri);
      if (!arrangement.split) await series.append(columns);
      else {
        const splits = splitsOf(scope, arrangement, ordinal, columns);
        for (let row = 0; row < splits.length; row++) splits[row] = +(splits[row] === input.split);
        const kept = nonZeroRows(scope, splits);
        await series.append(columns.map((column) => take(scope, column, kept)));
      }
    }
    await series.begin(input.uri);
    return await series.finish();
  },
};

/** Where a file belongs among the splits and partitions. */
export interface FilePlace {
  readonly split: number;
  /** The text of each partition column. */
  readonly partition: readonly (string | null)[];
  readonly file: number;
}

export interface PlacedFile extends StoredFile {
  /** Set for the file of a partition, which is staged under a name of no meaning: its path is settled with all others'. */
  readonly place?: FilePlace;
}

/** The path of a split's file. */
export function partPath({ split, files }: Arrangement, part: number, file: number): string {
  return [...(split ? [split.parts[part][0]] : []), partName(file, files)].join("/");
}

/** Cuts sorted rows where their file changes. */
function* byFile(arrangement: Arrangement, fields: readonly Field[], columns: readonly Vector[]) {
  const { partitionBy, files, totalRows } = arrangement;
  const positions = (columns[BUCKET_COLUMN.position] as FixedVector<Float64Array>).values;
  const splits = columns[BUCKET_COLUMN.split] as FixedVector<Int32Array>;
  const values = partitionBy.map((at) => columns[BUCKET_COLUMN.first + at] as FlatVector);
  const keys = [splits, ...values];
  const fileOf = (row: number) => stretchOf(positions[row], files, totalRows);
  for (let start = 0, end = 1; start < positions.length; start = end++) {
    const isSame = (row: number) =>
      fileOf(row) === fileOf(start) && keys.every((key) => compareValues(key, row, key, start) === 0);
    for (let high = positions.length; end < high; ) {
      const middle = (end + high) >> 1;
      if (isSame(middle)) end = middle + 1;
      else high = middle;
    }
    const partition = partitionBy.map((at, key) => partitionText(fields[at].type, valueAt(values[key], start)));
    const place: FilePlace = { split: splits.values[start], partition, file: fileOf(start) };
    yield { start, end, place, position: positions[start] };
  }
}

/** Sorts buckets and writes their files. Partition columns are in the folders' names, and not in the files. */
export const bucketsTask: TaskType<FileOutput & { folder: string; buckets: readonly Bucket[] }, PlacedFile[]> = {
  kind: "write-buckets",
  async run({ workflow, arrangement, compression, folder, buckets }, context) {
    const { outputs } = (await context.workflow(workflow)).program;
    const { partitionBy } = arrangement;
    const stored = [...outputs.keys()].filter((at) => !partitionBy.includes(at));
    const types = outputs.map(({ type }) => type);
    await using series = await FileSeries.open(
      context,
      stored.map((at) => outputs[at]),
      compression,
    );
    using scope = context.arena.open("writing files");
    const places: FilePlace[] = [];
    const begin = async (place: FilePlace, position: number) => {
      if (isDeepStrictEqual(place, places.at(-1))) return;
      places.push(place);
      if (partitionBy.length === 0) return series.begin(`${folder}/${partPath(arrangement, place.split, place.file)}`);
      // A value that is too long for a name fails the job now, not once everything is written.
      for (const [key, at] of partitionBy.entries()) folderNames(outputs[at].name, place.partition[key]).next();
      return series.begin(`${folder}/${position}.parquet`);
    };
    for (const bucket of buckets) {
      for await (const { columns } of sortBucket(context, bucket, types, partitionBy)) {
        for (const { start, end, place, position } of byFile(arrangement, outputs, columns)) {
          await begin(place, position);
          await series.append(stored.map((at) => slice(scope, columns[BUCKET_COLUMN.first + at], start, end)));
          scope.reset();
        }
      }
    }
    const files = await series.finish();
    return partitionBy.length > 0 ? files.map((file, at) => ({ ...file, place: places[at] })) : files;
  },
};
