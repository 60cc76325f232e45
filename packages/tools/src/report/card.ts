import { elementType, formatCount, typeName } from "@millrace/core";
import type { ColumnProfile } from "@millrace/engine";
import { isSingle } from "@millrace/ops";
import { html } from "hono/html";
import { coverageChart, coverageOf, histogram } from "./charts.ts";
import type { Check } from "./drift.ts";
import type { Finding } from "./findings.ts";
import { type NumberSummary, quantileOf, summaryOf } from "./number-summary.ts";
import { topValues } from "./top-values.ts";
import { exact, figure, MEASURE_NAMES, percent, valueText } from "./wording.ts";

const QUANTILES = [
  ["25%", 0.25],
  ["median", 0.5],
  ["75%", 0.75],
] as const;

/** The narrowest bin keeps this many digits of a float64. */
const KNOWN_DIGITS = 11;

export const hasDrifted = ({ checks }: Finding): boolean => checks.some(({ drifted }) => drifted);

const about = (isEstimate: boolean | undefined): string => (isEstimate ? "≈" : "");

function checkItem(check: Check, { measuredAt, isMeanSampled, baseline }: Finding, hasData: boolean) {
  const { measure, expected, found, drifted } = check;
  if (expected === null && found === null) return "";
  const place = measure === "meanShift" && measuredAt ? ` at ${measuredAt}` : "";
  const label = measure === "unseenShare" && !hasData ? "unseen, to expect" : MEASURE_NAMES[measure] + place;
  const isEstimate = measure === "meanShift" ? isMeanSampled : measure === "nullShare" && baseline?.sample?.isAllRead;
  const expectedText = about(isEstimate && expected !== null) + valueText(check, expected);
  const isCompared = hasData && expected !== null && measure !== "distance";
  const before = isCompared && html`<span class="muted">${expectedText} → </span>`;
  const limit = measure === "distance" && html`<span class="muted"> limit ${check.limit.toFixed(2)}</span>`;
  return html`<div><dt>${label}</dt><dd class="${drifted && "drift"}">${before}${hasData ? valueText(check, found) : expectedText}${limit}</dd></div>`;
}

function quantileText(summary: NumberSummary, share: number, isRough: boolean, isSingle: boolean): string {
  const quantile = quantileOf(summary, share);
  if (!quantile) return "–";
  const { value, isExact } = quantile;
  if (!isExact) return `≈${figure(value)}`;
  if (isSingle || summary.areIntegers || value === summary.max) return about(isRough) + exact(value, isSingle);
  const [shown, known] = [KNOWN_DIGITS - 1, KNOWN_DIGITS].map((digits) => Number(value.toPrecision(digits)));
  return about(isRough || shown !== known) + exact(shown);
}

function numberFigures({ type, baseline, found }: Finding) {
  const summaries = [baseline, found].map((column) => summaryOf(column, type));
  const single = isSingle(elementType(type));
  const bars = histogram(summaries, single);
  if (!summaries.some(Boolean)) return undefined;
  const element = elementType(type);
  // Decimals are profiled as float64, which is sure to keep 15 digits.
  const isRounded = (value: number | bigint) =>
    element.kind === "decimal" && Math.abs(Number(value)) * 10 ** element.scale >= 1e15;
  const extreme = (value: number | bigint, sample: ColumnProfile["sample"]) =>
    about(isRounded(value) || sample?.isAllRead) + exact(value, single);
  const row = (label: string, text: (summary: NumberSummary, sample: ColumnProfile["sample"]) => string) => {
    const cell = (summary: NumberSummary | undefined, at: number) =>
      summary && html`<td class="in-${at ? "new" : "baseline"}">${text(summary, [baseline, found][at]?.sample)}</td>`;
    return html`<tr><th scope="row">${label}</th>${summaries.map(cell)}</tr>`;
  };
  return html`${bars && html`<figure><figcaption>${bars.caption}</figcaption>${bars.chart}</figure>`}
<table class="quantiles">
${row("min", ({ min }, sample) => extreme(min, sample))}
${QUANTILES.map(([label, share]) => row(label, (summary, sample) => quantileText(summary, share, Boolean(sample) || isRounded(summary.max), single)))}
${row("max", ({ max }, sample) => extreme(max, sample))}
</table>`;
}

function coverage({ size, usage, found }: NonNullable<Finding["vocabulary"]>) {
  const chart = coverageChart(size, usage, found);
  const enough = usage && coverageOf(usage, size).find(({ share }) => share >= 0.9);
  const note = enough && `: ${formatCount(enough.size)} cover ${percent(enough.share)}`;
  return chart && html`<figure><figcaption>Coverage by vocabulary size${note}</figcaption>${chart}</figure>`;
}

function sampleNote(column: ColumnProfile | undefined, whose: string) {
  if (!column?.sample) return undefined;
  const { rows, isAllRead } = column.sample;
  const rest = isAllRead ? `, as do its nulls${column.bins ? ", min and max" : ""}` : "";
  return html`<p class="note">${whose} distribution comes from a sample of ${formatCount(rows)} rows${rest}.</p>`;
}

export function card(finding: Finding, id: string, hasData: boolean) {
  const { kind, name, type, checks, deviation, vocabulary } = finding;
  const drifted = hasDrifted(finding);
  return html`<article id="${id}" class="panel ${drifted && "drifted"}">
<header><h3>${name}</h3><span class="muted">${typeName(type)}</span>${drifted && html`<span class="badge drift">drift</span>`}</header>
<dl>
${vocabulary && html`<div><dt>entries</dt><dd>${formatCount(vocabulary.size)}</dd></div>`}
${checks.map((check) => checkItem(check, finding, hasData))}
${Number.isFinite(deviation) && html`<div><dt>${hasData && "baseline "}deviation</dt><dd>${about(finding.isMeanSampled)}${figure(deviation!)}</dd></div>`}
</dl>
${kind === "numbers" ? numberFigures(finding) : topValues(finding)}
${vocabulary && coverage(vocabulary)}
${sampleNote(finding.baseline, "The baseline's")}${sampleNote(finding.found, "The new data's")}
</article>`;
}
