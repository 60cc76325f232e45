import { outputSlots } from "@millrace/ops";
import type { TaskContext } from "../context.ts";
import { type PipelineBatches, readSlots, type TaskRows } from "../pipeline/pipeline-reader.ts";

/** The workflow's outputs over some slices, in batches that have rows. */
export async function* readOutputs(context: TaskContext, rows: TaskRows): PipelineBatches {
  if (rows.slices.length === 0) return;
  const { program } = await context.workflow(rows.workflow);
  for await (const batch of readSlots(context, rows, outputSlots(program)))
    if (batch.columns[0].length > 0) yield batch;
}
