import { formatCount, printable } from "@millrace/core";
import type { PlainValue } from "@millrace/ops";
import { html } from "hono/html";
import type { IdUsage } from "../profile/id-usage.ts";
import { coverageChart, coverageOf, histogram } from "./charts.ts";
import type { Check } from "./drift.ts";
import type { Finding } from "./findings.ts";
import { figure, MEASURE_NAMES, percent, shorten, valueText } from "./wording.ts";

const TOP_VALUES = 6;

export const hasDrifted = ({ checks }: Finding): boolean => checks.some(({ drifted }) => drifted);

function valueLabel(value: PlainValue): string {
  if (Array.isArray(value)) return `(${value.map(valueLabel).join(", ")})`;
  if (value instanceof Uint8Array) return `0x${Buffer.from(value).toString("hex")}`;
  if (value instanceof Date) return value.toJSON() ?? "an invalid date";
  return value === "" ? '""' : printable(String(value));
}

function checkItem(check: Check, { measuredAt }: Finding, hasData: boolean) {
  const { measure, expected, found, drifted } = check;
  if (expected === null && found === null) return "";
  const place = measure === "meanShift" && measuredAt ? ` at ${measuredAt}` : "";
  const label = measure === "unseenShare" && !hasData ? "unseen, to expect" : MEASURE_NAMES[measure] + place;
  const before = hasData && expected !== null && html`<span class="muted">${valueText(check, expected)} → </span>`;
  return html`<div><dt>${label}</dt><dd class="${drifted && "drift"}">${before}${valueText(check, hasData ? found : expected)}</dd></div>`;
}

function topValues({ values, usage, found }: NonNullable<Finding["vocabulary"]>) {
  const shareIn = (each: IdUsage | undefined, rank: number) => each && (each.ranks[rank] ?? 0) / (each.count || 1);
  const rows = values
    .map((value, rank) => ({ label: valueLabel(value), shares: [shareIn(usage, rank), shareIn(found, rank)] }))
    .sort((a, b) => (b.shares[0] ?? 0) - (a.shares[0] ?? 0))
    .slice(0, TOP_VALUES);
  const widest = Math.max(...rows.flatMap(({ shares }) => shares.map((share) => share ?? 0))) || 1;
  const bar = (share: number | undefined, series: number) =>
    share !== undefined &&
    html`<div class="bar ${series ? "new" : "baseline"}" style="width:${((100 * share) / widest).toFixed(1)}%" title="${percent(share)}"></div>`;
  const row = ({ label, shares }: (typeof rows)[number]) => {
    const share = shares[1] ?? shares[0];
    return html`<tr><td title="${shorten(label, 300)}">${shorten(label, 60)}</td><td>${shares.map(bar)}</td><td>${share === undefined ? "" : percent(share)}</td></tr>`;
  };
  return html`<figure><figcaption>Top values</figcaption><table class="values">${rows.map(row)}</table></figure>`;
}

function vocabularyFigures(vocabulary: NonNullable<Finding["vocabulary"]>) {
  const { size, usage, found } = vocabulary;
  const chart = coverageChart(size, usage, found);
  const enough = usage && coverageOf(usage, size).find(({ share }) => share >= 0.9);
  const note = enough && `: ${formatCount(enough.size)} cover ${percent(enough.share)}`;
  return html`${size > 0 && topValues(vocabulary)}${chart && html`<figure><figcaption>Coverage by vocabulary size${note}</figcaption>${chart}</figure>`}`;
}

export function card(finding: Finding, id: string, hasData: boolean) {
  const { name, type, checks, deviation, numbers, vocabulary } = finding;
  const bars = numbers && histogram(numbers.baseline, numbers.found);
  const drifted = hasDrifted(finding);
  return html`<article id="${id}" class="panel ${drifted && "drifted"}">
<header><h3>${name}</h3><span class="muted">${type}</span>${drifted && html`<span class="badge drift">drift</span>`}</header>
<dl>
${vocabulary && html`<div><dt>entries</dt><dd>${formatCount(vocabulary.size)}</dd></div>`}
${checks.map((check) => checkItem(check, finding, hasData))}
${Number.isFinite(deviation) && html`<div><dt>deviation</dt><dd>${figure(deviation!)}</dd></div>`}
</dl>
${bars && html`<figure><figcaption>${bars.caption}</figcaption>${bars.chart}</figure>`}
${vocabulary && vocabularyFigures(vocabulary)}
</article>`;
}
