import type { Scope, Vector } from "@millrace/core";
import type { TaskContext } from "../context.ts";
import { readSlots, type TaskRows } from "../pipeline/pipeline-reader.ts";

export interface OutputBatch {
  /** The position in the table of the first row that it came from. */
  readonly ordinal: number;
  readonly columns: readonly Vector[];
  /** Freed with the batch. */
  readonly scope: Scope;
}

/** The workflow's outputs over consecutive slices. */
export async function* readOutputs(context: TaskContext, rows: TaskRows): AsyncGenerator<OutputBatch> {
  if (rows.slices.length === 0) return;
  const { outputs } = (await context.workflow(rows.workflow)).program;
  let { ordinal } = rows.slices[0];
  for await (const { inputRows, columns, scope } of readSlots(
    context,
    rows,
    outputs.map(({ slot }) => slot),
  )) {
    if (columns[0].length > 0) yield { ordinal, columns, scope };
    ordinal += inputRows;
  }
}
