// Draws the workflow's graph twice, at its natural size: from left to right, and as one column for narrow screens.
import { Graph, layout } from "@dagrejs/dagre";
import { html } from "hono/html";
import { type Box, widthOf } from "./workflow-boxes.ts";

/** In pixels, for the monospaced font of the style sheet. */
const TEXT = { character: 7.3, line: 17, padding: 10 };
const COLUMN = { gap: 18, lane: 7, lanes: 3, margin: 9 };
/** What the page's and the panel's margins take. */
const PAGE = { margins: 90, width: 1200 };

interface Placed {
  readonly x: number;
  readonly y: number;
  readonly width: number;
  readonly height: number;
}

interface Drawing {
  readonly width: number;
  readonly height: number;
  readonly places: readonly Placed[];
  readonly paths: readonly string[];
}

const sizeOf = ({ lines }: Box) => ({
  width: Math.ceil(Math.max(...lines.map(({ text }) => widthOf(text))) * TEXT.character) + 2 * TEXT.padding,
  height: lines.length * TEXT.line + 2 * TEXT.padding,
});

const linksOf = (boxes: readonly Box[]) =>
  boxes.flatMap(({ parents }, to) => parents.map((parent) => [boxes.indexOf(parent), to] as const));

function leftToRight(boxes: readonly Box[]): Drawing {
  const graph = new Graph().setGraph({ rankdir: "LR", nodesep: 12, ranksep: 56, marginx: 1, marginy: 1 });
  for (const [at, box] of boxes.entries()) graph.setNode(String(at), sizeOf(box));
  const links = linksOf(boxes);
  // The first link ends up at the bottom.
  for (const [from, to] of [...links].reverse()) graph.setEdge(String(from), String(to), {});
  layout(graph);
  const places = boxes.map((_, at): Placed => {
    const { x, y, width, height }: Placed = graph.node(String(at));
    return { x: x - width / 2, y: y - height / 2, width, height };
  });
  const paths = links.map((link) => {
    const [from, to] = link.map((at) => places[at]);
    const { points }: { points: Pick<Placed, "x" | "y">[] } = graph.edge(...(link.map(String) as [string, string]));
    const start = { x: from.x + from.width, y: from.y + from.height / 2 };
    // The points between are where it passes other boxes.
    const stops = [start, ...points.slice(1, -1), { x: to.x, y: to.y + to.height / 2 }];
    const curves = stops.slice(1).map(({ x, y }, at) => {
      const middle = (stops[at].x + x) / 2;
      return `C${middle},${stops[at].y} ${middle},${y} ${x},${y}`;
    });
    return `M${start.x},${start.y}${curves.join("")}`;
  });
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, places, paths };
}

/** Links that leave one box for many run down the left, and the others down the right. */
function oneColumn(boxes: readonly Box[]): Drawing {
  const gutter = COLUMN.margin + COLUMN.lane * COLUMN.lanes;
  const width = Math.max(...boxes.map((box) => sizeOf(box).width));
  let y = 1;
  const places = boxes.map((box): Placed => {
    const place = { x: gutter, y, width, height: sizeOf(box).height };
    y += place.height + COLUMN.gap;
    return place;
  });
  const links = linksOf(boxes);
  const lanes: number[][] = [[], []];
  const paths = links.map(([source, target]) => {
    const [from, to] = [places[source], places[target]];
    const fansOut = links.filter(([other]) => other === source).length > 1;
    if (target === source + 1 && !fansOut && boxes[target].parents.length === 1)
      return `M${gutter + width / 2},${from.y + from.height}V${to.y}`;
    const [used, owner, edge, outwards] = fansOut
      ? [lanes[0], source, gutter, -1]
      : [lanes[1], target, gutter + width, 1];
    if (!used.includes(owner)) used.push(owner);
    const lane = edge + outwards * (COLUMN.margin + COLUMN.lane * (1 + (used.indexOf(owner) % COLUMN.lanes)) - 1);
    return `M${edge},${from.y + from.height - TEXT.padding}H${lane}V${to.y + TEXT.line}H${edge}`;
  });
  return { width: width + 2 * gutter, height: y - COLUMN.gap + 1, places, paths };
}

function svg(boxes: readonly Box[], { width, height, places, paths }: Drawing, name: string) {
  const box = ({ isData, lines }: Box, at: number) => {
    const { x, y, ...size } = places[at];
    const texts = lines.map(
      ({ role, text }, line) =>
        html`<text class="${role}" x="${x + TEXT.padding}" y="${y + TEXT.padding + (line + 0.75) * TEXT.line}">${text}</text>`,
    );
    return html`<g class="${isData ? "data" : "steps"}"><rect x="${x}" y="${y}" width="${size.width}" height="${size.height}" rx="8"/>${texts}</g>`;
  };
  return html`<svg class="${name}" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img" aria-label="the workflow's graph">
<marker id="${name}-arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto"><polygon points="0,0 8,4 0,8"/></marker>
${paths.map((path) => html`<path d="${path}" marker-end="url(#${name}-arrow)"/>`)}${boxes.map(box)}</svg>`;
}

/** With the rule of style that shows whichever drawing fits the screen. */
export function diagram(boxes: readonly Box[]) {
  const wide = leftToRight(boxes);
  const leastScreen = Math.min(PAGE.width, Math.ceil(wide.width) + PAGE.margins);
  return {
    style: `@media (width < ${leastScreen}px) { .graph .wide { display: none; } .graph .narrow { display: block; } }`,
    drawings: html`${svg(boxes, wide, "wide")}${svg(boxes, oneColumn(boxes), "narrow")}`,
  };
}
