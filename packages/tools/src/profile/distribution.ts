import { type FixedVector, isFloat, isNumeric } from "@millrace/core";
import type { Weighted } from "@millrace/kernels";
import { numbersOf, type ValueStatistic } from "@millrace/ops";

const MOST_BINS = 48;
const MOST_OCTAVES = 128;

/** Counts by a whole number. */
export type Counts = Record<number, number>;

/** Equal bins whose width is `2 ** level`: the least that covers the range, however the values arrive. */
export type Grid = { min: number; max: number; level: number; counts: Counts };

/** A column's scalars or list elements. The histograms are of finite numbers. */
export type Distribution = {
  count: number;
  missing: number;
  grid: Grid | null;
  /** By `floor(log2(1 + |x|))`, with the sign of x: for columns with a long tail. */
  octaves: Counts;
};

export function addCount(counts: Counts, key: number, count: number): void {
  if (count > 0) counts[key] = (counts[key] ?? 0) + count;
}

export function addCounts(into: Counts, from: Counts): Counts {
  for (const [key, count] of Object.entries(from)) addCount(into, Number(key), count);
  return into;
}

/** A bin's number. The quotient of a tiny negative number would round to zero. */
const binOf = (x: number, width: number): number => Math.floor(x / width) || (x < 0 ? -1 : 0);

function levelFor(min: number, max: number, least: number): number {
  let level = Math.max(least, Math.ceil(Math.log2(Math.max(-min, max))) - 40);
  while (binOf(max, 2 ** level) - binOf(min, 2 ** level) >= MOST_BINS) level++;
  return level;
}

export function coarsened({ counts, level }: Grid, to: number): Counts {
  const coarse: Counts = {};
  for (const [key, count] of Object.entries(counts)) addCount(coarse, binOf(Number(key), 2 ** (to - level)), count);
  return coarse;
}

export function mergeGrids(a: Grid | null, b: Grid | null): Grid | null {
  if (!a || !b) return a ?? b;
  const [min, max] = [Math.min(a.min, b.min), Math.max(a.max, b.max)];
  const level = levelFor(min, max, Math.max(a.level, b.level));
  return { min, max, level, counts: addCounts(coarsened(a, level), coarsened(b, level)) };
}

function addNumbers(state: Distribution, numbers: ArrayLike<number>, { values, weights }: Weighted): void {
  const { valid } = values;
  let [min, max] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (let row = 0; row < numbers.length; row++) {
    if ((valid && !valid[row]) || !Number.isFinite(numbers[row])) continue;
    min = Math.min(min, numbers[row]);
    max = Math.max(max, numbers[row]);
  }
  if (min > max) return;
  const level = levelFor(min, max, state.grid?.level ?? (isFloat(values.type) ? -200 : 0));
  const width = 2 ** level;
  const first = binOf(min, width);
  const [bins, octaves] = [new Float64Array(MOST_BINS), new Float64Array(2 * MOST_OCTAVES + 1)];
  for (let row = 0; row < numbers.length; row++) {
    const x = numbers[row];
    if ((valid && !valid[row]) || !Number.isFinite(x)) continue;
    const weight = weights ? weights[row] : 1;
    bins[binOf(x, width) - first] += weight;
    octaves[MOST_OCTAVES + Math.sign(x) * Math.min(MOST_OCTAVES, Math.floor(Math.log2(1 + Math.abs(x))))] += weight;
  }
  const counts: Counts = {};
  for (const [at, count] of bins.entries()) addCount(counts, first + at, count);
  for (const [at, count] of octaves.entries()) addCount(state.octaves, at - MOST_OCTAVES, count);
  state.grid = mergeGrids(state.grid, { min, max, level, counts });
}

export const distribution: ValueStatistic<Distribution, Distribution> = {
  over: "values",
  empty: () => ({ count: 0, missing: 0, grid: null, octaves: {} }),
  add(state, weighted, { scope }) {
    const { values, weights } = weighted;
    for (let row = 0; row < values.length; row++) {
      const weight = weights ? weights[row] : 1;
      state.count += weight;
      if (values.valid && !values.valid[row]) state.missing += weight;
    }
    if (isNumeric(values.type)) addNumbers(state, numbersOf(scope, values as FixedVector), weighted);
    return state;
  },
  merge: (a, b) => ({
    count: a.count + b.count,
    missing: a.missing + b.missing,
    grid: mergeGrids(a.grid, b.grid),
    octaves: addCounts(a.octaves, b.octaves),
  }),
  finish: (state) => state,
  save: (state) => state,
  load: (saved) => structuredClone(saved) as Distribution,
};
