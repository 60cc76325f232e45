import { usageError } from "@millrace/core";
import { isRepeatable, type KeyedRequest, nodesBehind, type StoreRequest } from "@millrace/ops";
import { listAll, type ObjectInfo, type ObjectStore } from "@millrace/storage";
import { joinStored, type StoredRows, type StoreInput, storeTask } from "../../exec/statistics/store-task.ts";
import { sidePartRows } from "../../exec/statistics/table-writer.ts";
import { importVocabularyTask } from "../../exec/statistics/vocabulary-file.ts";
import type { FittedStatistic } from "../../runtime/loaded-workflow.ts";
import { rowsOf, type Slice, SliceCursor, type StoredTable, slicesOf, tableRows } from "../../table/stored-table.ts";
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

/** The rows of each task. Each writes one part, if it can tell which rows those are and has no table to load first. */
function storeShares(
  { columns, vocabulary, checksKey }: StoreRequest,
  table: StoredTable | undefined,
  partRows: number,
): Pick<StoreInput, "slices" | "before">[] {
  if (!table) return [{ slices: [] }];
  const slots = columns.map(({ slot }) => slot);
  if (vocabulary || slots[0].rows.isChosen || !nodesBehind(slots).every(isRepeatable))
    return [{ slices: slicesOf(table) }];
  const cursor = new SliceCursor(table);
  const shares = Array.from({ length: Math.max(1, Math.ceil(tableRows(table) / partRows)) }, () =>
    cursor.take(partRows),
  );
  return shares.map((slices, at) => ({
    slices,
    before: checksKey && at > 0 ? [lastRowOf(shares[at - 1].at(-1)!)] : undefined,
  }));
}

const lastRowOf = ({ start, ordinal, rows, ...slice }: Slice): Slice => ({
  ...slice,
  start: start + rows - 1,
  ordinal: ordinal + rows - 1,
  rows: 1,
});

export const storeStage: StageCutter<"store"> = async (stage, { workflow, capacity, inputs, share }) => {
  const tables = new Map(stage.from.map((name, at) => [name, inputs[at].table!]));
  const stored = new Map(stage.stores.map(({ id }) => [id, [] as StoredRows[]]));
  const tasks: PlannedTask[] = [];
  for (const { id, from } of stage.stores) {
    const request = workflow.program.stores.get(id)!;
    const slots = request.columns.map(({ slot }) => slot);
    const table = from === undefined ? undefined : tables.get(from);
    const common = { store: id, workflow: await share(table && { table, slots }) };
    for (const rows of storeShares(request, table, sidePartRows(capacity.tuning))) {
      const size = { rows: rowsOf(rows.slices), columns: Math.max(1, slots.length) };
      tasks.push(plannedTask(storeTask, { ...common, ...rows }, size, (some) => void stored.get(id)!.push(some)));
    }
  }
  return { tasks, result: () => ({ statistics: [...stored].map(([id, shares]) => ({ id, ...joinStored(shares) })) }) };
};
