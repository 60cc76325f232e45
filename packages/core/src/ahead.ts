/** Gives the results of `load` in order, with up to `most` calls under way or waiting to be taken. */
export async function* loadAhead<Item, Result>(
  items: Iterable<Item>,
  most: number,
  load: (item: Item) => Promise<Result>,
): AsyncGenerator<Result, void, undefined> {
  const loading: Promise<Result>[] = [];
  for (const item of items) {
    if (loading.push(begun(load(item))) >= most) yield await loading.shift()!;
  }
  for (const result of loading) yield await result;
}

/** For work that is begun before another's result is known, and awaited only if that allows. Its failure waits till then. */
export function begun<Result>(work: Promise<Result>): Promise<Result> {
  work.catch(() => {});
  return work;
}
