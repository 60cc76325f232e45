import { MiB, type Vector } from "@millrace/core";
import { type Compression, QUICK_SNAPPY } from "@millrace/formats";
import { type BarrierPlan, PartialGroups } from "@millrace/ops";
import { type Partition, readPartition } from "../../exchange/exchange.ts";
import { blockBytesFor } from "../../exchange/merge.ts";
import { rowsPerBytes } from "../../exchange/runs.ts";
import { Sorter } from "../../exchange/sorter.ts";
import type { SortedRun } from "../../exchange/sparse-index.ts";
import type { Grant } from "../../runtime/task-memory.ts";
import { writeParquetFile } from "../../table/parquet-sink.ts";
import { rowsOf, type StoredFile } from "../../table/stored-table.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { readSlots, type TaskRows } from "../pipeline/pipeline-reader.ts";
import { type BarrierRef, barrierPacking, barrierPlanOf } from "./barrier-input.ts";
import { fusedOutputs } from "./fused-steps.ts";
import { aggregateGroups } from "./grouping.ts";
import { aggregateByHash, partialLayout } from "./hash-aggregation.ts";
import { RepeatFilter } from "./repeat-filter.ts";

/** Smaller runs are sorted faster, in the processor's cache, but each adds to the cost of merging. */
const quickRunBytes = (columns: number): number => Math.max(24, 2 * columns) * MiB;
const REPEATED_BATCH_BYTES = MiB / 4;

type Rows = AsyncIterable<readonly Vector[]>;

interface BarrierInput extends BarrierRef {
  readonly workflow: string;
  /** Set when it computes the workflow's outputs from the barrier's fields, and writes those. */
  readonly output?: { readonly uri: string; readonly compression: Compression };
}

const planOf = async (context: TaskContext, input: BarrierInput): Promise<BarrierPlan> =>
  barrierPlanOf((await context.workflow(input.workflow)).program, input);

async function writeFields(context: TaskContext, { workflow, output }: BarrierInput, plan: BarrierPlan, rows: Rows) {
  const loaded = await context.workflow(workflow);
  const fields = output ? loaded.program.outputs : plan.fields;
  const target = output ?? { uri: context.newUri(), codec: QUICK_SNAPPY };
  const file = await writeParquetFile(context, { ...target, fields }, async (sink) => {
    for await (const columns of output ? fusedOutputs(context, loaded, plan, rows) : rows) await sink.append(columns);
  });
  if (!output) context.addSpilled(file.ref.size);
  return file;
}

export interface SortInput extends BarrierInput, TaskRows {
  /** The number of runs that can be merged without a further level. */
  readonly mostRuns: number;
  /** The memory that a merge will have for its runs. */
  readonly mergeBytes: number;
}

async function sortRows(context: TaskContext, plan: BarrierPlan, input: SortInput, budget: Grant) {
  const leastRows = rowsOf(input.slices) / input.mostRuns;
  const firstsBy = plan.takesFirstArrivals ? plan.keys.map(({ column }) => column) : [];
  using repeats = new RepeatFilter(context, plan.barrier.label, firstsBy, rowsOf(input.slices));
  const share = () => repeats.shareOf(budget());
  const packing = barrierPacking(plan);
  await using sorter = new Sorter(context, plan.barrier.label, packing.layout, share);
  let chosen: number | undefined;
  // The first run says how many there will be.
  const blockBytes = () => {
    chosen ??= blockBytesFor(input.mergeBytes, (1 + rowsOf(input.slices)) / (1 + sorter.buffered.rows));
    return chosen;
  };
  for await (const { scope, columns } of readSlots(context, input, plan.inputs)) {
    for (const rows of repeats.apply(scope, plan.admit(scope, columns), share()))
      for (const packed of packing.pack(scope, rows)) await sorter.append(packed.columns);
    if (sorter.buffered.peakBytes >= quickRunBytes(plan.inputs.length) && sorter.buffered.rows >= leastRows)
      await sorter.spill(blockBytes());
  }
  return await sorter.takeRuns(blockBytes());
}

function kept(context: TaskContext, runs: SortedRun[]): SortedRun[] {
  for (const { object } of runs) context.keep(object);
  return runs;
}

/** Computes a barrier's inputs over some rows, and writes them as sorted runs. */
export const sortTask: TaskType<SortInput, SortedRun[]> = {
  kind: "sort",
  holders: ["tables", "sort"],
  run: async (input, context) =>
    kept(context, await sortRows(context, await planOf(context, input), input, context.memory.grant("sort"))),
};

export interface AggregateOutput {
  readonly runs: SortedRun[];
  /** Whether the runs hold groups, and not rows. */
  readonly isPartial: boolean;
}

/** Writes runs of the groups of some rows or, if there prove to be too many, does what `sortTask` does. */
export const aggregateTask: TaskType<SortInput, AggregateOutput> = {
  kind: "aggregate",
  holders: ["tables", "counts"],
  async run(input, context) {
    const plan = await planOf(context, input);
    const groups = await aggregateByHash(context, plan, input, input.mergeBytes);
    const runs = groups ?? (await sortRows(context, plan, input, context.memory.grant("counts")));
    return { runs: kept(context, runs), isPartial: groups !== undefined };
  },
};

export interface MergeInput extends BarrierInput {
  readonly partition: Partition;
  /** Set if its rows are groups that were aggregated by hash. */
  readonly isPartial?: boolean;
}

async function* finishedGroups(context: TaskContext, plan: BarrierPlan, partition: Partition): Rows {
  using scope = context.arena.open(plan.barrier.label);
  const partial = PartialGroups.of(plan)!;
  const budget = context.memory.grant("merge");
  for await (const { rows, columns } of readPartition(context, partition, partialLayout(partial), budget)) {
    yield partial.finish(scope, columns);
    scope.reset();
    context.advance(rows);
  }
}

/** Merges one key range of all the runs, and writes the barrier's fields for it. */
export const mergeTask: TaskType<MergeInput, StoredFile> = {
  kind: "merge",
  holders: ["merge", "largeGroup", "rowGroup"],
  async run(input, context) {
    const plan = await planOf(context, input);
    const isGrouped = plan.barrier.groupKeys > 0;
    const budget = context.memory.grant("merge");
    if (!isGrouped || input.isPartial) context.memory.reserve("largeGroup", 0);
    if (input.isPartial) return writeFields(context, input, plan, finishedGroups(context, plan, input.partition));
    async function* sorted(): Rows {
      const packing = barrierPacking(plan);
      const packed = readPartition(context, input.partition, packing.layout, budget);
      for await (const { rows, columns } of packing.unpack(context.arena, packed)) {
        yield isGrouped ? columns : plan.select(columns);
        context.advance(rows);
      }
    }
    return writeFields(context, input, plan, isGrouped ? aggregateGroups(context, plan, sorted()) : sorted());
  },
};

/** Writes the fields of a barrier that repeats rows, for some of them. */
export const repeatTask: TaskType<BarrierInput & TaskRows, StoredFile> = {
  kind: "repeat",
  holders: ["tables", "rowGroup"],
  async run(input, context) {
    const plan = await planOf(context, input);
    async function* repeated(): Rows {
      using scope = context.arena.open(plan.barrier.label);
      for await (const { columns } of readSlots(context, input, plan.inputs)) {
        for (const fields of plan.repeated(scope, columns, rowsPerBytes(columns, REPEATED_BATCH_BYTES))) {
          yield fields;
          scope.reset();
          // Progress counts input rows, but the thread must hear of the work, which may be a million times as much.
          context.advance(0);
        }
      }
    }
    return writeFields(context, input, plan, repeated());
  },
};
