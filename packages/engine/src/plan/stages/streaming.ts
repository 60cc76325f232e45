import { MiB, sumOf } from "@millrace/core";
import { outputSlots } from "@millrace/ops";
import { partitionRows } from "../../exchange/exchange.ts";
import { streamTask } from "../../exec/output/stream-task.ts";
import { rowsOf, SliceCursor, tableRows } from "../../table/stored-table.ts";
import { guessRowBytes, shardSpan } from "./arranging.ts";
import type { StreamRequest } from "./stage.ts";
import { type PlannedTask, plannedTask, type StageContext, type StageCutter, type StageWork } from "./stage-work.ts";

/** The first task is small, so that the first batch comes soon. */
const FIRST_TASK_BYTES = 4 * MiB;
const TASK_GROWTH = 8;

/** Tasks are cut as the reader nears them, by the size that earlier ones found their rows to have. */
async function inOrder({ shard, wantedRows, taskBytes }: StreamRequest, context: StageContext): Promise<StageWork> {
  const { program } = context.workflow;
  const table = context.inputs[0].table!;
  const workflow = await context.share({ table, slots: outputSlots(program) });
  const span = shardSpan(tableRows(table), shard);
  function* tasks(): Generator<PlannedTask> {
    const cursor = new SliceCursor(table, span.start, span.rows);
    let rowBytes = guessRowBytes(program, table);
    for (let most = wantedRows ?? FIRST_TASK_BYTES / rowBytes; ; most *= TASK_GROWTH) {
      const slices = cursor.take(
        context.capacity.tuning.taskRows ?? Math.ceil(Math.min(most, taskBytes / rowBytes)),
        true,
      );
      if (slices.length === 0) return;
      const size = { rows: rowsOf(slices), columns: program.outputs.length };
      yield plannedTask(streamTask, { workflow, slices }, size, ({ runs }) => {
        rowBytes = Math.max(rowBytes, runs[0].object.size / size.rows);
      });
    }
  }
  return { tasks: tasks(), rows: span.rows, result: () => ({}) };
}

async function shuffled({ workflow: { program }, inputs, share }: StageContext): Promise<StageWork> {
  const workflow = await share();
  const tasks = inputs[0].buckets!.sets.flat().flatMap((bucket) => {
    const size = { rows: partitionRows(bucket), columns: program.outputs.length };
    return size.rows > 0 ? plannedTask(streamTask, { workflow, bucket }, size, () => {}) : [];
  });
  return { tasks, rows: sumOf(tasks, ({ rows }) => rows), result: () => ({}) };
}

export const streamStage: StageCutter<"stream"> = ({ stream }, context) =>
  stream.shuffle === undefined ? inOrder(stream, context) : shuffled(context);
