// What a fit notes of its input columns, for the report to compare later data with. No operator reads it.
import type { Json } from "@millrace/core";
import { mergeBins, type SparseBins } from "@millrace/kernels";
import { moments, range, type ValueStatistic } from "@millrace/ops";

export const PROFILE_DETAILS = ["standard", "all-columns", "no-top-values", "none"] as const;
/** How much of a profile a fit keeps. */
export type ProfileDetail = (typeof PROFILE_DETAILS)[number];

const MOST_BINS = 256;
export const MOST_TOP_VALUES = 64;

/** A value is known by its hash, so that a long one can be cut short. */
export type CountedValue = readonly [hash: number, text: string, count: number];

/** Counts that come from a sample are scaled up to all the rows. A list counts by its elements. */
export interface ColumnProfile {
  /** Missing values included. */
  readonly count: number;
  readonly missing: number;
  /** For numbers, as the statistics `range` and `moments` save them. */
  readonly range?: Json;
  readonly sums?: Json;
  /** See `packBins`. */
  readonly bins?: string;
  /** For text and booleans: the most frequent of `total` values, most frequent first. */
  readonly top?: { readonly total: number; readonly values: readonly CountedValue[] };
  /** Where `top` counts a baseline's values: the other frequent ones, with their shares of a sample. */
  readonly newcomers?: readonly (readonly [hash: number, text: string, share: number])[];
  /** Set if `sums`, `bins` and `top` come from only some rows. */
  readonly sample?: {
    readonly rows: number;
    /** How many independent draws they are worth. A run of neighbouring rows is one. */
    readonly draws: number;
    /** Set if no other rows were read, so that the counts and the range come from the sample too. */
    readonly isAllRead?: true;
  };
}

export interface InputProfile {
  readonly detail: Exclude<ProfileDetail, "none">;
  readonly columns: readonly (ColumnProfile & { readonly name: string })[];
}

/** As one line of `workflow.json`: the shift, and then each bin's key, less the one before it, and its count. */
export function packBins({ shift, keys, counts }: SparseBins, scale = 1): string {
  let text = String(shift);
  // The difference of two keys may have 53 bits, which is still exact.
  for (let at = 0; at < keys.length; at++) text += ` ${keys[at] - (at > 0 ? keys[at - 1] : 0)}:${counts[at] * scale}`;
  return text;
}

export function unpackBins(text: string): SparseBins {
  const [shift, ...numbers] = text.split(/[ :]/).map(Number);
  const [keys, counts]: number[][] = [[], []];
  for (let at = 0; at < numbers.length; at += 2) {
    keys.push((keys.at(-1) ?? 0) + numbers[at]);
    counts.push(numbers[at + 1]);
  }
  return { shift, keys, counts };
}

/** Ties go by hash, so that the order does not depend on how the rows were split. */
export function addUpValues(lists: readonly (readonly CountedValue[])[]): CountedValue[] {
  const all = new Map<number, CountedValue>();
  for (const list of lists) {
    for (const value of list) {
      const earlier = all.get(value[0]);
      all.set(value[0], earlier ? [value[0], earlier[1], earlier[2] + value[2]] : value);
    }
  }
  return [...all.values()].sort((a, b) => b[2] - a[2] || a[0] - b[0]);
}

function mergeSaved<State>(statistic: ValueStatistic<State>, a: Json | undefined, b: Json | undefined) {
  if (a === undefined || b === undefined) return a ?? b;
  return statistic.save(statistic.merge(statistic.load(a), statistic.load(b)));
}

/** Merges all but the top values and the sample. */
export function mergeCounts(a: ColumnProfile, b: ColumnProfile, mostBins: number): ColumnProfile {
  return {
    count: a.count + b.count,
    missing: a.missing + b.missing,
    range: mergeSaved(range, a.range, b.range),
    sums: mergeSaved(moments, a.sums, b.sums),
    bins: a.bins && b.bins ? packBins(mergeBins([a.bins, b.bins].map(unpackBins), mostBins)) : (a.bins ?? b.bins),
  };
}

/** Rows of two samples stand for different numbers of rows, so together they are worth Kish's effective sample size. */
function mergeSamples(a: ColumnProfile, b: ColumnProfile): ColumnProfile["sample"] {
  if (!a.sample && !b.sample) return undefined;
  const squaredWeights = ({ count, sample }: ColumnProfile) =>
    sample ? count ** 2 / Math.max(1, sample.draws) : count;
  return {
    rows: (a.sample?.rows ?? a.count) + (b.sample?.rows ?? b.count),
    draws: Math.floor((a.count + b.count) ** 2 / (squaredWeights(a) + squaredWeights(b) || 1)),
    isAllRead: a.sample?.isAllRead ?? b.sample?.isAllRead,
  };
}

/** Columns get fewer bins where there are many, so that the profile stays small. */
export const binsForEach = (columns: number): number => (columns > 512 ? MOST_BINS / 4 : MOST_BINS);

/** The profile after an update. A column that the new rows' profile lacks stays as it was. */
export function extendProfile(old: InputProfile, added: InputProfile): InputProfile {
  const byName = new Map(added.columns.map((column) => [column.name, column]));
  const columns = old.columns.map((a) => {
    const b = byName.get(a.name);
    if (!b) return a;
    const tops = [a.top ?? [], b.top ?? []].flat();
    const top = tops[0] && {
      total: tops[0].total + (tops[1]?.total ?? 0),
      values: addUpValues(tops.map(({ values }) => values)).slice(0, MOST_TOP_VALUES),
    };
    return { name: a.name, ...mergeCounts(a, b, binsForEach(old.columns.length)), top, sample: mergeSamples(a, b) };
  });
  return { detail: old.detail, columns };
}
