import { type Node, nodesBehind, type Slot } from "./nodes.ts";

/** Splits items into the sets that share no computation or input column, keeping their order. */
export function independentSets<Item>(items: readonly Item[], slotsOf: (item: Item) => readonly Slot[]): Item[][] {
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

  const sets = new Map<Node, Item[]>();
  for (const item of items) {
    const root = rootOf(slotsOf(item)[0].node);
    if (!sets.has(root)) sets.set(root, []);
    sets.get(root)!.push(item);
  }
  return [...sets.values()];
}
