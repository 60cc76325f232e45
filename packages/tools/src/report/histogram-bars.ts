// Joins the bins of profiles into few enough bars to draw. No bar cuts a bin, so each has an exact count.
import { sumOf } from "@millrace/core";
import { binStart, type SparseBins, widenBins } from "@millrace/kernels";
import type { NumberSummary } from "./number-summary.ts";

const MOST_BARS = 32;
/** The shift at which a bin reaches from one power of two to the next. */
const OCTAVE_SHIFT = 52;
/** A logarithmic axis spans no more than this ratio. Smaller values go into the bars beside 0. */
const MOST_RATIO = 2 ** 64;

/** The values from `start` up to, but not including, `end`. */
export interface Bar {
  readonly start: number;
  readonly end: number;
  /** For each dataset, its share of that one's values. */
  readonly shares: number[];
}

export interface Bars {
  readonly bars: readonly Bar[];
  /** Set if the bars double in width, from this size on. */
  readonly logFrom?: number;
}

type Span = readonly [start: number, end: number];

/** The finite bins of each dataset, as bars of their own. */
const narrowBars = (all: readonly (SparseBins | undefined)[]): Bar[] =>
  all.flatMap((bins, series) => {
    const total = sumOf(bins?.counts ?? [], Number);
    return (bins?.keys ?? [])
      .map((key, at) => ({
        start: binStart(key, bins!.shift),
        end: Math.min(Number.MAX_VALUE, binStart(key + 1, bins!.shift)),
        shares: all.map((_, other) => (other === series ? bins!.counts[at] / total : 0)),
      }))
      .filter(({ start }) => Number.isFinite(start));
  });

function joined(narrow: readonly Bar[], spanOf: (bar: Bar) => Span): Bar[] {
  const bars = new Map<number, Bar>();
  for (const bar of narrow) {
    const [start, end] = spanOf(bar);
    const earlier = bars.get(start)?.shares;
    bars.set(start, { start, end, shares: bar.shares.map((share, series) => share + (earlier?.[series] ?? 0)) });
  }
  return [...bars.values()].sort((a, b) => a.start - b.start);
}

const weightOf = ({ shares }: Bar): number => sumOf(shares, Number);

/** The size that this share of the values other than 0 stay below. */
function magnitudeAt(narrow: readonly Bar[], share: number): number {
  const sorted = narrow.filter(({ start }) => start !== 0).sort((a, b) => Math.abs(a.start) - Math.abs(b.start));
  let left = share * sumOf(sorted, weightOf);
  for (const bar of sorted) {
    left -= weightOf(bar);
    if (left <= 0) return Math.abs(bar.start);
  }
  return 0;
}

function linearBars(narrow: readonly Bar[], span: number, least: number): Bar[] {
  const widest = Math.max(...narrow.map(({ start, end }) => end - start));
  const width = 2 ** Math.ceil(Math.log2(Math.max(span / MOST_BARS, widest, least)));
  return joined(narrow, ({ start }) => {
    // The quotient of a tiny negative number would round to zero.
    const place = Math.floor(start / width) || (start < 0 ? -1 : 0);
    return [place * width, Math.min(Number.MAX_VALUE, (place + 1) * width)];
  });
}

function logBars(all: readonly (SparseBins | undefined)[], smallest: number, largest: number): Bars {
  const wanted = Math.max(smallest, largest / MOST_RATIO);
  const doublings = Math.max(0, Math.ceil(Math.log2(Math.log2(largest / wanted) / MOST_BARS)) || 0);
  const shift = Math.max(OCTAVE_SHIFT + doublings, ...all.map((bins) => bins?.shift ?? 0));
  const narrow = narrowBars(all.map((bins) => bins && widenBins([bins], shift)));
  // The edge of a bin, whose exponent is a multiple of this.
  const octaves = 2 ** (shift - OCTAVE_SHIFT);
  const logFrom = binStart(Math.max(1, Math.floor((Math.floor(Math.log2(wanted)) + 1023) / octaves)), shift);
  const bars = joined(narrow, ({ start, end }) =>
    start < -logFrom || start >= logFrom ? [start, end] : start < 0 ? [-logFrom, 0] : [0, logFrom],
  );
  return { bars, logFrom };
}

/** Equal bars, or doubling ones where a long tail would crowd most values into a few. Infinities are left out. */
export function barsOf(summaries: readonly (NumberSummary | undefined)[]): Bars | undefined {
  const all = summaries.map((summary) => summary?.bins);
  const narrow = narrowBars(all);
  if (narrow.length === 0) return undefined;
  const starts = narrow.map(({ start }) => start);
  const [low, high] = [Math.min(...starts), Math.max(...starts)];
  const largest = Math.max(-low, high);
  const areIntegers = summaries.every((summary) => summary?.areIntegers ?? true);
  const asLog = () => logBars(all, magnitudeAt(narrow, 0.02) || 1, largest || 1);
  if (!Number.isFinite(high - low) || all.some((bins) => bins && bins.shift > OCTAVE_SHIFT)) return asLog();
  const bars = linearBars(narrow, high - low, areIntegers ? 1 : high > low ? 0 : (largest || 1) / MOST_BARS);
  const weights = bars.map(weightOf).sort((a, b) => b - a);
  const isCrowded = sumOf(weights.slice(0, 3), Number) > 0.8 * sumOf(weights, Number);
  return isCrowded && largest > Math.max(areIntegers ? MOST_BARS : 0, 16 * magnitudeAt(narrow, 0.25))
    ? asLog()
    : { bars };
}
