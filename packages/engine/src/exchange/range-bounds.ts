import type { FixedVector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { concat, slice } from "@millrace/kernels";
import type { Grant } from "../runtime/task-memory.ts";
import type { RunLayout } from "./merge.ts";
import { type Run, readRuns, runRows, type SpillContext, writeRun } from "./runs.ts";
import { Sorter } from "./sorter.ts";
import { type Bound, indexLayout, indexOf, rowsBefore, type SortedRun } from "./sparse-index.ts";

/** A run of the distinct keys that cut the rows into at most `ranges` ranges of about one size, none of them empty. */
export async function chooseBounds(
  context: SpillContext,
  runs: readonly SortedRun[],
  layout: RunLayout,
  ranges: number,
  budget: Grant,
): Promise<Run> {
  const { types, keys } = indexLayout(layout);
  await using sorter = new Sorter(context, "sampling keys", { types, keys }, budget);
  for await (const { columns } of readRuns(context, runs.map(indexOf), types)) await sorter.append(columns);
  const total = runRows(runs);
  async function* bounds(): AsyncGenerator<Batch> {
    using scope = context.arena.open("sampling keys");
    let last: Bound | undefined;
    let [passed, due] = [0, total / ranges];
    for await (const { columns } of sorter.sorted()) {
      for (const [row, weight] of (columns.at(-1) as FixedVector<Float64Array>).values.entries()) {
        const key = () => keys.map(({ column }) => slice(scope, columns[column], row, row + 1));
        last ??= key().map((part) => concat(scope, [part]));
        if (passed >= due && rowsBefore(last, keys, key()) === 1) {
          last = key().map((part) => concat(scope, [part]));
          due = ((Math.floor((passed * ranges) / total) + 1) * total) / ranges;
          yield { rows: 1, columns: last };
        }
        passed += weight;
      }
    }
  }
  return await writeRun(context, bounds());
}
