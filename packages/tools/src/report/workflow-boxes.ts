// The workflow's graph as boxes of text, before they are given places.
import { formatCount, printable } from "@millrace/core";
import type { BranchSpec, OperatorSpec, WorkflowSpec } from "@millrace/ops";
import { shorten } from "./wording.ts";

/** In the widths of a Latin letter. */
const LINE_WIDTH = 34;
const MOST_LINES = { columns: 6, options: 2, operators: 12 };
/** A larger graph could not be read. */
const MOST_BRANCHES = 60;

export interface Line {
  readonly role: "heading" | "operator" | "detail";
  readonly text: string;
}

export interface Box {
  readonly isData: boolean;
  readonly lines: readonly Line[];
  readonly parents: readonly Box[];
}

/** East Asian characters and emoji take two places in a monospaced font. */
export const widthOf = (text: string): number =>
  text.length + (text.match(/[\u1100-\u115f\u2e80-\ud7a3\uf900-\uff60]/g)?.length ?? 0);

function clipped(text: string): string {
  let most = LINE_WIDTH;
  while (widthOf(shorten(text, most)) > LINE_WIDTH) most--;
  return shorten(text, most);
}

/** A list over several lines. The last says how many items were left out. */
function wrapped(items: readonly string[], mostLines: number): string[] {
  const lines: string[] = [];
  for (const [at, item] of items.entries()) {
    const text = clipped(printable(item) + (at < items.length - 1 ? "," : ""));
    if (lines.length > 0 && widthOf(`${lines.at(-1)} ${text}`) <= LINE_WIDTH) lines.push(`${lines.pop()} ${text}`);
    else if (lines.length < mostLines) lines.push(text);
    else return [...lines, `and ${formatCount(items.length - at)} more`];
  }
  return lines;
}

const textOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
const asLines = (role: Line["role"], texts: readonly string[]): Line[] => texts.map((text) => ({ role, text }));

function stepLines(steps: readonly OperatorSpec[] = []): Line[] {
  const lines = steps.slice(0, MOST_LINES.operators).flatMap(({ op, ...options }) => {
    const details = Object.entries(options).map(([name, value]) => `${name}: ${textOf(value)}`);
    return [...asLines("operator", wrapped([op], 1)), ...asLines("detail", wrapped(details, MOST_LINES.options))];
  });
  const more = steps.length - MOST_LINES.operators;
  return more > 0 ? [...lines, { role: "detail", text: `and ${more} more operators` }] : lines;
}

/** Branches that do the same to different columns share a box, unless another reads one of them. */
function alikeBranches({ branches }: WorkflowSpec): BranchSpec[][] {
  const read = new Set(branches.flatMap(({ from }) => from ?? []));
  const groups = new Map<string, BranchSpec[]>();
  for (const branch of branches) {
    const { name = "", from, ops = [], output = true, columns } = branch;
    const key = JSON.stringify([read.has(name) && name, from, ops, output, !columns]);
    if (!groups.get(key)?.push(branch)) groups.set(key, [branch]);
  }
  return [...groups.values()];
}

/** Every box comes after those that it reads. */
export function boxesOf(
  spec: WorkflowSpec,
  inputs: number,
  outputs: number,
): { boxes: Box[]; branchesLeftOut: number } {
  const boxes: Box[] = [];
  const add = (lines: readonly Line[], parents: readonly Box[], isData = false) =>
    boxes[boxes.push({ isData, lines, parents }) - 1];
  const data = (name: string, columns: number, parents: readonly Box[]) =>
    add(
      [
        ...asLines("heading", [name]),
        ...asLines("detail", [`${formatCount(columns)} column${columns === 1 ? "" : "s"}`]),
      ],
      parents,
      true,
    );
  const wholeRows = (steps: readonly OperatorSpec[] | undefined, parents: readonly Box[]) =>
    steps?.length ? [add([...asLines("heading", ["whole rows"]), ...stepLines(steps)], parents)] : parents;

  const source = wholeRows(spec.before, [data("Input", inputs, [])]);
  const all = alikeBranches(spec);
  const groups = all.slice(0, MOST_BRANCHES);
  const named = new Map(groups.map((group) => [group[0].name, group]));
  const drawn = new Map<BranchSpec[], Box>();
  const boxOf = (group: BranchSpec[]): Box => {
    if (drawn.has(group)) return drawn.get(group)!;
    const [{ from, ops }] = group;
    const parents = from?.flatMap((name) => (named.has(name) ? boxOf(named.get(name)!) : [])) ?? source;
    const columns = group.flatMap((branch) => branch.columns?.map(textOf) ?? []);
    const heading = columns.length > 0 ? wrapped(columns, MOST_LINES.columns) : ["all their columns"];
    const steps = ops?.length ? stepLines(ops) : asLines("detail", ["unchanged"]);
    return drawn.set(group, add([...asLines("heading", heading), ...steps], [...new Set(parents)])).get(group)!;
  };
  const results = groups.flatMap((group) => [boxOf(group)].filter(() => group[0].output !== false));
  data("Output", outputs, wholeRows(spec.after, results));
  return { boxes, branchesLeftOut: all.slice(MOST_BRANCHES).flat().length };
}
