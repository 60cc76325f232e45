/** Each name of either map, in order, with its value in both. */
export const pairs = <Item>(before: ReadonlyMap<string, Item>, after: ReadonlyMap<string, Item>) =>
  [...new Set([...before.keys(), ...after.keys()])].map((name) => [name, before.get(name), after.get(name)] as const);

/** A name that comes again gets a number. */
export function uniquelyNamed<Item>(entries: Iterable<readonly [string, Item]>): Map<string, Item> {
  const counts = new Map<string, number>();
  const named = new Map<string, Item>();
  for (const [name, item] of entries) {
    const count = (counts.get(name) ?? 0) + 1;
    counts.set(name, count);
    named.set(count === 1 ? name : `${name} (${count})`, item);
  }
  return named;
}
