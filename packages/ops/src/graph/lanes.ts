import { groupBy } from "@millrace/core";
import { type Node, nodesBehind, type Slot } from "./nodes.ts";

/** Splits items into the sets that share no computation or input column, keeping their order. */
function independentSets<Item>(items: readonly Item[], slotsOf: (item: Item) => readonly Slot[]): Item[][] {
  const parents = new Map<Node, Node>();
  const rootOf = (node: Node): Node => {
    let root = node;
    while (parents.has(root)) root = parents.get(root)!;
    // Thousands of branches on one column would otherwise make a chain that each of them walks.
    for (let link = node, next = node; link !== root; link = next) {
      next = parents.get(link)!;
      parents.set(link, root);
    }
    return root;
  };
  const join = (first: Node, slots: readonly Slot[]) => {
    for (const { node } of slots) if (rootOf(node) !== rootOf(first)) parents.set(rootOf(node), rootOf(first));
  };
  for (const node of nodesBehind(items.flatMap(slotsOf))) join(node, node.inputs);
  for (const item of items) join(slotsOf(item)[0].node, slotsOf(item));

  return [...groupBy(items, (item) => rootOf(slotsOf(item)[0].node)).values()];
}

/** A batch has fewer rows the more columns it has, and every step has a cost for each batch. */
const MOST_LANE_ITEMS = 128;

/** Whether it can be computed again for another lane. Spilled lookups and frames are read back only once. */
export const isRepeatable = (node: Node): boolean =>
  node.kind === "source" || !(node.lookup || node.frame || node.window);

const changesRows = ({ inputs, outputs }: Node): boolean => inputs.some(({ rows }) => rows !== outputs[0].rows);

/** The set in narrow pieces, unless they share so much that computing it for each would more than double the work. */
function narrowed<Item>(set: Item[], slotsOf: (item: Item) => readonly Slot[]): Item[][] {
  if (set.length <= MOST_LANE_ITEMS) return [set];
  const all = nodesBehind(set.flatMap(slotsOf));
  if (all.some(changesRows)) return [set];
  const pieces: Item[][] = [];
  const seen = new Set<Node>();
  let repeated = 0;
  for (let start = 0; start < set.length; start += MOST_LANE_ITEMS) {
    const piece = set.slice(start, start + MOST_LANE_ITEMS);
    for (const node of nodesBehind(piece.flatMap(slotsOf))) {
      if (seen.has(node) && (!isRepeatable(node) || ++repeated > all.length)) return [set];
      seen.add(node);
    }
    pieces.push(piece);
  }
  return pieces;
}

/**
 * Splits items into lanes, which can be computed one after another. They are the independent sets, except that
 * hundreds of branches on one column make several lanes, each of which reads that column.
 */
export const splitIntoLanes = <Item>(items: readonly Item[], slotsOf: (item: Item) => readonly Slot[]): Item[][] =>
  independentSets(items, slotsOf).flatMap((set) => narrowed(set, slotsOf));
