// A large table is written by several tasks, each of which takes some whole parts. Where each merged range has the rows
// of a part follows from the ranges' sizes or, for a vocabulary, from their histograms of counts.

import { sumOf } from "@millrace/core";
import type { KeyedResult } from "@millrace/ops";
import type { RunRows } from "../../exchange/sparse-index.ts";
import type { FinishedKeys } from "../../exec/statistics/keyed-result.ts";
import type { MergedRange } from "../../exec/statistics/merge-tasks.ts";
import { joinTables } from "../../exec/statistics/table-writer.ts";

/** Consecutive rows of the table that come from one range. */
interface Segment {
  readonly range: number;
  readonly rows: number;
}

/** The table's rows, in order. A vocabulary goes by descending count, and then by key, which is by range. */
function segmentsOf(ranges: readonly MergedRange[], result: KeyedResult): Segment[] {
  if (result.kind !== "ranked") return ranges.map(({ run }, range) => ({ range, rows: run.rows }));
  return ranges
    .flatMap(({ histogram }, range) => histogram.map(([count, rows]) => ({ range, count, rows })))
    .filter(({ count }) => count >= result.minCount)
    .sort((a, b) => b.count - a.count || a.range - b.range);
}

/** How many rows of each range are among the table's first `rows`. */
function rowsAmongFirst(segments: readonly Segment[], ranges: number, rows: number): number[] {
  const taken = new Array<number>(ranges).fill(0);
  for (let at = 0, left = rows; left > 0; left -= segments[at++].rows)
    taken[segments[at].range] += Math.min(left, segments[at].rows);
  return taken;
}

export const wholeRanges = (ranges: readonly MergedRange[]): RunRows[] =>
  ranges.map(({ run }) => ({ run, start: 0, end: run.rows }));

/** The rows of each task that writes the table. There are as many tasks as parts, but few more than ranges. */
export function shareTable(ranges: readonly MergedRange[], result: KeyedResult, partRows: number): RunRows[][] {
  const segments = segmentsOf(ranges, result);
  const limit = result.kind === "ranked" ? result.limit : Number.POSITIVE_INFINITY;
  const rows = Math.min(
    limit,
    sumOf(segments, (segment) => segment.rows),
  );
  const taskRows = partRows * Math.max(1, Math.floor(rows / partRows / (4 * ranges.length)));
  const cuts = Array.from({ length: Math.max(1, Math.ceil(rows / taskRows)) + 1 }, (_, at) =>
    rowsAmongFirst(segments, ranges.length, Math.min(rows, at * taskRows)),
  );
  return cuts
    .slice(1)
    .map((ends, at) =>
      ranges
        .map(({ run }, range) => ({ run, start: cuts[at][range], end: ends[range] }))
        .filter(({ start, end }) => start < end),
    );
}

/** One result from those of a table's tasks, each of which takes all other rows to be left out. */
export function joinShares(shares: readonly FinishedKeys[]): FinishedKeys {
  const [{ state }] = shares;
  if (shares.length === 1) return shares[0];
  return {
    locations: Object.assign({}, ...shares.map(({ locations }) => locations)),
    state: {
      ...state,
      leftOutCount: state.valueCount - sumOf(shares, (share) => state.valueCount - share.state.leftOutCount),
      table: joinTables(shares.map((share) => share.state.table!)),
    },
  };
}
