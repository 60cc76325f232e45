import { clamp, GiB, KiB, MiB, packInOrder, sumOf } from "@millrace/core";
import { isRepeatable, nodesBehind, type Slot, sourcesBehind, splitIntoLanes } from "@millrace/ops";
import type { Capacity } from "../../runtime/task.ts";
import { isRemote, type Slice, type StoredTable, slicesOf, tableRows, tasksOf } from "../../table/stored-table.ts";

/** Costs are in bytes of input, with a little added for each value. */
const VALUE_COST = 2;
const LEAST_TASK_COST = 4 * MiB;
/** Bounds the work that a crash loses. */
const MOST_TASK_COST = 2 * GiB;
/** Below this for each row group, opening files would take longer than reading them. */
const LEAST_READ_COST = { local: 256 * KiB, remote: 8 * MiB };

/** Lanes whose chunks are small are read side by side, up to this much of a row group. */
const JOINED_LANES = { cost: 512 * KiB, most: 64 };

/** A task may have this much more than one thread's share of a pass before it is split, and its counts merged. */
const SPARE_SHARE = 0.25;

/** A column that stores more bytes for each row has more distinct keys, and so a table that misses the cache. */
const countingCost = (rowBytes: number): number => rowBytes * Math.min(rowBytes, 4) ** 2;

/** The part of that which is left to a thread whose keys a card counts. */
const COUNTING_BESIDE_CARD = 0.2;

/** Merging takes three more stages, and only one with many keys is shared among the threads. */
const MERGE = { serialShare: 0.6, mostSerialCost: 384 * MiB, sharedShare: 0.15 };

/** What splitting a lane's rows adds to the pass. */
const mergingCost = (counting: number): number =>
  Math.min(MERGE.serialShare * counting, MERGE.mostSerialCost + MERGE.sharedShare * counting);

type Scanned = { readonly kind: string; readonly inputs: readonly Slot[] };

const isMeasuring = ({ kind, inputs }: Scanned): boolean => kind === "keyed" && inputs.length > 1;

/**
 * Keys that share only the columns which they measure, as those of a TargetEncoding do, each get a lane. Reading those
 * columns again from a disk costs less than holding every key's table at once, and merging each across tasks.
 */
function splitByKey<Request extends Scanned>(lane: Request[]): Request[][] {
  const measuring = lane.filter(isMeasuring);
  const measured = nodesBehind(measuring.flatMap(({ inputs }) => inputs.slice(1)));
  if (measuring.length < 2 || !measured.every(isRepeatable)) return [lane];
  const apart = splitIntoLanes(lane, ({ inputs }) => inputs.slice(0, 1));
  return apart.filter((some) => some.some(isMeasuring)).length > 1 ? apart : [lane];
}

/** A lane's `cost` of reading, its whole `time`, and the `merging` that splitting its rows would add. */
function weighLane(lane: readonly Scanned[], table: StoredTable, rows: number, hasCard: boolean | undefined) {
  const bytesBehind = (slots: readonly Slot[]) => sourcesBehind(slots).map(({ name }) => table.rowBytes.get(name) ?? 0);
  const bytes = bytesBehind(lane.flatMap(({ inputs }) => inputs));
  // What a lane measures makes its scan longer, and its keys no more.
  const keyBytes = bytesBehind(lane.flatMap(({ kind, inputs }) => (kind === "keyed" ? inputs[0] : [])));
  const cost = 1 + rows * sumOf(bytes, (each) => VALUE_COST + each);
  const counting = lane.some(({ kind }) => kind === "keyed") ? rows * sumOf(bytes, countingCost) : 0;
  const time = cost + counting * (hasCard && !lane.some(isMeasuring) ? COUNTING_BESIDE_CARD : 1);
  return { cost, time, merging: mergingCost(rows * sumOf(keyBytes, countingCost)) };
}

/** Requests that are computed together, and how their rows are split among tasks. */
export interface ScanSplit<Request> {
  readonly requests: readonly Request[];
  readonly tasks: readonly (readonly Slice[])[];
  readonly cost: number;
  readonly laneWidth: number;
}

/**
 * Splits a pass by columns first: a task that sees all of a column's rows needs no merge. It splits by rows
 * where one set of columns is too large a share of the work.
 */
export function splitScan<Request extends Scanned>(
  requests: readonly Request[],
  table: StoredTable,
  { parallelism, arenaBytes, hasCard, tuning }: Capacity,
): ScanSplit<Request>[] {
  const rows = tableRows(table);
  const groups = Math.max(1, slicesOf(table).length);
  const joined = splitIntoLanes(requests, ({ inputs }) => inputs);
  const lanes = (isRemote(table) ? joined : joined.flatMap(splitByKey)).map((lane) => ({
    lane,
    ...weighLane(lane, table, rows, hasCard),
  }));
  const totalTime = sumOf(lanes, ({ time }) => time);
  const bundleCost = Math.max(LEAST_TASK_COST, LEAST_READ_COST[isRemote(table) ? "remote" : "local"] * groups);
  const mostLanes = clamp(Math.floor(arenaBytes / MiB), 1, 512);
  const bundles = packInOrder(lanes, ({ cost }) => Math.max(cost, bundleCost / mostLanes), bundleCost);

  const weighed = bundles.map((bundle) => {
    const time = sumOf(bundle, (lane) => lane.time);
    const parts = Math.ceil((time / totalTime) * parallelism - SPARE_SHARE);
    return { bundle, parts, gain: time - time / Math.max(1, parts), merging: sumOf(bundle, (lane) => lane.merging) };
  });
  // Merges run side by side, so one that is no longer than another adds nothing.
  const paidMerging = weighed.reduce((most, { gain, merging }) => (gain > merging ? Math.max(most, merging) : most), 0);

  return weighed
    .map(({ bundle, parts, gain, merging }) => {
      const cost = sumOf(bundle, (lane) => lane.cost);
      const pays = gain > merging - paidMerging;
      const forBalance = pays ? Math.min(parts, Math.floor(cost / LEAST_TASK_COST)) : 1;
      const taskRows = tuning.taskRows ?? Math.ceil(rows / Math.max(1, forBalance, Math.ceil(cost / MOST_TASK_COST)));
      const chunkCost = Math.max(...bundle.map((lane) => lane.cost)) / groups;
      const laneWidth = clamp(Math.floor(JOINED_LANES.cost / chunkCost), 1, JOINED_LANES.most);
      return { requests: bundle.flatMap(({ lane }) => lane), tasks: tasksOf(table, taskRows), cost, laneWidth };
    })
    .sort((a, b) => b.cost - a.cost);
}
