// An exchange regroups rows between two sets of tasks. Each of the first writes runs, and each of the second reads
// one partition of them all, in key order. There are two ways to write:
// - By number, with `PartitionWriter`, when a row's partition is known from its hash or its bucket. The reader sorts.
// - By range, with `Sorter`. The ranges are chosen afterwards, from a sample of the keys, and the reader merges.

import { clamp, fixedVector, INT32, MiB, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { SORT_BYTES_PER_ROW, slice } from "@millrace/kernels";
import type { Grant } from "../runtime/task-memory.ts";
import { groupByNumber } from "./group-by-number.ts";
import { type MergeLayout, mergeRuns } from "./merge.ts";
import { RowBuffer } from "./row-buffer.ts";
import {
  BLOCK_BYTES,
  type Run,
  readRuns,
  rowsPerBytes,
  runBytes,
  runRows,
  type SpillContext,
  SpillWriter,
} from "./runs.ts";
import { Sorter } from "./sorter.ts";
import { type Bound, boundTypes, cutRun, loadRun, rangeKeysOf, rowsBefore, type SortedRun } from "./sparse-index.ts";

/** What the tasks of one stage have written for the next. */
export type Exchange =
  | { readonly by: "number"; readonly runs: readonly (readonly Run[])[] }
  | { readonly by: "range"; readonly runs: readonly SortedRun[]; readonly bounds?: Run };

/** One reader's share of an exchange. */
export type Partition =
  | { readonly by: "number"; readonly runs: readonly Run[] }
  | (Extract<Exchange, { by: "range" }> & { readonly range: number });

/** In order. By number, `runs` has each writer's run for every partition. */
export function partitionsOf(exchange: Exchange): Partition[] {
  if (exchange.by === "range")
    return Array.from({ length: 1 + (exchange.bounds?.rows ?? 0) }, (_, range) => ({ ...exchange, range }));
  return Array.from({ length: exchange.runs[0]?.length ?? 0 }, (_, number) => ({
    by: "number",
    runs: exchange.runs.map((runs) => runs[number]).filter(({ rows }) => rows > 0),
  }));
}

/** Exact by number, and about right by range. */
export const partitionRows = (partition: Partition): number =>
  runRows(partition.runs) / (partition.by === "range" ? 1 + (partition.bounds?.rows ?? 0) : 1);

/** The memory in which a numbered partition can be sorted without spilling. */
export function sortBytesFor({ runs }: Partition): number {
  const bytes = runBytes(runs);
  return 1.125 * (bytes + Math.max(bytes, runRows(runs) * SORT_BYTES_PER_ROW)) + MiB;
}

/** These runs are read one at a time, so their blocks can be large, which wide rows need. */
const PARTITION_BLOCK_BYTES = MiB;

/** To hold more than a few blocks of each column for each partition would only leave the processor's cache. */
export const usefulBufferBytes = (partitions: number, columns: number): number =>
  Math.max(4 * MiB, partitions * clamp(columns, 8, 32) * BLOCK_BYTES);

/** Splits rows into numbered runs, keeping their order within each. */
export class PartitionWriter implements AsyncDisposable {
  readonly #context: SpillContext;
  readonly #writer: SpillWriter;
  readonly #buffer: RowBuffer;
  readonly #partitions: number;
  readonly #budget: Grant;

  static async open(context: SpillContext, partitions: number, budget: Grant): Promise<PartitionWriter> {
    return new PartitionWriter(context, await SpillWriter.open(context), partitions, budget);
  }

  private constructor(context: SpillContext, writer: SpillWriter, partitions: number, budget: Grant) {
    this.#context = context;
    this.#writer = writer;
    this.#buffer = new RowBuffer(context.arena, "partitioning");
    this.#partitions = partitions;
    this.#budget = budget;
  }

  /** `numbers` has each row's partition. */
  async append(numbers: Int32Array, columns: readonly Vector[]): Promise<void> {
    if (numbers.length === 0) return;
    this.#buffer.append([fixedVector(INT32, numbers), ...columns]);
    const usefulBytes = usefulBufferBytes(this.#partitions, columns.length);
    if (this.#buffer.peakBytes >= Math.min(this.#budget(), usefulBytes)) await this.#flush();
  }

  /** A run for each partition. */
  async finish(): Promise<Run[]> {
    await this.#flush();
    return this.#writer.finish(this.#partitions);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#buffer[Symbol.dispose]();
    await this.#writer[Symbol.asyncDispose]();
  }

  async #flush(): Promise<void> {
    if (this.#buffer.rows === 0) return;
    using scope = this.#context.arena.open("partitioning");
    const { starts, columns, between } = groupByNumber(scope, this.#buffer, this.#partitions);
    const step = rowsPerBytes(columns, PARTITION_BLOCK_BYTES);
    using block = scope.fork();
    for (let number = 0; number < this.#partitions; number++) {
      for (let start = starts[number]; start < starts[number + 1]; start += step) {
        const rows = between(block, start, Math.min(start + step, starts[number + 1]));
        await this.#writer.append(number, rows, PARTITION_BLOCK_BYTES);
        block.reset();
      }
    }
  }
}

async function* mergeRange(
  context: SpillContext,
  { runs, bounds, range }: Extract<Partition, { by: "range" }>,
  layout: MergeLayout,
  budget: Grant,
): AsyncGenerator<Batch, void, undefined> {
  using held = context.arena.open("merging");
  using scope = held.fork();
  const keys = bounds?.rows ? await loadRun(context, held, bounds, boundTypes(layout)) : [];
  const [from, to] = [range - 1, range].map((at): Bound | undefined =>
    at >= 0 && at < (bounds?.rows ?? 0) ? keys.map((key) => slice(held, key, at, at + 1)) : undefined,
  );
  const parts: Run[] = [];
  for (const run of runs) parts.push(await cutRun(context, run, layout, from, to));
  for await (const { rows, columns } of mergeRuns(context, parts, layout, budget())) {
    const start = from ? rowsBefore(columns, rangeKeysOf(layout), from) : 0;
    const end = to ? rowsBefore(columns, rangeKeysOf(layout), to) : rows;
    if (start < end) yield { rows: end - start, columns: columns.map((column) => slice(scope, column, start, end)) };
    if (end < rows) return;
    scope.reset();
  }
}

/** A partition's rows in the order of the layout's keys, within a budget. Ties keep the order of the writers. */
export async function* readPartition(
  context: SpillContext,
  partition: Partition,
  layout: MergeLayout,
  budget: Grant,
): AsyncGenerator<Batch, void, undefined> {
  if (partition.by === "range") return yield* mergeRange(context, partition, layout, budget);
  await using sorter = new Sorter(context, "ordering rows", layout, budget, runRows(partition.runs));
  for await (const { columns } of readRuns(context, partition.runs, layout.types)) await sorter.append(columns);
  yield* sorter.sorted();
}
