import { clamp, groupBy, MiB, packInOrder, sumOf } from "@millrace/core";
import { fileRows, type Job, type StoredTable, withSelections } from "@millrace/engine";
import type { DataFile } from "../common/snapshot.ts";
import { deleteTask } from "./tasks.ts";

/** A task holds a bit for each of its rows. */
const MOST_TASK_ROWS = 64 * MiB;
const MOST_TASK_FILES = 256;

/** The table without its deleted rows. `files` describe the table's own, in the same order. */
export async function withoutDeleted(job: Job, table: StoredTable, files: readonly DataFile[]): Promise<StoredTable> {
  const rowsOf = (at: number) => fileRows(table.files[at]);
  const affected = [...files.keys()].filter((at) => files[at].vector || files[at].deletes);
  if (affected.length === 0) return table;
  // Files that share their delete files go together, so that each of those is read few times.
  const groups = groupBy(affected, (at) => files[at].deletes?.shared);
  const totalRows = sumOf(affected, rowsOf);
  const taskRows = clamp(totalRows / job.capacity.parallelism, MiB, MOST_TASK_ROWS);
  const tasks = [...groups.values()].flatMap((group) =>
    packInOrder(group, (at) => Math.max(rowsOf(at), taskRows / MOST_TASK_FILES), taskRows),
  );
  const results = [...table.files];

  async function run(task: readonly number[]): Promise<void> {
    const targets = task.map((at) => {
      const { vector, deletes: { sequence = 0, path = "" } = {} } = files[at];
      return { ...table.files[at], vector, sequence, path };
    });
    const earliest = Math.min(...targets.map(({ sequence }) => sequence));
    const deletes = [...(files[task[0]].deletes?.shared ?? []), ...task.flatMap((at) => files[at].deletes?.own ?? [])];
    const input = { files: targets, deletes: deletes.filter(({ through }) => earliest <= through) };
    const selections = await job.run(deleteTask, input, sumOf(task, rowsOf));
    for (const [place, at] of task.entries()) results[at] = withSelections(table.files[at], selections[place]);
  }

  job.meter.showProgress("apply deletes", totalRows);
  await job.all(tasks.map(run));
  return { ...table, files: results };
}
