import { type FixedVector, type FlatVector, fixedVector, INT32, KiB, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { address, flatten, hashTuples, hashValues, kernelsOf, slice, take } from "@millrace/kernels";
import { keyChanges, orderedRows, type WindowPlan } from "@millrace/ops";
import { type Partition, PartitionWriter, partitionRows, readPartition } from "../../exchange/exchange.ts";
import type { Run } from "../../exchange/runs.ts";
import { type SortedRun, writeSortedRuns } from "../../exchange/sparse-index.ts";
import { rowsOf } from "../../table/stored-table.ts";
import { RepeatFilter } from "../barriers/repeat-filter.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { readSlots, type TaskRows } from "../pipeline/pipeline-reader.ts";
import { resultLayout } from "../pipeline/window-results.ts";
import { listFirstRows } from "./first-rows.ts";
import { computeWindows } from "./partitions.ts";
import { inputLayout, numbersCopies, type WindowRef, windowPlanOf } from "./window-input.ts";

/** Results are read one block at a time, so it can be larger than a merge would allow. */
const RESULT_BLOCK_BYTES = 512 * KiB;

interface WindowInput extends WindowRef {
  readonly workflow: string;
}

const planOf = async (context: TaskContext, input: WindowInput): Promise<WindowPlan> =>
  windowPlanOf((await context.workflow(input.workflow)).program, input);

function partitionNumbers(scope: Scope, keys: readonly Vector[], rows: number, partitions: number): Int32Array {
  const numbers = scope.zeros(Int32Array, rows);
  if (keys.length === 0) return numbers;
  const parts = keys.map((key) => hashValues(scope, key as FlatVector));
  const hashes = parts.length > 1 ? hashTuples(scope, parts) : parts[0];
  kernelsOf(scope).partitionHashes(address(scope, hashes), rows, partitions, numbers.byteOffset);
  return numbers;
}

function copyNumbers(scope: Scope, ordinals: Vector): Vector {
  const isNew = keyChanges(scope, [ordinals as FlatVector]);
  const copies = scope.allocate(Int32Array, ordinals.length);
  for (let row = 0; row < copies.length; row++) copies[row] = isNew[row] ? 0 : copies[row - 1] + 1;
  return fixedVector(INT32, copies);
}

function admitted(scope: Scope, plan: WindowPlan, given: readonly Vector[]): Vector[] {
  const rows = orderedRows(scope, given[plan.order]);
  const columns = given.map((column) => flatten(scope, rows ? take(scope, column, rows) : column));
  return numbersCopies(plan) ? [...columns, copyNumbers(scope, columns[plan.ordinals])] : columns;
}

async function finish(context: TaskContext, writer: PartitionWriter): Promise<Run[]> {
  const runs = await writer.finish();
  context.keep(runs[0].object);
  return runs;
}

/** Computes the windows' inputs over some rows, and writes a run of them for each hash of the partition's keys. */
export const windowInputTask: TaskType<WindowInput & TaskRows & { readonly partitions: number }, Run[]> = {
  kind: "window-input",
  holders: ["tables", "sort"],
  async run(input, context) {
    const plan = await planOf(context, input);
    using repeats = new RepeatFilter(context, plan.label, plan.marksFirsts ? [0] : [], rowsOf(input.slices));
    const budget = () => repeats.shareOf(context.memory.reserve("sort"));
    await using writer = await PartitionWriter.open(context, input.partitions, budget);
    for await (const { scope, columns: given } of readSlots(context, input, plan.inputs)) {
      for (const columns of repeats.apply(scope, admitted(scope, plan, given), budget())) {
        const numbers = partitionNumbers(scope, columns.slice(0, plan.order), columns[0].length, input.partitions);
        await writer.append(numbers, columns);
      }
    }
    return await finish(context, writer);
  },
};

interface PartitionsInput extends WindowInput {
  readonly partitions: readonly Partition[];
}

function bucketsOf(scope: Scope, ordinals: Vector, bucketRows: number): Int32Array {
  const { values, length } = ordinals as FixedVector;
  const buckets = scope.allocate(Int32Array, length);
  kernelsOf(scope).shiftWide(address(scope, values), length, Math.log2(bucketRows), buckets.byteOffset);
  return buckets;
}

/** Sorts some partitions, and writes a run of their results for each bucket of `bucketRows` rows, a power of two. */
export const windowFramesTask: TaskType<
  PartitionsInput & { readonly buckets: number; readonly bucketRows: number },
  Run[]
> = {
  kind: "window-frames",
  holders: ["sort", "merge", "largeGroup"],
  async run(input, context) {
    const plan = await planOf(context, input);
    const { memory } = context;
    using scope = context.arena.open(plan.label);
    const [sortBytes, resultBytes] = [memory.reserve("sort"), memory.reserve("merge")];
    await using writer = await PartitionWriter.open(context, input.buckets, () => resultBytes);
    for (const partition of input.partitions) {
      const sorted = readPartition(context, partition, inputLayout(plan), () => sortBytes);
      await (plan.marksFirsts ? listFirstRows : computeWindows)(
        context,
        plan,
        sorted,
        async (columns, { start, end, results }) => {
          const [ordinals, copies] = [columns[plan.ordinals], columns.at(-1)!].map((all) =>
            slice(scope, all, start, end),
          );
          const rows = [ordinals, ...results, ...(numbersCopies(plan) ? [copies] : [])];
          await writer.append(bucketsOf(scope, ordinals, input.bucketRows), rows);
          scope.reset();
          context.advance(end - start);
        },
      );
    }
    return await finish(context, writer);
  },
};

/** Sorts each bucket of results into one run in row order. An empty bucket has none. */
export const windowOrderTask: TaskType<PartitionsInput, (SortedRun | null)[]> = {
  kind: "window-order",
  holders: ["sort"],
  async run(input, context) {
    const plan = await planOf(context, input);
    const layout = resultLayout(plan.types);
    async function* inRowOrder(bucket: Partition): AsyncGenerator<Batch> {
      const written = resultLayout(plan.types, numbersCopies(plan));
      for await (const { rows, columns } of readPartition(context, bucket, written, context.memory.grant("sort"))) {
        yield { rows, columns: columns.slice(0, layout.types.length) };
        context.advance(rows);
      }
    }
    const filled = input.partitions.filter((bucket) => partitionRows(bucket) > 0);
    const runs = await writeSortedRuns(
      context,
      filled.map((bucket) => {
        return { layout, rows: partitionRows(bucket), batches: inRowOrder(bucket), blockBytes: RESULT_BLOCK_BYTES };
      }),
    );
    if (runs.length > 0) context.keep(runs[0].object);
    return input.partitions.map((bucket) => runs[filled.indexOf(bucket)] ?? null);
  },
};
