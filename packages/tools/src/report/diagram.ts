import type { BranchSpec, OperatorSpec, WorkflowSpec } from "@millrace/ops";
import * as Plot from "@observablehq/plot";
import { draw } from "./plot.ts";
import { shorten } from "./wording.ts";

const [STEP_WIDTH, STEP_HEIGHT] = [176, 66];
/** Half of a box's width and height, in steps. */
const [HALF_X, HALF_Y] = [0.41, 0.36];
const FILLS = { data: "var(--ink)", columns: "var(--page)", operator: "var(--tint)" };

interface Box {
  readonly kind: keyof typeof FILLS;
  readonly label: string;
  readonly detail: string;
  readonly parents: readonly Box[];
  readonly x: number;
  readonly y: number;
}

const textOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

/** A row for each branch, and every box to the right of those that it reads. */
function layOut(spec: WorkflowSpec, inputs: number, outputs: number): Box[] {
  const boxes: Box[] = [];
  const middle = (spec.branches.length - 1) / 2;
  const add = (kind: Box["kind"], label: string, detail: string, parents: readonly Box[], y: number): Box => {
    boxes.push({ kind, label, detail, parents, y, x: Math.max(-1, ...parents.map(({ x }) => x)) + 1 });
    return boxes.at(-1)!;
  };
  const chain = (start: readonly Box[], steps: readonly OperatorSpec[] = [], y = middle) =>
    steps.reduce((parents, { op, ...options }) => {
      const detail = Object.entries(options).map(([name, value]) => `${name}: ${textOf(value)}`);
      return [add("operator", op, detail.join(", "), parents, y)];
    }, start);

  const source = chain([add("data", "Input", `${inputs} columns`, [], middle)], spec.before);
  const named = new Map(spec.branches.map((branch) => [branch.name, branch]));
  const ends = new Map<BranchSpec, readonly Box[]>();
  const endOf = (branch: BranchSpec): readonly Box[] => {
    if (!ends.has(branch)) {
      const parents = branch.from?.flatMap((name) => (named.has(name) ? endOf(named.get(name)!) : []));
      const y = spec.branches.indexOf(branch);
      const columns = branch.columns?.map(textOf).join(", ") ?? "all columns";
      ends.set(branch, chain([add("columns", columns, branch.name ?? "", parents ?? source, y)], branch.ops, y));
    }
    return ends.get(branch)!;
  };
  const results = spec.branches.flatMap((branch) => endOf(branch).filter(() => branch.output !== false));
  add("data", "Output", `${outputs} columns`, chain(results, spec.after), middle);
  return boxes;
}

/** A taller diagram could not be read, and would take more memory to draw than the job took to run. */
export const MOST_BRANCHES = 100;

export function diagram(whole: WorkflowSpec, inputs: number, outputs: number) {
  const spec = { ...whole, branches: whole.branches.slice(0, MOST_BRANCHES) };
  const boxes = layOut(spec, inputs, outputs);
  const [columns, rows] = [boxes.reduce((most, { x }) => Math.max(most, x), 0) + 1, spec.branches.length];
  // A link keeps to its parent's row until the last gap, so that it passes behind no other branch.
  const links = boxes.flatMap((to) =>
    to.parents.map((from) => [
      [from.x + HALF_X, from.y],
      [to.x - 1 + HALF_X, from.y],
      [to.x - HALF_X, to.y],
    ]),
  );
  const place = { x: "x", y: "y", fill: ({ kind }: Box) => (kind === "data" ? "var(--card)" : "var(--ink)") };
  const label = { ...place, text: (box: Box) => shorten(box.label, 18), fontSize: 13, fontWeight: 600 };
  return draw({
    width: columns * STEP_WIDTH,
    height: rows * STEP_HEIGHT,
    margin: 0,
    ariaLabel: "the workflow's graph",
    x: { axis: null, domain: [-0.5, columns - 0.5] },
    y: { axis: null, domain: [rows - 0.5, -0.5] },
    color: { type: "identity" },
    marks: [
      Plot.line(
        links.flatMap((points, link) => points.map(([x, y]) => ({ x, y, link }))),
        { x: "x", y: "y", z: "link", curve: "bump-x", stroke: "var(--baseline)" },
      ),
      Plot.rect(boxes, {
        x1: ({ x }) => x - HALF_X,
        x2: ({ x }) => x + HALF_X,
        y1: ({ y }) => y - HALF_Y,
        y2: ({ y }) => y + HALF_Y,
        r: 8,
        fill: ({ kind }: Box) => FILLS[kind],
        stroke: "var(--line)",
        title: (box) => shorten(`${box.label}\n${box.detail}`, 600),
      }),
      Plot.text(
        boxes.filter(({ detail }) => !detail),
        { ...label, pointerEvents: "none" },
      ),
      Plot.text(
        boxes.filter(({ detail }) => detail),
        { ...label, dy: -7, pointerEvents: "none" },
      ),
      Plot.text(boxes, {
        ...place,
        text: (box) => shorten(box.detail, 24),
        dy: 10,
        fillOpacity: 0.75,
        pointerEvents: "none",
      }),
    ],
  });
}
