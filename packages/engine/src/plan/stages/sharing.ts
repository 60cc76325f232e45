// The threads of one process can build a large lookup table together and then all probe it, rather than each build its own.

import { randomUUID } from "node:crypto";
import { arrayTypeOf, clamp, type Field, isInteger, MiB, packInOrder, sumOf } from "@millrace/core";
import { chunkBounds, type Footer, readFooter } from "@millrace/formats";
import {
  canShareValues,
  createArena,
  KeyTable,
  MAX_ARENA_BYTES,
  sharedBytesFor,
  type TableShape,
} from "@millrace/kernels";
import { type Program, type SavedTable, type TableUse, tableUses, valuesByWidth } from "@millrace/ops";
import { eachAtOnce, withReader } from "@millrace/storage";
import { fillTask, type TableRows } from "../../exec/fill-task.ts";
import { encodeTask } from "../../exec/output/encode-task.ts";
import { findsByHash, residentBytes, sharedName } from "../../exec/table-cache.ts";
import type { Capacity } from "../../runtime/task.ts";
import { plannedMemory } from "../../runtime/task-memory.ts";
import { type FileRef, type Slice, slicesOf, tableRows } from "../../table/stored-table.ts";
import { type PlannedTask, plannedTask, type StageContext, type StageCutter, type StageWork } from "./stage-work.ts";

/** A smaller table stays in each core's cache. */
const LEAST_SHARED_BYTES = 2 * MiB;
/** What a thread builds in the time that a stage takes to start and end, and that threads take to restart and warm up. */
const BUILT_BYTES = { stage: 6 * MiB, restart: 96 * MiB };
/** Where a table has more rows than this for each that is looked up, a semi-join is as quick, and far smaller. */
const mostRowsPerKey = (threads: number): number => Math.min(4, threads / 2);
const TASKS_PER_THREAD = 4;
const TASK_ROWS = { least: 2 ** 17, most: 4 * MiB };

/** A table that the threads could share. */
interface Candidate {
  readonly name: string;
  readonly table: SavedTable;
  /** Its key, and then the values that would be shared. */
  readonly fields: readonly Field[];
  readonly shape: TableShape;
  /** Once its footers have been read. */
  readonly slices?: readonly Slice[];
}

const bytesOf = (some: readonly Pick<Candidate, "shape">[], threads = 0): number =>
  sharedBytesFor(
    some.map(({ shape }) => shape),
    threads,
  );

function candidateOf(use: TableUse): Candidate {
  const { table } = use;
  const [key] = table.fields;
  const byName = new Map(table.fields.map((field) => [field.name, field]));
  const values = valuesByWidth(use).fixed.map((name) => byName.get(name)!);
  const shape = {
    type: key.type,
    rows: table.rows,
    keyBytes: table.keyBytes,
    valueTypes: values.map(({ type }) => type),
  };
  return { name: sharedName(use), table, fields: [key, ...values], shape };
}

/** The tables that are worth sharing for some input, the largest first. Each thread must have room for its own values. */
export function largeTables(program: Program, capacity: Capacity): Candidate[] {
  const { parallelism, sharedRoom, tuning } = capacity;
  if (!sharedRoom || (parallelism === 1 && !tuning.sharesTables)) return [];
  const valueRoom = plannedMemory(capacity, encodeTask.holders).offer("tables") / 2;
  const candidates = tableUses(program)
    .filter((use) => findsByHash(use) && use.table.rows > 0 && residentBytes([{ ...use, isShared: true }]) <= valueRoom)
    .map(candidateOf)
    .filter(
      (each) => canShareValues(each.shape.valueTypes) && (tuning.sharesTables || bytesOf([each]) > LEAST_SHARED_BYTES),
    );
  return [...new Map(candidates.map((each) => [each.name, each])).values()].sort((a, b) => bytesOf([b]) - bytesOf([a]));
}

/** As many of the tables as fit, if that spares each thread more time than it costs. */
export function tablesToShare<Table extends Pick<Candidate, "shape">>(
  tables: readonly Table[],
  { parallelism, sharedRoom, tuning }: Capacity,
): Table[] {
  const within = (bytes: number) => {
    const taken: Table[] = [];
    for (const table of tables)
      if (bytesOf([...taken, table], parallelism) <= Math.min(bytes, MAX_ARENA_BYTES)) taken.push(table);
    return taken;
  };
  const [free, most] = [within(sharedRoom!.freeBytes), within(sharedRoom!.mostBytes)];
  const spared = (some: readonly Table[]) => bytesOf(some) * (1 - 1 / parallelism);
  if (tuning.sharesTables || spared(most) - spared(free) > BUILT_BYTES.restart) return most;
  return spared(free) > BUILT_BYTES.stage ? free : [];
}

/** Set if the keys seem to be whole numbers, which an array no larger than their hash table can index. */
function denseRange({ fields: [{ name, type }], rows }: SavedTable, footers: readonly Footer[]): TableShape["range"] {
  if (!arrayTypeOf(type) || !(isInteger(type) || type.kind === "float64")) return undefined;
  // V8 counts an arena's address space as memory, and would collect the heap several times over a large one.
  using scope = createArena(MiB).open("reading a table's bounds");
  const ends = footers
    .flatMap((footer) =>
      footer.groupRows.flatMap((_, group) => chunkBounds(scope, footer, footer.field(name)!, group).range ?? [NaN]),
    )
    .map(Number);
  // The kernels take four bytes to be signed.
  const limit = arrayTypeOf(type)!.BYTES_PER_ELEMENT === 4 ? 2 ** 31 : 2 ** 52;
  if (!ends.every((end) => Number.isInteger(end) && Math.abs(end) < limit)) return undefined;
  const [first, last] = [Math.min, Math.max].map((pick) => ends.reduce((a, b) => pick(a, b)));
  const slots = last - first + 1;
  return slots >= rows && 4 * slots <= KeyTable.lookupBytesFor(type, rows, 0) ? { first, slots } : undefined;
}

async function withFooters(candidate: Candidate, { store, workflow }: StageContext): Promise<Candidate> {
  const { table, shape } = candidate;
  const refs: FileRef[] = table.parts.map(({ file }) => workflow.tables[file]);
  const footers: Footer[] = [];
  await eachAtOnce(refs.entries(), async ([at, ref]) => {
    footers[at] = await withReader(store, ref, (reader) => readFooter(reader, ref.seal));
  });
  const slices = slicesOf({ files: refs.map((ref, at) => ({ ref, groupRows: footers[at].groupRows })) });
  return { ...candidate, slices, shape: { ...shape, range: denseRange(table, footers) } };
}

function fillTasks(tables: readonly Candidate[], { parallelism, tuning }: Capacity): PlannedTask[] {
  const all = tables.flatMap(({ name, fields, slices }) => slices!.map((slice) => ({ name, fields, slice })));
  const rowsIn = ({ slice }: TableRows) => slice.rows;
  const evenRows = sumOf(all, rowsIn) / (TASKS_PER_THREAD * parallelism);
  const attempt = randomUUID();
  return packInOrder(all, rowsIn, tuning.taskRows ?? clamp(evenRows, TASK_ROWS.least, TASK_ROWS.most)).map((parts) =>
    plannedTask(
      fillTask,
      { attempt, parts },
      { rows: sumOf(parts, rowsIn), columns: parts[0].fields.length },
      () => {},
    ),
  );
}

const shapesOf = (tables: readonly Candidate[]) => new Map(tables.map(({ name, shape }) => [name, shape]));

const NO_WORK: StageWork = { tasks: [], result: () => ({}) };

export const shareTablesStage: StageCutter<"share-tables"> = async ({ wantedRows = Infinity }, context) => {
  const { workflow, capacity, inputs } = context;
  const keys = Math.min(wantedRows, tableRows(inputs[0].table!));
  const wanted = largeTables(workflow.program, capacity).filter(
    ({ table }) => capacity.tuning.sharesTables || table.rows <= mostRowsPerKey(capacity.parallelism) * keys,
  );
  // Before any footer is read.
  if (tablesToShare(wanted, capacity).length === 0) return NO_WORK;
  const chosen = tablesToShare(await Promise.all(wanted.map((each) => withFooters(each, context))), capacity);
  if (chosen.length === 0) return NO_WORK;
  if (!context.shareTables)
    return { tasks: fillTasks(chosen, capacity), result: () => ({ sharedTables: shapesOf(chosen) }) };
  const isFilled = await context.shareTables(shapesOf(chosen));
  if (!isFilled) return NO_WORK;
  return {
    tasks: fillTasks(
      chosen.filter(({ name }) => !isFilled(name)),
      capacity,
    ),
    result: () => ({ sharedTables: shapesOf(chosen.filter(({ name }) => isFilled(name))) }),
  };
};
