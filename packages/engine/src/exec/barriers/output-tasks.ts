import { MiB, type Vector } from "@millrace/core";
import type { Compression } from "@millrace/formats";
import { slice } from "@millrace/kernels";
import type { BarrierPlan } from "@millrace/ops";
import { type Run, rowsPerBytes } from "../../exchange/runs.ts";
import { mergeAll } from "../../exchange/sorter.ts";
import { type Bound, cutRun, keyTypes, loadRun, type MarkedRun, rowsBefore } from "../../exchange/sparse-index.ts";
import type { TaskContext, TaskType } from "../../runtime/task.ts";
import { writeRowsFile } from "../../table/parquet-sink.ts";
import type { Slice, StoredFile } from "../../table/stored-table.ts";
import { planOf, readSlots, type StageRef } from "./barrier-input.ts";
import { aggregateGroups } from "./grouping.ts";
import { rangeLayout } from "./sort-tasks.ts";

type Rows = AsyncIterable<readonly Vector[]>;

/** Set when a barrier's fields are the workflow's outputs, and are written as those. */
export interface FinalFile {
  readonly uri: string;
  readonly compression: Compression;
}

interface OutputInput extends StageRef {
  readonly final?: FinalFile;
}

async function writeFile(
  context: TaskContext,
  { workflow, final }: OutputInput,
  plan: BarrierPlan,
  rows: Rows,
): Promise<StoredFile> {
  const fields = final ? (await context.workflow(workflow)).program.outputs : plan.fields;
  const target = { uri: context.newUri(), fields, groupBytes: context.arena.capacity / 6, ...final };
  const file = await writeRowsFile(context, target, async (writer) => {
    for await (const columns of rows) await writer.append(columns);
  });
  context.keep(file.ref);
  if (!final) context.addSpilled(file.ref.size);
  return file;
}

export interface MergeInput extends OutputInput {
  readonly runs: readonly MarkedRun[];
  /** The keys between ranges, if there are several, and which range this is. */
  readonly bounds?: Run;
  readonly range: number;
}

async function* rowsInRange(context: TaskContext, { runs, bounds, range }: MergeInput, plan: BarrierPlan): Rows {
  using held = context.arena.open("merging");
  using scope = held.fork();
  const layout = rangeLayout(plan);
  const keys = bounds?.rows ? await loadRun(context, held, bounds, keyTypes(layout)) : [];
  const [from, to] = [range - 1, range].map((at): Bound | undefined =>
    at >= 0 && at < (bounds?.rows ?? 0) ? keys.map((key) => slice(held, key, at, at + 1)) : undefined,
  );
  const parts: Run[] = [];
  for (const run of runs) parts.push(await cutRun(context, run, layout, from, to));
  const filled = parts.filter(({ rows }) => rows > 0);
  for await (const { rows, columns } of mergeAll(context, filled, { types: layout.types, keys: plan.keys }, 2)) {
    const start = from ? rowsBefore(columns, layout.keys, from) : 0;
    const end = to ? rowsBefore(columns, layout.keys, to) : rows;
    if (start < end) yield columns.map((column) => slice(scope, column, start, end));
    if (end < rows) return;
    scope.reset();
    context.advance(end - start);
  }
}

/** Merges one key range of all the runs, and writes the barrier's fields for it. */
export const mergeTask: TaskType<MergeInput, StoredFile> = {
  kind: "merge",
  async run(input, context) {
    context.tables.clear();
    const plan = await planOf(input, context);
    const sorted = rowsInRange(context, input, plan);
    async function* selected(): Rows {
      for await (const columns of sorted) yield plan.select(columns);
    }
    return writeFile(
      context,
      input,
      plan,
      plan.barrier.groupKeys > 0 ? aggregateGroups(context, plan, sorted) : selected(),
    );
  },
};

/** Writes the fields of a barrier that repeats rows, for some of them. */
export const repeatTask: TaskType<OutputInput & { readonly slices: readonly Slice[] }, StoredFile> = {
  kind: "repeat",
  async run(input, context) {
    const plan = await planOf(input, context);
    async function* repeated(): Rows {
      using scope = context.arena.open(plan.barrier.label);
      for await (const { columns } of readSlots(context, input.workflow, plan.inputs, input.slices)) {
        for (const fields of plan.repeated(scope, columns, rowsPerBytes(columns, MiB / 4))) {
          yield fields;
          scope.reset();
        }
      }
    }
    return writeFile(context, input, plan, repeated());
  },
};
