// Reordering is an exchange. Rows are partitioned into buckets, each a range of the output order, and then one bucket
// at a time is sorted. The number of buckets suits the memory, and has no effect on the result.

import {
  type DataType,
  FLOAT64,
  type FlatVector,
  fixedVector,
  INT32,
  isFloat,
  type Scope,
  type Vector,
} from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { canonicalKeys, flatten, gather, maskNaN, nonZeroRows, take } from "@millrace/kernels";
import { type Partition, PartitionWriter, readPartition, sortBytesFor } from "../../exchange/exchange.ts";
import { RowPacking } from "../../exchange/row-packing.ts";
import type { Run } from "../../exchange/runs.ts";
import type { TaskContext, TaskType } from "../context.ts";
import type { TaskRows } from "../pipeline/pipeline-reader.ts";
import { type Arrangement, hashRows, positionsOf, rangeOf, splitsOf } from "./arrangement.ts";
import { readOutputs } from "./output-rows.ts";

/** In a bucket, a row's position and split come before its own columns. */
export const BUCKET_COLUMN = { position: 0, split: 1, first: 2 } as const;

/** The positions that are wanted: all of them, or a shard's. */
export interface Span {
  readonly start: number;
  readonly rows: number;
}

/** Bucket `set * ranges + range`. A set is a split or, with partition folders, the folders that hash to it. */
export interface BucketGrid {
  readonly sets: number;
  /** Either a multiple of the files, or fewer than them, so that no bucket has parts of two tasks' files. */
  readonly ranges: number;
}

interface PartitionInput extends TaskRows, BucketGrid {
  readonly arrangement: Arrangement;
  readonly span: Span;
}

function bucketPacking(outputs: readonly DataType[], partitionBy: readonly number[]): RowPacking {
  const folder =
    partitionBy.length > 0 ? [BUCKET_COLUMN.split, ...partitionBy.map((at) => BUCKET_COLUMN.first + at)] : [];
  const keys = [...folder, BUCKET_COLUMN.position].map((column) => ({ column }));
  return new RowPacking({ types: [FLOAT64, INT32, ...outputs], keys }, "number");
}

/** Values that name one folder must hash and sort as one. */
function asPartitionKey(scope: Scope, column: Vector): Vector {
  return isFloat(column.type) ? canonicalKeys(scope, maskNaN(scope, flatten(scope, column) as FlatVector)) : column;
}

function toBuckets(scope: Scope, input: PartitionInput, ordinal: number, given: readonly Vector[]) {
  const { arrangement, span, sets, ranges } = input;
  const { partitionBy, files } = arrangement;
  const rows = given[0].length;
  const outputs = given.map((column, at) => (partitionBy.includes(at) ? asPartitionKey(scope, column) : column));
  const positions = positionsOf(scope, arrangement, ordinal, rows);
  const splits = splitsOf(scope, arrangement, ordinal, given);
  const setKeys =
    partitionBy.length > 0
      ? hashRows(
          scope,
          partitionBy.map((at) => outputs[at]),
        )
      : splits;
  const buckets = scope.allocate(Int32Array, rows);
  const wanted = scope.allocate(Uint8Array, rows);
  for (let row = 0; row < rows; row++) {
    const position = positions[row] - span.start;
    const range =
      ranges >= files
        ? rangeOf(position, ranges, span.rows)
        : rangeOf(rangeOf(position, files, span.rows), ranges, files);
    // The remainder of a number beyond int32 would be a float's, which is slow.
    buckets[row] = ((setKeys[row] & 0x7fff_ffff) % sets) * ranges + range;
    wanted[row] = +(position >= 0 && position < span.rows);
  }
  const columns = [fixedVector(FLOAT64, positions), fixedVector(INT32, splits), ...outputs];
  if (span.rows === arrangement.totalRows) return { buckets, columns };
  const kept = nonZeroRows(scope, wanted);
  return { buckets: gather(scope, buckets, kept), columns: columns.map((column) => take(scope, column, kept)) };
}

/** Computes the outputs for some rows, and writes a run of them for each bucket. */
export const partitionTask: TaskType<PartitionInput, Run[]> = {
  kind: "partition",
  holders: ["tables", "sort"],
  async run(input, context) {
    await using writer = await PartitionWriter.open(context, input.sets * input.ranges, context.memory.grant("sort"));
    const types = (await context.workflow(input.workflow)).program.outputs.map(({ type }) => type);
    const packing = bucketPacking(types, input.arrangement.partitionBy);
    for await (const { ordinal, columns: outputs, scope } of readOutputs(context, input)) {
      const { buckets, columns } = toBuckets(scope, input, ordinal, outputs);
      for (const packed of packing.pack(scope, columns))
        await writer.append(buckets.subarray(packed.start, packed.end), packed.columns);
    }
    const runs = await writer.finish();
    context.keep(runs[0].object);
    return runs;
  },
};

/** The buckets' rows, each bucket's in order of folder and position, with the columns of `BUCKET_COLUMN` first. */
export async function* readBuckets(
  context: TaskContext,
  buckets: readonly Partition[],
  outputs: readonly DataType[],
  partitionBy: readonly number[],
): AsyncGenerator<Batch> {
  const packing = bucketPacking(outputs, partitionBy);
  const budget = context.memory.grant("sort", Math.max(...buckets.map(sortBytesFor)));
  for (const bucket of buckets) {
    for await (const batch of packing.unpack(context.arena, readPartition(context, bucket, packing.layout, budget))) {
      yield batch;
      context.advance(batch.rows);
    }
  }
}
