// The `html` tag escapes all that it is given, so names and values from data stay text.
import { formatCount, sumOf } from "@millrace/core";
import { ENGINE_VERSION } from "@millrace/engine";
import { html, raw } from "hono/html";
import { card, hasDrifted } from "./card.ts";
import { diagram } from "./diagram.ts";
import type { Check } from "./drift.ts";
import type { Evidence, Finding } from "./findings.ts";
import type { Limits } from "./limits.ts";
import { STYLE } from "./style.ts";
import { MEASURE_NAMES, percent, valueText } from "./wording.ts";
import { boxesOf } from "./workflow-boxes.ts";

/** Charts of more columns than this would make a page that is slow to write and to open. */
const MOST_CARDS = 300;

export interface PageContents extends Evidence {
  readonly title: string;
  readonly dataName: string;
  /** What the baseline is, to follow "The baseline is". */
  readonly baselineName: string;
  readonly findings: readonly Finding[];
  readonly limits: Limits;
  readonly warnings: readonly string[];
}

const tile = (label: string, value: string, tone = "") =>
  html`<div class="panel"><dt>${label}</dt><dd class="${tone}">${value}</dd></div>`;

/** A change, or the limit of one, in the measure's units. */
function amountText({ measure }: Check, amount: number): string {
  if (measure === "distance") return amount.toFixed(3);
  return measure === "meanShift" ? `${amount.toFixed(2)} sd` : `${(100 * amount).toFixed(1)} pts`;
}

function changeText(check: Check): string {
  const { measure, change } = check;
  if (change === null) return "unbounded";
  return `${measure === "distance" ? "" : change < 0 ? "−" : "+"}${amountText(check, Math.abs(change))}`;
}

const movement = (check: Check): string =>
  check.measure === "distance"
    ? "from the baseline"
    : `${valueText(check, check.expected)} → ${valueText(check, check.found)}`;

function driftSection(drifted: readonly Finding[], idOf: (finding: Finding) => string) {
  const row = (finding: Finding, check: Check) =>
    html`<tr><td><a href="#${idOf(finding)}">${finding.name}</a></td><td>${MEASURE_NAMES[check.measure]} <span class="muted">${movement(check)}</span></td>
<td class="drift">${changeText(check)}</td><td>${amountText(check, check.limit)}</td></tr>`;
  const rows = drifted.flatMap((finding) =>
    finding.checks.filter((check) => check.drifted).map((check) => row(finding, check)),
  );
  return html`<h2>Drift</h2><div class="panel"><table class="checks">
<thead><tr><th>Column</th><th>Measure</th><th>Change</th><th>Limit</th></tr></thead>
<tbody>${rows}</tbody></table></div>`;
}

/** One file, with no script and nothing to fetch. */
export async function renderPage(contents: PageContents): Promise<string> {
  const { title, dataName, baselineName, workflow, data, findings, limits, warnings } = contents;
  const { definition, program, fit } = workflow;
  const { boxes, branchesLeftOut } = boxesOf(definition.spec, definition.input.length, program.outputs.length);
  const graph = diagram(boxes);
  const isSampled = findings.some(({ baseline }) => baseline?.sample);
  const drifted = findings.filter(hasDrifted);
  const shown = new Set([...new Set([...drifted, ...findings])].slice(0, MOST_CARDS));
  const ids = new Map(findings.map((finding, at) => [finding, `column-${at}`]));
  const idOf = (finding: Finding) => ids.get(finding)!;
  const legend = html`<small class="muted"><span class="key baseline"></span>baseline${data && html`<span class="key new"></span>new data`}</small>`;
  const section = (heading: string, kind: Finding["kind"]) => {
    const cards = findings
      .filter((each) => shown.has(each) && each.kind === kind)
      .map((each) => card(each, idOf(each), Boolean(data)));
    return cards.length > 0 && html`<h2>${heading}${legend}</h2><div class="cards">${cards}</div>`;
  };
  const verdict =
    drifted.length > 0
      ? tile("Columns that drifted", `${drifted.length} of ${findings.length}`, "drift")
      : tile("Drift", "None", "calm");

  return String(
    await html`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title} · Millrace report</title><style>${raw(STYLE + graph.style)}</style></head>
<body><main>
<p class="brand">Millrace report</p><h1>${title}</h1>
<p class="muted">${data ? `Compared with ${dataName}.` : "What the workflow learnt from its data."} The baseline is ${baselineName}.
${isSampled && "Some of its figures come from a sample of the rows, as noted under each column."}</p>
${warnings.map((warning) => html`<p class="warning">${warning}</p>`)}
<dl class="tiles">
${tile("Rows fitted", formatCount(fit.rows))}
${data && tile("Rows of new data", formatCount(data.rows))}
${tile("Output columns", formatCount(program.outputs.length))}
${tile("Vocabulary entries", formatCount(sumOf(findings, ({ vocabulary }) => vocabulary?.size ?? 0)))}
${data && verdict}
</dl>
${drifted.length > 0 && driftSection(drifted, idOf)}
<h2>Workflow</h2><div class="panel graph">${graph.drawings}</div>
${section("Numbers", "numbers")}
${section("Vocabularies", "vocabulary")}
${section("Categories and other inputs", "other")}
<footer>
${shown.size < findings.length && html`<p>${shown.size} of ${findings.length} columns are drawn, those that drifted first. --json covers them all.</p>`}
${branchesLeftOut > 0 && html`<p>The graph leaves out ${formatCount(branchesLeftOut)} of ${formatCount(definition.spec.branches.length)} branches.</p>`}
${
  data &&
  html`<p>Drift is an unseen share more than ${percent(limits.unseenShare)} above what the fit predicts, a null share that moved by more than ${percent(limits.nullShare)}, a mean that moved by more than ${limits.meanShift} standard deviations (sd), or a distance of more than ${limits.distance}. A limit is higher where there are so few rows that chance alone could pass it.</p>
<p>The distance goes from 0, for equal distributions, to 1. It is the Kolmogorov–Smirnov distance for numbers, and the total variation distance for categories.</p>`
}
<p>Numbers are shown as they arrive, before any operator. A figure with ≈ is an estimate.</p>
<p>Made by Millrace ${ENGINE_VERSION}.</p>
</footer></main></body></html>
`,
  );
}
