export function sumOf<T>(items: Iterable<T>, amount: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += amount(item);
  return total;
}

/** As `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Cuts a list into consecutive packs whose sizes add up to no more than `most`, though each has at least one item. */
export function packInOrder<Item>(items: readonly Item[], sizeOf: (item: Item) => number, most: number): Item[][] {
  const packs: Item[][] = [];
  let size = 0;
  for (const item of items) {
    if (packs.length === 0 || size + sizeOf(item) > most) {
      packs.push([]);
      size = 0;
    }
    packs.at(-1)!.push(item);
    size += sizeOf(item);
  }
  return packs;
}

/** Cuts a list into consecutive packs of about `size`, as equal as its items allow, so that none is left to finish last. */
export function packEvenly<Item>(items: readonly Item[], sizeOf: (item: Item) => number, size: number): Item[][] {
  const total = sumOf(items, sizeOf);
  // A little more than a whole number of packs is spread over them.
  const count = Math.max(1, Math.ceil(total / size - 0.1));
  const packs: Item[][] = Array.from({ length: count }, () => []);
  let before = 0;
  for (const item of items) {
    const middle = before + sizeOf(item) / 2;
    packs[Math.min(count - 1, Math.floor((count * middle) / (total || 1)))].push(item);
    before += sizeOf(item);
  }
  return packs.filter((pack) => pack.length > 0);
}

export const withoutUndefined = <T extends object>(record: T): Partial<T> =>
  Object.fromEntries(Object.entries(record).filter(([, value]) => value !== undefined)) as Partial<T>;
