import { clamp, KiB, MiB, packEvenly, packInOrder, sumOf } from "@millrace/core";
import { MOST_GROUP_ROWS } from "@millrace/formats";
import { nodesBehind, type Program, slotRowBytes, splitIntoLanes, type TableUse } from "@millrace/ops";
import { encodeTask, type Group } from "../../exec/output/encode-task.ts";
import { plannedUse, residentBytes, semiJoinPays } from "../../exec/table-cache.ts";
import type { Capacity } from "../../runtime/task.ts";
import { plannedMemory } from "../../runtime/task-memory.ts";
import { isRemote, rowsOf, type StoredTable, slicesOf, tableRows } from "../../table/stored-table.ts";

/** Each column chunk has a cost, so small row groups are joined: up to `most` rows, if that leaves `count` for threads. */
const JOINED_GROUPS = { least: 128 * KiB, most: 512 * KiB, count: 8 };
/** However few its rows, a group is not small once a lane has this much: as with genotypes, which no other task can share. */
const LARGE_LANE_BYTES = 256 * MiB;
/** The fewest rows that are worth opening a file for, or asking storage for, and the fewest in a file that is open. */
const LEAST_READ_ROWS = { apart: 16 * KiB, nearby: 2 * KiB };
const MOST_JOINED_COLUMNS = 64;
/** About what a column takes while it is being read and written, besides its encoded pages. */
const OPEN_COLUMN_BYTES = 4 * MiB;
const LEAST_TASK_VALUES = 2 * MiB;
/** Copying a row of a column through scratch takes about as long as building this many bytes of its table. */
const COPY_COST = 1.5;
/** A request to object storage takes about as long as copying this many rows. */
const REQUEST_ROWS = MiB;
const LEAST_LARGE_TABLE_BYTES = 2 * MiB;
const MOST_SLICES = 1024;

interface Lane {
  readonly outputs: readonly number[];
  readonly tables: readonly TableUse[];
  readonly rowBytes: number;
}

export interface EncodeShare {
  readonly lanes: readonly (readonly number[])[];
  /** Positions among the parts. */
  readonly parts: readonly number[];
}

export interface EncodingSplit {
  /** The output files, as their row groups. */
  readonly parts: readonly (readonly Group[])[];
  /** These write a few columns each, over many parts, to scratch. */
  readonly pieceTasks: readonly EncodeShare[];
  /** These then write the files: they compute the other columns, and copy the pieces in. */
  readonly fileTasks: readonly EncodeShare[];
}

const tableBudget = (capacity: Capacity): number => plannedMemory(capacity, encodeTask.holders).offer("tables");

function lanesOf({ outputs }: Program, table: StoredTable, capacity: Capacity): Lane[] {
  return splitIntoLanes([...outputs.keys()], (output) => [outputs[output].slot]).map((lane) => {
    const nodes = nodesBehind(lane.map((output) => outputs[output].slot));
    const inputBytes = sumOf(nodes, (node) => (node.kind === "source" ? (table.rowBytes.get(node.name) ?? 0) : 0));
    return {
      outputs: lane.toSorted((a, b) => a - b),
      tables: nodes
        .flatMap((node) => (node.kind === "step" && node.lookup) || [])
        .map((use) => plannedUse(use, capacity)),
      // Encoded, an output takes about a quarter of what it does in a batch.
      rowBytes: inputBytes + sumOf(lane, (output) => Math.max(2, Math.floor(slotRowBytes(outputs[output].slot) / 4))),
    };
  });
}

const joinLanes = (lanes: readonly Lane[]): Lane => ({
  outputs: lanes.flatMap(({ outputs }) => outputs).sort((a, b) => a - b),
  tables: lanes.flatMap(({ tables }) => tables),
  rowBytes: sumOf(lanes, ({ rowBytes }) => rowBytes),
});

/** Row groups end where the input's do, since that keeps each dictionary in one chunk. */
function cutParts(table: StoredTable, lanes: readonly Lane[], capacity: Capacity): Group[][] {
  const { tuning } = capacity;
  // A lane of several columns is held until its row group ends, unless it is the only one and can end it early.
  const held = lanes.filter(({ outputs }) => outputs.length > 1 && lanes.length > 1);
  const heldRowBytes = held.reduce((most, { rowBytes }) => Math.max(most, rowBytes), 0);
  const heldBytes = plannedMemory(capacity, encodeTask.holders).offer("rowGroup");
  const groupRows = tuning.taskRows ?? clamp(Math.floor(heldBytes / heldRowBytes), 1, MOST_GROUP_ROWS);
  const widestLane = lanes.reduce((most, { rowBytes }) => Math.max(most, rowBytes), 1);
  const wantedRows = clamp(Math.ceil(tableRows(table) / JOINED_GROUPS.count), JOINED_GROUPS.least, JOINED_GROUPS.most);
  const smallRows = Math.min(wantedRows, Math.ceil(LARGE_LANE_BYTES / widestLane));
  const joinedRows = Math.min(groupRows, smallRows);
  const groups = packInOrder(
    slicesOf(table, groupRows),
    ({ rows }) => Math.max(rows, joinedRows / MOST_SLICES),
    joinedRows,
  );
  const partRows = tuning.taskRows ?? clamp(tableRows(table) / 64, smallRows, 16 * MiB);
  const parts = packInOrder(
    groups,
    (group) => Math.max(rowsOf(group), (partRows * group.length) / MOST_SLICES),
    partRows,
  );
  return parts.length > 0 ? parts : [[]];
}

/** Whether readers that start inside row groups would pass over more than half as many rows as the table has. */
function hasHugeGroups(parts: EncodingSplit["parts"]): boolean {
  const slices = parts.flat(2);
  return 2 * sumOf(slices, ({ start }) => start) > rowsOf(slices);
}

/** Each set of lanes loads its tables once and goes through many parts, but not so many that threads stand idle. */
function splitByColumns(lanes: readonly Lane[], parts: EncodingSplit["parts"], capacity: Capacity): EncodeShare[] {
  const rows = sumOf(parts.flat(), rowsOf);
  const budget = tableBudget(capacity);
  const total = sumOf(lanes, ({ rowBytes }) => rowBytes);
  const isOneByOne = hasHugeGroups(parts);
  const share = (lane: Lane) =>
    Math.max(residentBytes(lane.tables) / budget, (lane.rowBytes / total) * 8 * capacity.parallelism);
  return packInOrder(lanes, (lane) => (isOneByOne ? 1 : share(lane)), 1).flatMap((set) => {
    const { tables, rowBytes } = joinLanes(set);
    const forBalance = Math.max(1, Math.round((rowBytes / total) * capacity.parallelism));
    const worthwhileRows = Math.max(64 * MiB, 8 * sumOf(tables, ({ table }) => table.rows));
    const taskRows = Math.min(rows / forBalance, worthwhileRows);
    const sizeOf = (part: number) =>
      Math.max(sumOf(parts[part], rowsOf), (taskRows * parts[part].flat().length) / (4 * MOST_SLICES));
    const shared = { lanes: set.map(({ outputs }) => outputs) };
    return packEvenly([...parts.keys()], sizeOf, taskRows).map((positions) => ({ ...shared, parts: positions }));
  });
}

/**
 * The lanes to compute by columns, largest tables first: those that every thread would take longer to build than their
 * columns take to copy, and as many more as it takes for the rest to fit.
 */
function lanesWithLargeTables(lanes: readonly Lane[], rows: number, threads: number, budget: number): Lane[] {
  const sized = lanes.map((lane) => ({ lane, bytes: residentBytes(lane.tables) })).sort((a, b) => b.bytes - a.bytes);
  let left = sumOf(sized, ({ bytes }) => bytes);
  const large: Lane[] = [];
  for (const { lane, bytes } of sized) {
    const pays = bytes > LEAST_LARGE_TABLE_BYTES && bytes * (threads - 1) > COPY_COST * rows * lane.outputs.length;
    if (left <= budget && !pays) continue;
    large.push(lane);
    left -= bytes;
  }
  return large;
}

/** The widest lane, and those whose columns lie among its own, if it outweighs them. */
function lanesWithinWidest(all: readonly Lane[]): { widest: Lane; within: Set<Lane> } {
  const widest = all.reduce((most, lane) => (lane.rowBytes > most.rowBytes ? lane : most), all[0]);
  const within = all.filter(
    (lane) => lane !== widest && lane.outputs[0] < widest.outputs.at(-1)! && lane.outputs.at(-1)! > widest.outputs[0],
  );
  const isOutweighed = within.length > 0 && sumOf(within, ({ rowBytes }) => rowBytes) < widest.rowBytes;
  return { widest, within: new Set(isOutweighed ? within : []) };
}

/** Those within the widest lane that need no table join it, rather than go through scratch. */
function absorbIntoWidest(all: readonly Lane[]): Lane[] {
  const { widest, within } = lanesWithinWidest(all);
  const absorbed = new Set([...within].filter(({ tables }) => tables.length === 0));
  return all.flatMap((lane) => (lane === widest ? joinLanes([widest, ...absorbed]) : absorbed.has(lane) ? [] : lane));
}

/**
 * As many lanes as can be written one after another with their chunks in schema order. Of lanes whose columns
 * interleave, all but one must go through scratch. That one is the widest, if it outweighs those within it.
 */
function consecutiveLanes(all: readonly Lane[]): Lane[] {
  const { within } = lanesWithinWidest(all);
  const lanes = all.filter((lane) => !within.has(lane));
  const chosen: Lane[] = [];
  for (const lane of lanes.toSorted((a, b) => a.outputs.at(-1)! - b.outputs.at(-1)!))
    if (lane.outputs[0] > (chosen.at(-1)?.outputs.at(-1) ?? -1)) chosen.push(lane);
  return chosen;
}

/** Whether tasks by rows would leave threads idle, or would each have to find their place in a huge row group. */
export function splitsBadlyByRows(parts: EncodingSplit["parts"], columns: number, parallelism: number): boolean {
  if (sumOf(parts.flat(), rowsOf) * columns < 2 * LEAST_TASK_VALUES) return false;
  return parts.length < parallelism || hasHugeGroups(parts);
}

/** The lanes to encode by columns, ahead of the files. */
function lanesApart(
  lanes: readonly Lane[],
  parts: EncodingSplit["parts"],
  isBadByRows: boolean,
  table: StoredTable,
  capacity: Capacity,
) {
  const rows = tableRows(table);
  const { byColumns } = capacity.tuning;
  if (lanes.length === 1 || rows === 0 || byColumns === false) return [];
  if (byColumns || isBadByRows) return lanes;
  const copiedRows = rows + (isRemote(table) ? REQUEST_ROWS * parts.flat(2).length : 0);
  return lanesWithLargeTables(lanes, copiedRows, Math.min(parts.length, capacity.parallelism), tableBudget(capacity));
}

/**
 * Whether lanes are best read side by side. It is avoided, since their pages are then held, and that makes the
 * output's row groups small.
 */
function hasTinyReads(table: StoredTable, lanes: number): boolean {
  const [rows, groups] = [tableRows(table), slicesOf(table).length];
  // Each lane of a wide table could have to parse a footer again.
  const reads = isRemote(table) || lanes > MOST_JOINED_COLUMNS ? groups : table.files.length;
  return rows < LEAST_READ_ROWS.apart * reads || rows < LEAST_READ_ROWS.nearby * groups;
}

export function splitEncoding(program: Program, table: StoredTable, capacity: Capacity): EncodingSplit {
  const rows = tableRows(table);
  const budget = tableBudget(capacity);
  let lanes = absorbIntoWidest(lanesOf(program, table, capacity));
  const tables = lanes.flatMap((lane) => lane.tables);
  const tableBytes = residentBytes(tables);
  if (hasTinyReads(table, lanes.length)) {
    const width = clamp(
      (capacity.arenaBytes - Math.min(tableBytes, budget)) / OPEN_COLUMN_BYTES,
      1,
      MOST_JOINED_COLUMNS,
    );
    lanes = packInOrder(
      lanes,
      (lane) => Math.max(lane.outputs.length / width, residentBytes(lane.tables) / budget),
      1,
    ).map(joinLanes);
  }
  const parts = cutParts(table, lanes, capacity);
  const isBadByRows = splitsBadlyByRows(parts, program.outputs.length, capacity.parallelism);
  const large = new Set(lanesApart(lanes, parts, isBadByRows, table, capacity));
  const direct = new Set(consecutiveLanes(lanes.filter((lane) => !large.has(lane))));
  const apart = rows > 0 ? lanes.filter((lane) => !direct.has(lane)) : [];
  const others = [...direct].map(({ outputs }) => outputs);
  const threadRows = rows / capacity.parallelism;
  const rereadsTable = tableBytes > budget || tables.some((use) => semiJoinPays(use, threadRows, threadRows));
  // Reading a table again has a cost for each task, and so has finding one's place in a huge row group.
  const isCostlyToStart = apart.length === 0 && (rereadsTable || isBadByRows);
  const perTask = isCostlyToStart ? Math.ceil(parts.length / capacity.parallelism) : 1;
  return {
    parts,
    pieceTasks: splitByColumns(apart, parts, capacity),
    fileTasks: packInOrder([...parts.keys()], () => 1, perTask).map((positions) => ({
      lanes: others,
      parts: positions,
    })),
  };
}
