import { formatCount, type Json, quote } from "@millrace/core";
import { plainJson, type WorkflowSpec } from "@millrace/ops";
import type { ColumnDiff, IdChange, IdDiff, StatisticDiff, WorkflowDiff } from "@millrace/tools/diff";
import { describeSpec, shorten } from "./describe.ts";

const NOTES = { vocabulary: "", places: " (places)", hash: " (hashed)", ranges: " (buckets)" };

function describeChange({ count, examples }: IdChange, verb: string): string[] {
  const shown = examples.map(({ value, before, after }) => {
    const ids = [before, after].filter((id) => id !== undefined).join(" → ");
    return `${shorten(plainJson(value))} ${ids}`;
  });
  const more = count > shown.length ? ", …" : "";
  return shown.length > 0 ? [`    ${verb}: ${shown.join(", ")}${more}`] : [];
}

function describeIds({ column, kind, kept, moved, added, removed }: IdDiff): string[] {
  const changes = Object.entries({ moved, added, went: removed }).filter(([, { count }]) => count > 0);
  if (changes.length === 0) return [];
  const counts = changes.map(([verb, { count }]) => `${formatCount(count)} ${verb}`).join(", ");
  return [
    `  ${column}${NOTES[kind]}: ${counts}, ${formatCount(kept)} kept`,
    ...changes.flatMap(([verb, change]) => describeChange(change, verb)),
  ];
}

function change(before: Json | undefined, after: Json | undefined): string {
  const [was, is] = [before, after].map((value) => (value === undefined ? "" : shorten(JSON.stringify(value))));
  return was && is ? `${was} → ${is}` : was ? `went (${was})` : `added (${is})`;
}

const isFields = (value: Json | undefined): value is Readonly<Record<string, Json>> =>
  value instanceof Object && !Array.isArray(value);

function describeStatistic({ statistic, before, after }: StatisticDiff): string {
  if (!isFields(before) || !isFields(after)) return `  ${statistic}: ${change(before, after)}`;
  const keys = Object.keys({ ...before, ...after }).filter((key) => plainJson(before[key]) !== plainJson(after[key]));
  return `  ${statistic}: ${keys.map((key) => `${key} ${change(before[key], after[key])}`).join(", ")}`;
}

const describeColumn = ({ column, before, after }: ColumnDiff) =>
  `  ${quote(column)}: ${before && after ? `${before} → ${after}` : before ? `went (${before})` : `added (${after})`}`;

function describeSteps(specs: readonly WorkflowSpec[]): string[] {
  const [was, is] = specs.map((spec) => new Set(describeSpec(spec).split("\n")));
  const markUnshared = (lines: Set<string>, others: Set<string>, mark: string) =>
    [...lines].flatMap((line) => (others.has(line) ? [] : `  ${mark} ${line.trim()}`));
  const lines = [...markUnshared(was, is, "-"), ...markUnshared(is, was, "+")];
  return lines.length > 0 ? lines : ["  It differs in order or in detail: compare the two with inspect --json."];
}

export function describeDiff(diff: WorkflowDiff, specs: readonly WorkflowSpec[]): string {
  const sections = Object.entries({
    Spec: diff.specChanged ? describeSteps(specs) : [],
    Inputs: diff.inputs.map(describeColumn),
    Outputs: [...diff.outputs.map(describeColumn), ...(diff.reordered ? ["  They come in another order."] : [])],
    Statistics: diff.statistics.map(describeStatistic),
    Ids: diff.ids.flatMap(describeIds),
  }).flatMap(([title, lines]) => (lines.length > 0 ? [[title, ...lines].join("\n")] : []));
  if (sections.length === 0) return "The workflows have the same ids, statistics and columns.";
  const verdict = diff.keepsIds
    ? "Every id keeps its meaning."
    : "Ids moved or went, so a model trained with the first workflow would misread the second's. fit --update keeps ids.";
  return [...sections, verdict].join("\n\n");
}
