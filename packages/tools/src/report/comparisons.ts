// Lines a baseline's counts up with those of new data, for the distances.
import { sumOf } from "@millrace/core";
import { type ColumnProfile, MOST_TOP_VALUES, unpackBins } from "@millrace/engine";
import { type Moments, moments, range } from "@millrace/ops";
import type { IdUsage } from "../profile/id-usage.ts";
import type { VocabularySummary } from "../profile/vocabulary-summary.ts";
import { categoryDistance, type Distance, numberDistance, type Sizes } from "./distance.ts";

/** The rows of the baseline and of the new data. The elements of one list are not independent, so these bound every size. */
export type Rows = Sizes;

type Counted = Pick<ColumnProfile, "count" | "missing" | "sample"> | undefined;

function sizes(
  baseline: Counted,
  found: Counted,
  rows: Rows,
  sizeOf: (counted: NonNullable<Counted>, rows: number) => number,
): Sizes {
  return [baseline ? sizeOf(baseline, rows[0]) : rows[0], found ? sizeOf(found, rows[1]) : rows[1]];
}

/** What the null shares rest on. */
export const countSizes = (baseline: Counted, found: Counted, rows: Rows): Sizes =>
  sizes(baseline, found, rows, ({ count, sample }, most) => (sample?.isAllRead ? sample.draws : Math.min(count, most)));

/** What the figures of the values that are not missing rest on. */
export const valueSizes = (baseline: Counted, found: Counted, rows: Rows): Sizes =>
  sizes(baseline, found, rows, ({ count, missing, sample }, most) => {
    const present = Math.min(count - missing, most);
    return sample ? Math.min(sample.draws, (sample.rows * present) / most) : present;
  });

const extremesOf = (column: ColumnProfile | undefined): number[] => {
  const extremes = column?.range ? range.load(column.range) : null;
  return extremes ? [Number(extremes.min), Number(extremes.max)] : [];
};

/** The range tells of an infinity that a sample missed. */
export function momentsIn(column: ColumnProfile | undefined): Moments | undefined {
  if (!column?.sums) return undefined;
  return { ...moments.finish(moments.load(column.sums)), infinite: !extremesOf(column).every(Number.isFinite) };
}

/** The sample that a baseline's mean comes from: how many values it has, and the bounds of those that it missed. */
export interface MeanSample {
  readonly values: number;
  readonly min: number;
  readonly max: number;
}

export function meanSample(
  baseline: ColumnProfile | undefined,
  found: ColumnProfile | undefined,
): MeanSample | undefined {
  if (!baseline?.sample) return undefined;
  const { sample, count, missing } = baseline;
  // Rows that were never read may hold anything that the new data does.
  const extremes = [...extremesOf(baseline), ...(sample.isAllRead ? extremesOf(found) : [])];
  return { values: sample.rows * (1 - missing / count), min: Math.min(...extremes), max: Math.max(...extremes) };
}

/** The new data must have been profiled for the baseline's top values. */
export function columnDistance(
  baseline: ColumnProfile | undefined,
  found: ColumnProfile | undefined,
  rows: Rows,
): Distance | undefined {
  const both = valueSizes(baseline, found, rows);
  if (baseline?.bins && found?.bins) return numberDistance(unpackBins(baseline.bins), unpackBins(found.bins), both);
  if (!baseline?.top || !found?.top) return undefined;
  const { values, total } = baseline.top;
  const counts = new Map(found.top.values.map(([hash, , count]) => [hash, count]));
  const listed = values.map(([hash, , count]) => [count, counts.get(hash) ?? 0] as const);
  const cutoff = values.length === MOST_TOP_VALUES ? listed.at(-1)![0] : 0;
  // Among the baseline's rare values, one that now fills the column would go unnoticed.
  let left = found.top.total - sumOf(listed, ([, count]) => count);
  for (const [, , share] of found.newcomers ?? []) {
    const count = Math.min(left, share * found.top.total);
    listed.push([0, count]);
    left -= count;
  }
  return categoryDistance({ listed, totals: [total, found.top.total], cutoff, transient: 0 }, both);
}

/** Among the values that have an id of their own. The others are the business of the unseen share. */
export function vocabularyDistance(
  { usage, transient }: VocabularySummary,
  found: IdUsage | undefined,
  rows: Rows,
): Distance | undefined {
  if (!usage || !found) return undefined;
  const [a, b] = [usage, found].map(({ count, missing, unseen }) => ({ count, missing: missing + unseen }));
  const totals = [a.count - a.missing, b.count - b.missing] as const;
  const length = Math.max(usage.ranks.length, found.ranks.length);
  const listed = Array.from({ length }, (_, rank) => [usage.ranks[rank] ?? 0, found.ranks[rank] ?? 0] as const);
  const cutoff = sumOf(usage.ranks, Number) < totals[0] ? (usage.ranks.at(-1) ?? 0) : 0;
  return categoryDistance({ listed, totals, cutoff, transient }, valueSizes(a, b, rows));
}
