// The `html` tag escapes all that it is given, so names and values from data stay text.
import { formatCount, sumOf } from "@millrace/core";
import { ENGINE_VERSION } from "@millrace/engine";
import { html, raw } from "hono/html";
import { card, hasDrifted } from "./card.ts";
import { diagram, MOST_BRANCHES } from "./diagram.ts";
import type { Check, Limits } from "./drift.ts";
import type { Evidence, Finding } from "./findings.ts";
import { STYLE } from "./style.ts";
import { MEASURE_NAMES, percent, valueText } from "./wording.ts";

/** Charts of more columns than this would make a page that is slow to write and to open. */
const MOST_CARDS = 300;

export interface PageContents extends Evidence {
  readonly title: string;
  readonly dataName: string;
  readonly findings: readonly Finding[];
  readonly limits: Limits;
  readonly warnings: readonly string[];
}

const tile = (label: string, value: string, tone = "") =>
  html`<div class="panel"><dt>${label}</dt><dd class="${tone}">${value}</dd></div>`;

function changeText({ measure, change }: Check): string {
  if (change === null) return "unbounded";
  const size =
    measure === "meanShift"
      ? `${Math.abs(change).toFixed(2)} deviations`
      : `${Math.abs(100 * change).toFixed(1)} points`;
  return `${change < 0 ? "−" : "+"}${size}`;
}

function driftSection(drifted: readonly Finding[], idOf: (finding: Finding) => string) {
  const row = (finding: Finding, check: Check) =>
    html`<tr><td><a href="#${idOf(finding)}">${finding.name}</a></td><td>${MEASURE_NAMES[check.measure]}</td>
<td>${valueText(check, check.expected)}</td><td>${valueText(check, check.found)}</td><td class="drift">${changeText(check)}</td></tr>`;
  const rows = drifted.flatMap((finding) =>
    finding.checks.filter((check) => check.drifted).map((check) => row(finding, check)),
  );
  return html`<h2>Drift</h2><div class="panel"><table class="checks">
<thead><tr><th>Column</th><th>Measure</th><th>Expected</th><th>New data</th><th>Change</th></tr></thead>
<tbody>${rows}</tbody></table></div>`;
}

/** One file, with no script and nothing to fetch. */
export async function renderPage(contents: PageContents): Promise<string> {
  const { title, dataName, workflow, data, findings, limits, warnings } = contents;
  const { definition, program, fit } = workflow;
  const drifted = findings.filter(hasDrifted);
  const shown = new Set([...new Set([...drifted, ...findings])].slice(0, MOST_CARDS));
  const ids = new Map(findings.map((finding, at) => [finding, `column-${at}`]));
  const idOf = (finding: Finding) => ids.get(finding)!;
  const legend = html`<small class="muted"><span class="key baseline"></span>baseline${data && html`<span class="key new"></span>new data`}</small>`;
  const section = (heading: string, belongs: (finding: Finding) => unknown) => {
    const cards = findings
      .filter((each) => shown.has(each) && belongs(each))
      .map((each) => card(each, idOf(each), Boolean(data)));
    return cards.length > 0 && html`<h2>${heading}${legend}</h2><div class="cards">${cards}</div>`;
  };
  const verdict =
    drifted.length > 0
      ? tile("Drift", `${drifted.length} of ${findings.length}`, "drift")
      : tile("Drift", "None", "calm");

  return String(
    await html`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title} · Millrace report</title><style>${raw(STYLE)}</style></head>
<body><main>
<p class="brand">Millrace report</p><h1>${title}</h1>
<p class="muted">${data ? `Compared with ${dataName}` : "What the workflow learnt from its data"}</p>
<dl class="tiles">
${tile("Rows fitted", formatCount(fit.rows))}
${data && tile("Rows of new data", formatCount(data.report.rows))}
${tile("Output columns", formatCount(program.outputs.length))}
${tile("Vocabulary entries", formatCount(sumOf(findings, ({ vocabulary }) => vocabulary?.size ?? 0)))}
${data && verdict}
</dl>
${drifted.length > 0 && driftSection(drifted, idOf)}
<h2>Workflow</h2><div class="panel graph">${diagram(definition.spec, definition.input.length, program.outputs.length)}</div>
${section("Numbers", ({ numbers }) => numbers)}
${section("Vocabularies", ({ vocabulary }) => vocabulary)}
${section("Other inputs", ({ numbers, vocabulary }) => !numbers && !vocabulary)}
<footer>
${shown.size < findings.length && html`<p>${shown.size} of ${findings.length} columns are drawn, those that drifted first. --json covers them all.</p>`}
${definition.spec.branches.length > MOST_BRANCHES && html`<p>The first ${MOST_BRANCHES} of ${definition.spec.branches.length} branches are drawn.</p>`}
${warnings.map((warning) => html`<p>${warning}</p>`)}
${data && html`<p>Drift is an unseen share more than ${percent(limits.unseenShare)} above what the fit predicts, a null share that moved by more than ${percent(limits.nullShare)}, or a mean that moved by more than ${limits.meanShift} standard deviations.</p>`}
<p>Made by Millrace ${ENGINE_VERSION}.</p>
</footer></main></body></html>
`,
  );
}
