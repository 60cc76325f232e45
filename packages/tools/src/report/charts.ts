import * as Plot from "@observablehq/plot";
import { scaleLinear, scaleLog, scaleSymlog } from "d3-scale";
import type { IdUsage } from "../profile/id-usage.ts";
import { type Bar, barsOf } from "./histogram-bars.ts";
import type { NumberSummary } from "./number-summary.ts";
import { draw } from "./plot.ts";
import { linearTicks, logTicks } from "./ticks.ts";
import { exact, percent, shareLabel, tickLabel } from "./wording.ts";

const COLOURS = ["var(--baseline)", "var(--new)"];
const SERIES = ["Baseline", "New data"];
const FRAME = { width: 320, height: 130, marginLeft: 40, marginTop: 10, marginRight: 12, marginBottom: 22 };

/** Where the tallest bar is this many times the median one, the shares get a logarithmic axis. */
const DWARFING = 40;

function shareAxis(shares: readonly number[]) {
  const sorted = [...shares].sort((a, b) => a - b);
  const common = { label: null, tickSize: 0, grid: true, tickFormat: shareLabel };
  if (sorted.at(-1)! < DWARFING * sorted[(sorted.length - 1) >> 1]) {
    const scale = scaleLinear([0, sorted.at(-1)!], [0, 1]).nice(4);
    return { ...common, type: "linear", domain: scale.domain(), ticks: scale.ticks(3) } as const;
  }
  const decades = Math.floor(1.1 - Math.log10(sorted[0]));
  const step = Math.ceil(decades / 4);
  const ticks = Array.from({ length: Math.floor(decades / step) + 1 }, (_, at) => Number(`1e${-at * step}`));
  return { ...common, type: "log", domain: [Number(`1e${-decades}`), 1], ticks } as const;
}

/** The values that a bar can hold. The outer ones end at the data's least and greatest. */
function barLabel({ start, end }: Bar, { min, max, areIntegers }: NumberSummary, isSingle: boolean): string {
  const [low, high] = [min > start ? min : start, max < end ? max : areIntegers ? end - 1 : undefined];
  const text = (value: number | bigint) => exact(value, isSingle && (value === min || value === max));
  if (high === undefined) return `${text(low)} to under ${text(end)}`;
  return high > low ? `${text(low)} to ${text(high)}` : text(low);
}

/** The baseline and the new data on the same bars. `isSingle` says that the numbers are float32. */
export function histogram(summaries: readonly (NumberSummary | undefined)[], isSingle: boolean) {
  const found = barsOf(summaries);
  if (!found) return undefined;
  const { bars, logFrom } = found;
  const present = summaries.filter((summary) => summary !== undefined);
  const areIntegers = present.every((summary) => summary.areIntegers);
  const y = shareAxis(bars.flatMap(({ shares }) => shares.filter((share) => share > 0)));
  const marginLeft = 12 + 7 * Math.max(4, ...y.ticks.map((tick) => shareLabel(tick).length));
  // An integer's tick belongs under the middle of its bar.
  const offset = areIntegers && !logFrom ? 0.5 : 0;
  const domain = [bars[0].start - offset, bars.at(-1)!.end - offset];
  const pixels = [marginLeft, FRAME.width - FRAME.marginRight];
  const place = logFrom ? scaleSymlog(domain, pixels).constant(logFrom) : scaleLinear(domain, pixels);
  const extent = [
    Math.max(bars[0].start, Math.min(...present.map(({ min }) => Number(min)))),
    Math.min(bars.at(-1)!.end, Math.max(...present.map(({ max }) => Number(max)))),
  ];
  const ticks = logFrom
    ? logTicks(extent, logFrom, place, FRAME.width)
    : linearTicks(extent, areIntegers, place, FRAME.width);
  // A bar of a long tail stays a pixel high.
  const leastShare = y.type === "linear" ? y.domain[1] / 100 : 0;
  const rectangles = bars.flatMap((bar) => {
    const [left, right] = [bar.start, bar.end].map((edge) => place(edge - offset));
    // Two datasets stand side by side in each bar's place.
    const width = (right - left - Math.min(1, (right - left) / 4)) / present.length;
    return bar.shares.flatMap((share, series) => {
      if (share === 0) return [];
      const x = left + (present.length > 1 ? series * width : 0);
      const title = `${SERIES[series]}, ${barLabel(bar, summaries[series]!, isSingle)}: ${percent(share)}`;
      return { x1: x, x2: x + width, share: Math.max(share, leastShare), fill: COLOURS[series], title };
    });
  });
  const chart = draw({
    ...FRAME,
    marginLeft,
    ariaLabel: "histogram",
    x: {
      type: "identity",
      domain: pixels,
      label: null,
      ticks: ticks.map(place),
      tickFormat: (_, at) => tickLabel(ticks[at]),
    },
    y,
    color: { type: "identity" },
    marks: [
      Plot.rect(rectangles, { x1: "x1", x2: "x2", y1: y.domain[0], y2: "share", fill: "fill", title: "title" }),
      Plot.ruleY([y.domain[0]], { strokeOpacity: 0.4 }),
    ],
  });
  const logs = [logFrom && "values", y.type === "log" && "shares"].filter(Boolean).join(" and ");
  return { chart, caption: `Distribution${logs && `, log scale for ${logs}`}` };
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
    const title = (point: (typeof points)[number]) => `Top ${exact(point.size)}: ${percent(point.share)}`;
    return [
      Plot.line(points, { x: "size", y: "share", stroke: COLOURS[series], strokeWidth: 2 }),
      Plot.dot(points, { x: "size", y: "share", fill: COLOURS[series], r: 2.5, title }),
    ];
  });
  const place = scaleLog([1, size], [FRAME.marginLeft, FRAME.width - FRAME.marginRight]);
  const ticks = size < 10 ? [1, size] : logTicks([1, size], 1, place, FRAME.width);
  return draw({
    ...FRAME,
    height: 100,
    ariaLabel: "coverage by vocabulary size",
    x: { type: "log", label: null, domain: [1, size], ticks, tickFormat: (tick: number) => tickLabel(tick) },
    y: { label: null, domain: [0, 1], ticks: [0, 0.5, 1], tickFormat: "%", tickSize: 0, grid: true },
    marks,
  });
}
