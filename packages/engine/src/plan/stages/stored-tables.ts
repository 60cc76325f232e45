import { usageError } from "@millrace/core";
import type { KeyedRequest } from "@millrace/ops";
import { listAll, type ObjectInfo, type ObjectStore } from "@millrace/storage";
import { storeTask } from "../../exec/statistics/store-task.ts";
import { importVocabularyTask } from "../../exec/statistics/vocabulary-file.ts";
import type { FittedStatistic } from "../../runtime/loaded-workflow.ts";
import { rowsOf, slicesOf } from "../../table/stored-table.ts";
import { type PlannedTask, plannedTask, type StageCutter } from "./stage-work.ts";

/** A vocabulary is one file, or a folder of numbered parts. */
async function filesAt(store: ObjectStore, uri: string): Promise<ObjectInfo[]> {
  const single = await store.stat(uri);
  const parts = single ? [single] : (await listAll(store, uri)).filter((part) => part.uri.endsWith(".parquet"));
  if (parts.length === 0) throw usageError(`The vocabulary ${uri} is not there.`);
  return parts.sort((a, b) => a.uri.localeCompare(b.uri, "en", { numeric: true }));
}

export const importStage: StageCutter<"import"> = async ({ files }, { workflow, store }) => {
  const statistics: FittedStatistic[] = [];
  const tasks = Object.entries(files).map(async ([id, uri]) => {
    const { name, statistic } = workflow.program.requests.get(id) as KeyedRequest;
    const input = { name, keyType: statistic.keyType, files: await filesAt(store, uri) };
    const size = { rows: 0, columns: 1, weight: 1 };
    return plannedTask(importVocabularyTask, input, size, (imported) => void statistics.push({ id, ...imported }));
  });
  return { tasks: await Promise.all(tasks), result: () => ({ statistics }) };
};

export const storeStage: StageCutter<"store"> = async (stage, { workflow, inputs, share }) => {
  const tables = new Map(stage.from.map((name, at) => [name, inputs[at].table!]));
  const statistics: FittedStatistic[] = [];
  const tasks: PlannedTask[] = [];
  for (const { id, from } of stage.stores) {
    const slots = workflow.program.stores.get(id)!.columns.map(({ slot }) => slot);
    const table = from === undefined ? undefined : tables.get(from);
    const input = { store: id, workflow: await share(table && { table, slots }), slices: table ? slicesOf(table) : [] };
    const size = { rows: rowsOf(input.slices), columns: Math.max(1, slots.length) };
    tasks.push(plannedTask(storeTask, input, size, (stored) => void statistics.push({ id, ...stored })));
  }
  return { tasks, result: () => ({ statistics }) };
};
