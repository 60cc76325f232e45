// Schemas and workflows as text.
import { formatCount, listNames, type Properties, type Schema, sumOf, typeName } from "@millrace/core";
import type { OperatorSpec, WorkflowSpec } from "@millrace/ops";
import { formatTable } from "./printing.ts";

function remarkOn({
  embedding_sizes: ids,
  categories,
  features,
  explained_variance_ratio: shares,
}: Properties): string {
  if (ids) return `${formatCount(ids.cardinality)} ids, embedding ${ids.dimension}`;
  if (Array.isArray(shares)) return `${(100 * sumOf(shares, Number)).toFixed(1)}% of the variance`;
  const places = categories ?? features;
  return Array.isArray(places) ? listNames(places.map(String), 3) : "";
}

export function describeSchema(schema: Schema): string {
  const rows = schema.map(({ name, type, tags, properties }) => [
    name,
    typeName(type),
    tags.join(", "),
    remarkOn(properties),
  ]);
  return indent(formatTable([["column", "type", rows.some((row) => row[2]) ? "tags" : "", ""], ...rows]));
}

export const indent = (text: string): string => text.replace(/^(?=.)/gm, "  ");

export function shorten(value: unknown): string {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.length > 60 ? `${text.slice(0, 57)}...` : text;
}

function describeStep({ op, ...options }: OperatorSpec): string {
  const given = Object.entries(options).map(([name, value]) => `${name}: ${shorten(value)}`);
  return given.length > 0 ? `${op}(${given.join(", ")})` : op;
}

/** One line for each path through the graph. */
export function describeSpec({ before, branches, after }: WorkflowSpec): string {
  const chain = (start: string, steps: readonly OperatorSpec[] = []) => [start, ...steps.map(describeStep)].join(" → ");
  const lines = branches.map(({ name, from, columns = [], ops, output }) => {
    const selected = columns.length > 6 ? [...columns.slice(0, 3), "...", ...columns.slice(-1)] : columns;
    const start = [selected.map(shorten).join(", "), from && `from ${from.join(" + ")}`].filter(Boolean).join(" ");
    return `${name === undefined ? "" : `${name}: `}${chain(start, ops)}${output === false ? " (not output)" : ""}`;
  });
  return indent(
    [
      ...(before?.length ? [chain("before", before)] : []),
      ...lines,
      ...(after?.length ? [chain("after", after)] : []),
    ].join("\n"),
  );
}
