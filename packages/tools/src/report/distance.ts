// Distances between two distributions. Both are the largest difference in the share of values that some set holds: for
// numbers the values below any one point, and for categories any group of them.
import { sumOf } from "@millrace/core";
import { type SparseBins, widenBins } from "@millrace/kernels";

export interface Distance {
  /** From 0 to 1. */
  readonly value: number;
  /** What two samples of these sizes, from one distribution, exceed with no more than this probability. */
  byChance(probability: number): number;
}

/** How many independent values the baseline and the new data are each worth. */
export type Sizes = readonly [baseline: number, found: number];

export const spreadOf = ([n, m]: Sizes): number => Math.sqrt(1 / n + 1 / m);

/** The Kolmogorov-Smirnov distance, taken at the edges of the bins. It is short of the exact one by at most one bin's share. */
export function numberDistance(baseline: SparseBins, found: SparseBins, sizes: Sizes): Distance | undefined {
  const [n, m] = [baseline, found].map(({ counts }) => sumOf(counts, Number));
  if (n === 0 || m === 0) return undefined;
  const shift = Math.max(baseline.shift, found.shift);
  const [a, b] = [baseline, found].map((bins) => widenBins([bins], shift));
  let value = 0;
  for (let [i, j, belowA, belowB] = [0, 0, 0, 0]; i < a.keys.length && j < b.keys.length; ) {
    const key = Math.min(a.keys[i], b.keys[j]);
    if (a.keys[i] === key) belowA += a.counts[i++];
    if (b.keys[j] === key) belowB += b.counts[j++];
    value = Math.max(value, Math.abs(belowA / n - belowB / m));
  }
  return { value, byChance: (probability) => Math.sqrt(Math.log(2 / probability) / 2) * spreadOf(sizes) };
}

export interface Categories {
  /** The baseline's most frequent categories: how often each occurs there, and in the new data. */
  readonly listed: readonly (readonly [baseline: number, found: number])[];
  /** The same for all the categories, listed or not. */
  readonly totals: readonly [baseline: number, found: number];
  /** The baseline's count of the last category that was listed, if others were left out. */
  readonly cutoff: number;
  /** How many of the baseline's rarest values may not come again, since new data brings rare ones of its own. */
  readonly transient: number;
}

/** A category stands alone if the smaller sample should hold it this often, or if the new data is full of it. */
const LEAST_COUNT = { expected: 5, found: 20 };
/** The mean of a normal variable's size, in its standard deviations. */
const MEAN_DEVIATION = Math.sqrt(2 / Math.PI);

/**
 * The total variation distance. Categories that are too rare to compare count as one: apart, each would add its
 * noise, and two samples of a column of ids would lie far apart.
 */
export function categoryDistance(
  { listed, totals, cutoff, transient }: Categories,
  sizes: Sizes,
): Distance | undefined {
  const [n, m] = sizes;
  if (totals[0] === 0 || totals[1] === 0) return undefined;
  const pooled = (a: number, b: number) => (a * n + b * m) / (n + m);
  const common = listed.filter(([a, b]) => {
    const expected = pooled(a / totals[0], b / totals[1]) * Math.min(n, m);
    return expected >= LEAST_COUNT.expected || (b / totals[1]) * m >= LEAST_COUNT.found;
  });
  const [commonA, commonB] = [0, 1].map((side) => sumOf(common, (counts) => counts[side]));
  const [allRareA, rareB] = [totals[0] - commonA, totals[1] - commonB];
  // The new data may be a fresh sample, or may share rows with the baseline, so any part of the transient may be back.
  const matching = commonB > 0 ? (rareB * commonA) / commonB : allRareA;
  const rareA = Math.min(allRareA, Math.max(matching, allRareA - transient));
  const shares = [...common, [rareA, rareB]].map(([a, b]) => [a / (commonA + rareA), b / totals[1]]);
  const value = sumOf(shares, ([a, b]) => Math.abs(a - b)) / 2;

  const spread = spreadOf([(n * (commonA + rareA)) / totals[0], m]);
  const deviations = sumOf(shares, ([a, b]) => Math.sqrt(pooled(a, b) * (1 - pooled(a, b))));
  // Categories near the cutoff were listed because the baseline happened to have more of them than is their due.
  const least = cutoff / totals[0];
  const lucky = least > 0 ? Math.sqrt(least / n) * Math.min(3 * common.length, allRareA / cutoff / 2) : 0;
  const usual = (MEAN_DEVIATION * deviations * spread) / 2 + lucky;
  // One value moves the distance by no more than its own share, so McDiarmid's inequality bounds the rest.
  return { value, byChance: (probability) => usual + Math.sqrt(Math.log(1 / probability) / 2) * spread };
}
