// The threads of one process can hash the keys of a large table together and then all probe it, rather than each build its own.

import { randomUUID } from "node:crypto";
import { arrayTypeOf, clamp, isInteger, MiB, packInOrder, sumOf } from "@millrace/core";
import { chunkBounds, type Footer, readFooter } from "@millrace/formats";
import { type KeysShape, KeyTable, MAX_ARENA_BYTES, sharedBytesFor } from "@millrace/kernels";
import { allNodesBehind, outputSlots, type Program, type SavedTable, tableName } from "@millrace/ops";
import { withReader } from "@millrace/storage";
import { fillTask } from "../../exec/fill-task.ts";
import { encodeTask } from "../../exec/output/encode-task.ts";
import { findsByHash, residentBytes, sharingKeys } from "../../exec/table-cache.ts";
import type { Capacity } from "../../runtime/task.ts";
import { plannedMemory } from "../../runtime/task-memory.ts";
import { openPruningScope } from "../../table/pruning.ts";
import { type FileRef, rowsOf, type Slice, slicesOf, tableRows } from "../../table/stored-table.ts";
import { type PlannedTask, plannedTask, type StageContext, type StageCutter, type StageWork } from "./stage-work.ts";

/** A smaller table stays in each core's cache. */
const LEAST_SHARED_ROWS = 2 ** 17;
/** What a thread builds in the time that a stage takes to start and end, and that threads take to restart and warm up. */
const BUILT_BYTES = { stage: 6 * MiB, restart: 96 * MiB };
/** Where a table has more rows than this for each that is looked up, a semi-join is as quick, and far smaller. */
const mostRowsPerKey = (threads: number): number => Math.min(4, threads / 2);
const TASKS_PER_THREAD = 4;
const TASK_ROWS = { least: 2 ** 17, most: 4 * MiB };

export const shapeOf = ({ fields, rows, keyBytes }: SavedTable): KeysShape => ({
  type: fields[0].type,
  rows,
  keyBytes,
});

/** The tables whose keys are worth sharing for some input, the largest first. Each thread must have room for the values. */
export function largeTables(program: Program, capacity: Capacity): SavedTable[] {
  const { parallelism, sharedRoom, tuning } = capacity;
  if (!sharedRoom || (parallelism === 1 && tuning.sharedRows === undefined)) return [];
  const valueRoom = plannedMemory(capacity, encodeTask.holders).offer("tables") / 2;
  const tables = allNodesBehind(outputSlots(program))
    .flatMap((node) => (node.kind === "step" && node.lookup) || [])
    .filter((use) => findsByHash(use) && use.table.rows >= (tuning.sharedRows ?? LEAST_SHARED_ROWS))
    .filter((use) => residentBytes([sharingKeys(use)]) <= valueRoom)
    .map(({ table }) => [tableName(table), table] as const);
  return [...new Map(tables).values()].sort((a, b) => b.rows - a.rows);
}

/** As many of the tables as fit, if that spares each thread more time than it costs. */
export function tablesToShare(tables: readonly SavedTable[], { parallelism, sharedRoom, tuning }: Capacity) {
  const within = (bytes: number) => {
    const taken: SavedTable[] = [];
    for (const table of tables)
      if (sharedBytesFor([...taken, table].map(shapeOf), parallelism) <= Math.min(bytes, MAX_ARENA_BYTES))
        taken.push(table);
    return taken;
  };
  const [free, most] = [within(sharedRoom!.freeBytes), within(sharedRoom!.mostBytes)];
  const spared = (some: readonly SavedTable[]) => sharedBytesFor(some.map(shapeOf), 0) * (1 - 1 / parallelism);
  if (tuning.sharedRows !== undefined || spared(most) - spared(free) > BUILT_BYTES.restart) return most;
  return spared(free) > BUILT_BYTES.stage ? free : [];
}

/** Whole numbers in a narrow range are indexed directly, which is quicker to build and to probe than any hash table. */
function isDense({ fields: [{ name, type }], rows }: SavedTable, footers: readonly Footer[]): boolean {
  if (!isInteger(type) || !arrayTypeOf(type)) return false;
  using scope = openPruningScope();
  const ends = footers.flatMap((footer) =>
    footer.groupRows.flatMap((_, group) => chunkBounds(scope, footer, footer.field(name)!, group).range ?? [NaN]),
  );
  const [least, greatest] = [Math.min, Math.max].map((pick) => ends.map(Number).reduce((a, b) => pick(a, b)));
  return greatest - least < KeyTable.lookupBytesFor(type, rows, 0) / 4;
}

/** The slices of a table's keys, or undefined if it is dense. */
async function sparseSlices(table: SavedTable, { store, workflow }: StageContext): Promise<Slice[] | undefined> {
  const refs: FileRef[] = table.parts.map(({ file }) => workflow.tables[file]);
  const footers = await Promise.all(
    refs.map((ref) => withReader(store, ref, (reader) => readFooter(reader, ref.seal))),
  );
  if (isDense(table, footers)) return undefined;
  return slicesOf({ files: refs.map((ref, at) => ({ ref, groupRows: footers[at].groupRows })) });
}

function fillTasks(
  slices: ReadonlyMap<SavedTable, readonly Slice[]>,
  { parallelism, tuning }: Capacity,
): PlannedTask[] {
  const all = [...slices].flatMap(([table, own]) =>
    own.map((slice) => ({ name: tableName(table), key: table.fields[0], slices: [slice] })),
  );
  const rowsIn = ({ slices }: (typeof all)[number]) => rowsOf(slices);
  const evenRows = sumOf(all, rowsIn) / (TASKS_PER_THREAD * parallelism);
  const attempt = randomUUID();
  return packInOrder(all, rowsIn, tuning.taskRows ?? clamp(evenRows, TASK_ROWS.least, TASK_ROWS.most)).map((parts) =>
    plannedTask(fillTask, { attempt, parts }, { rows: sumOf(parts, rowsIn), columns: 1 }, () => {}),
  );
}

const NO_WORK: StageWork = { tasks: [], result: () => ({}) };

export const shareTablesStage: StageCutter<"share-tables"> = async ({ wantedRows = Infinity }, context) => {
  const { workflow, capacity, inputs } = context;
  const keys = Math.min(wantedRows, tableRows(inputs[0].table!));
  const wanted = largeTables(workflow.program, capacity).filter(
    ({ rows }) => rows <= mostRowsPerKey(capacity.parallelism) * keys || capacity.tuning.sharedRows !== undefined,
  );
  // Before any footer is read.
  if (tablesToShare(wanted, capacity).length === 0) return NO_WORK;
  const slices = await Promise.all(wanted.map((table) => sparseSlices(table, context)));
  const chosen = tablesToShare(
    wanted.filter((_, at) => slices[at]),
    capacity,
  );
  const tasksFor = (tables: readonly SavedTable[]) =>
    fillTasks(new Map(tables.map((table) => [table, slices[wanted.indexOf(table)]!])), capacity);
  if (chosen.length === 0) return NO_WORK;
  if (!context.shareTables) return { tasks: tasksFor(chosen), result: () => ({ sharedTables: chosen }) };
  const isFilled = await context.shareTables(new Map(chosen.map((table) => [tableName(table), shapeOf(table)])));
  if (!isFilled) return NO_WORK;
  return {
    tasks: tasksFor(chosen.filter((table) => !isFilled(tableName(table)))),
    result: () => ({ sharedTables: chosen.filter((table) => isFilled(tableName(table))) }),
  };
};
