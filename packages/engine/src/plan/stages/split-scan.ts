import { clamp, GiB, KiB, MiB, packInOrder, sumOf } from "@millrace/core";
import { type Request, sourcesBehind, splitIntoLanes } from "@millrace/ops";
import type { Capacity } from "../../runtime/task.ts";
import { isRemote, type Slice, type StoredTable, slicesOf, tableRows, tasksOf } from "../../table/stored-table.ts";

/** Costs are in bytes of input, with a little added for each value. */
const VALUE_COST = 2;
const LEAST_TASK_COST = 4 * MiB;
/** Bounds the work that a crash loses. */
const MOST_TASK_COST = 2 * GiB;
/** Below this for each row group, opening files would take longer than reading them. */
const LEAST_READ_COST = { local: 256 * KiB, remote: 8 * MiB };

/** Requests that are computed together, and how their rows are split among tasks. */
export interface ScanSplit {
  readonly requests: readonly Request[];
  readonly tasks: readonly (readonly Slice[])[];
  readonly cost: number;
}

/**
 * Splits a pass by columns first: a task that sees all of a column's rows needs no merge. It splits by rows
 * where one set of columns is too large a share of the work.
 */
export function splitScan(
  requests: readonly Request[],
  table: StoredTable,
  { parallelism, arenaBytes, tuning }: Capacity,
): ScanSplit[] {
  const rows = tableRows(table);
  const groups = Math.max(1, slicesOf(table).length);
  const lanes = splitIntoLanes(requests, ({ inputs }) => inputs).map((lane) => {
    const sources = sourcesBehind(lane.flatMap(({ inputs }) => inputs));
    return { lane, cost: 1 + rows * sumOf(sources, ({ name }) => VALUE_COST + (table.rowBytes.get(name) ?? 0)) };
  });
  const total = sumOf(lanes, ({ cost }) => cost);
  const bundleCost = Math.max(LEAST_TASK_COST, LEAST_READ_COST[isRemote(table) ? "remote" : "local"] * groups);
  const mostLanes = clamp(Math.floor(arenaBytes / MiB), 1, 512);
  const bundles = packInOrder(lanes, ({ cost }) => Math.max(cost, bundleCost / mostLanes), bundleCost);

  return bundles
    .map((bundle) => {
      const cost = sumOf(bundle, (lane) => lane.cost);
      const forBalance = Math.min(Math.round((cost / total) * parallelism), Math.floor(cost / LEAST_TASK_COST));
      const taskRows = tuning.taskRows ?? Math.ceil(rows / Math.max(1, forBalance, Math.ceil(cost / MOST_TASK_COST)));
      return { requests: bundle.flatMap(({ lane }) => lane), tasks: tasksOf(table, taskRows), cost };
    })
    .sort((a, b) => b.cost - a.cost);
}
