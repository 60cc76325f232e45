import { sumOf } from "@millrace/core";
import * as Plot from "@observablehq/plot";
import { type Counts, coarsened, type Distribution, mergeGrids } from "../profile/distribution.ts";
import type { IdUsage } from "../profile/id-usage.ts";
import { draw } from "./plot.ts";
import { compact, figure, percent } from "./wording.ts";

const COLOURS = ["var(--baseline)", "var(--new)"];
const FRAME = { width: 340, height: 130, marginLeft: 38, marginTop: 12, marginRight: 16, marginBottom: 22 };

const entriesOf = (counts: Counts) => Object.entries(counts).map(([key, count]) => [Number(key), count]);
const totalOf = (counts: Counts) => sumOf(Object.values(counts), Number);

/** Octave 0 holds (-1, 1). Bins are drawn from their key to the next, so this is the value at a key. */
const octaveEdge = (key: number): number => (key >= 0 ? 2 ** key - 1 : 1 - 2 ** (1 - key));

/** The baseline and the new data on the same bins: equal ones, or doubling ones where a tail would hide the rest. */
export function histogram(baseline: Distribution | undefined, found: Distribution | undefined) {
  const grid = mergeGrids(baseline?.grid ?? null, found?.grid ?? null);
  if (!grid) return undefined;
  const crowded =
    sumOf(
      Object.values(grid.counts)
        .sort((a, b) => b - a)
        .slice(0, 3),
      Number,
    ) / totalOf(grid.counts);
  const isLogarithmic = crowded > 0.8 && grid.level > 0;
  const edge = isLogarithmic ? octaveEdge : (key: number) => key * 2 ** grid.level;
  const bars = [baseline, found].flatMap((each, series) => {
    if (!each?.grid) return [];
    const counts = isLogarithmic ? each.octaves : coarsened(each.grid, grid.level);
    const total = totalOf(counts);
    return entriesOf(counts).map(([key, count]) => ({ key, series, share: count / total }));
  });
  // Two series stand side by side in each bin.
  const width = baseline?.grid && found?.grid ? 0.5 : 1;
  const position = isLogarithmic ? (key: number) => key : edge;
  const start = ({ key, series }: (typeof bars)[number]) => key + (width < 1 ? series * width : 0);
  const keys = bars.map(({ key }) => key);
  const [first, last] = [Math.min(...keys), Math.max(...keys) + 1];
  const step = Math.ceil((last - first) / 6);
  const octaveTicks = Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, at) => first + at * step);
  // Floats never get so few bins of width 1.
  const isFewIntegers = grid.level === 0 && last - first <= 12;
  const integerTicks = {
    ticks: [...new Set(keys)].map((key) => key + 0.5),
    tickFormat: (middle: number) => String(middle - 0.5),
  };
  const chart = draw({
    ...FRAME,
    ariaLabel: "histogram",
    x: isLogarithmic
      ? { label: null, ticks: octaveTicks, tickFormat: (key: number) => compact(octaveEdge(key)) }
      : { label: null, ...(isFewIntegers ? integerTicks : { ticks: 5 }) },
    y: { label: null, ticks: 3, tickFormat: "%", tickSize: 0, grid: true },
    marks: [
      Plot.rectY(bars, {
        x1: (bar) => position(start(bar)),
        x2: (bar) => position(start(bar) + width),
        y1: 0,
        y2: "share",
        fill: ({ series }) => COLOURS[series],
        insetRight: 0.5,
        title: ({ key, share }) => `${figure(edge(key))} to ${figure(edge(key + 1))}: ${percent(share)}`,
      }),
      Plot.ruleY([0], { strokeOpacity: 0.4 }),
    ],
    color: { type: "identity" },
  });
  return {
    chart,
    caption: `Inputs from ${figure(grid.min)} to ${figure(grid.max)}${isLogarithmic ? ", log scale" : ""}`,
  };
}

/** The share of the values that are not missing which the first 1, 2, 4 and so on of the entries cover. */
export function coverageOf({ bySize, count, missing }: IdUsage, size: number): { size: number; share: number }[] {
  let covered = 0;
  return Array.from({ length: size > 0 && count > missing ? Math.ceil(Math.log2(size)) + 1 : 0 }, (_, power) => {
    covered += bySize[power] ?? 0;
    return { size: Math.min(size, 2 ** power), share: covered / (count - missing) };
  });
}

export function coverageChart(size: number, baseline: IdUsage | undefined, found: IdUsage | undefined) {
  if (size < 2 || !(baseline ?? found)) return undefined;
  const marks = [baseline, found].flatMap((usage, series) => {
    const points = usage ? coverageOf(usage, size) : [];
    const title = (point: (typeof points)[number]) => `Top ${compact(point.size)}: ${percent(point.share)}`;
    return [
      Plot.line(points, { x: "size", y: "share", stroke: COLOURS[series], strokeWidth: 2 }),
      Plot.dot(points, { x: "size", y: "share", fill: COLOURS[series], r: 2.5, title }),
    ];
  });
  const ticks = Array.from({ length: Math.floor(Math.log10(size)) + 1 }, (_, power) => 10 ** power);
  return draw({
    ...FRAME,
    height: 110,
    ariaLabel: "coverage by vocabulary size",
    x: {
      type: "log",
      label: null,
      domain: [1, size],
      ticks: size < 10 ? [1, size] : ticks,
      tickFormat: (tick: number) => compact(tick),
    },
    y: { label: null, domain: [0, 1], ticks: [0, 0.5, 1], tickFormat: "%", tickSize: 0, grid: true },
    marks,
  });
}
