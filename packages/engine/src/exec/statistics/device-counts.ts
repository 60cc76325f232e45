import { FLOAT64, fixedVector, MiB } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { type KeyFolder, readSorted, type SortedCounts } from "@millrace/kernels";
import type { KeyedRequest } from "@millrace/ops";
import { writeSortedRuns } from "../../exchange/sparse-index.ts";
import { batchSizes } from "../../runtime/task-memory.ts";
import type { TaskContext } from "../context.ts";
import type { KeyedPartial } from "./key-counters.ts";
import { countLayout } from "./key-counts.ts";
import { type FinishedKeys, finishOrdered, isByCount } from "./keyed-result.ts";

const MOST_READ_BYTES = 2 * MiB;

async function* batchesOf({ arena }: TaskContext, sorted: SortedCounts): AsyncGenerator<Batch> {
  using owner = arena.open("counts from the GPU");
  const bytes = Math.min(MOST_READ_BYTES, batchSizes(arena.capacity).inputBytes / 4);
  for await (const { values, weights } of readSorted(owner, sorted, bytes)) {
    using scope = owner.fork();
    const counts = scope.allocate(Float64Array, values.length);
    counts.set(weights!);
    yield { rows: values.length, columns: [values, fixedVector(FLOAT64, counts)] };
  }
}

/**
 * Ends a folder. If the device can sort its keys, they go straight into the statistic's result, or into a run where the
 * task's rows are not `complete`. Otherwise they go to the folder's consumer, and this gives undefined.
 */
export async function finishOnDevice(
  context: TaskContext,
  request: KeyedRequest,
  folder: KeyFolder,
  complete: boolean,
): Promise<{ readonly counted: KeyedPartial } | { readonly finished: FinishedKeys } | undefined> {
  using sorted = await folder.finishSorted?.(complete && isByCount(request) ? "count" : "key");
  if (!sorted) return void (await folder.finish());
  const { size: rows, valueCount, missingCount } = sorted;
  const batches = batchesOf(context, sorted);
  if (complete) return { finished: await finishOrdered(context, request, sorted, batches) };
  const runs = await writeSortedRuns(context, [{ layout: countLayout(request.statistic), rows, batches }]);
  for (const { object } of runs) context.keep(object);
  return { counted: { runs, valueCount, missingCount } };
}
