import { isDeepStrictEqual } from "node:util";
import { type Field, type FixedVector, type FlatVector, type Vector, valueAt } from "@millrace/core";
import type { Compression } from "@millrace/formats";
import { compareValues, slice } from "@millrace/kernels";
import type { Partition } from "../../exchange/exchange.ts";
import { folderNames, partitionText } from "../../table/hive.ts";
import { ParquetSink, partName } from "../../table/parquet-sink.ts";
import type { StoredFile } from "../../table/stored-table.ts";
import type { TaskType } from "../context.ts";
import { type Arrangement, rangeOf } from "./arrangement.ts";
import { BUCKET_COLUMN, readBuckets } from "./buckets.ts";

export interface FileOutput {
  readonly workflow: string;
  readonly arrangement: Arrangement;
  readonly compression: Compression;
}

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
  const fileOf = (row: number) => rangeOf(positions[row], files, totalRows);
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

interface BucketsInput extends FileOutput {
  readonly folder: string;
  readonly buckets: readonly Partition[];
}

/**
 * Sorts buckets and writes their files, one after another, so that their number has no bearing on memory. Partition
 * columns are in the folders' names, and not in the files.
 */
export const writeBucketsTask: TaskType<BucketsInput, PlacedFile[]> = {
  kind: "write-buckets",
  holders: ["sort", "rowGroup"],
  async run({ workflow, arrangement, compression, folder, buckets }, context) {
    const { outputs } = (await context.workflow(workflow)).program;
    const { partitionBy } = arrangement;
    const stored = [...outputs.keys()].filter((at) => !partitionBy.includes(at));
    const fields = stored.map((at) => outputs[at]);
    const files: PlacedFile[] = [];
    let open: { readonly sink: ParquetSink; readonly place: FilePlace } | undefined;

    async function finishFile(): Promise<void> {
      if (open) files.push({ ...(await open.sink.finish()), ...(partitionBy.length > 0 && { place: open.place }) });
    }

    async function sinkFor(place: FilePlace, position: number): Promise<ParquetSink> {
      if (open && isDeepStrictEqual(place, open.place)) return open.sink;
      await finishFile();
      // A value that is too long for a name fails the job now, not once everything is written.
      for (const [key, at] of partitionBy.entries()) folderNames(outputs[at].name, place.partition[key]).next();
      const path = partitionBy.length > 0 ? `${position}.parquet` : partPath(arrangement, place.split, place.file);
      open = { place, sink: await ParquetSink.open(context, { uri: `${folder}/${path}`, fields, compression }) };
      return open.sink;
    }

    using scope = context.arena.open("writing files");
    try {
      for await (const { columns } of readBuckets(
        context,
        buckets,
        outputs.map(({ type }) => type),
        partitionBy,
      )) {
        for (const { start, end, place, position } of byFile(arrangement, outputs, columns)) {
          const sink = await sinkFor(place, position);
          await sink.append(stored.map((at) => slice(scope, columns[BUCKET_COLUMN.first + at], start, end)));
          scope.reset();
        }
      }
      await finishFile();
      return files;
    } finally {
      await open?.sink[Symbol.asyncDispose]();
    }
  },
};
