/** Gives the results of `load` in order, with up to `most` calls under way or waiting to be taken. */
export async function* loadAhead<Item, Result>(
  items: Iterable<Item>,
  most: number,
  load: (item: Item) => Promise<Result>,
): AsyncGenerator<Result, void, undefined> {
  const loading: Promise<Result>[] = [];
  for (const item of items) {
    const result = load(item);
    // A failure is reported when its turn comes.
    result.catch(() => {});
    if (loading.push(result) >= most) yield await loading.shift()!;
  }
  for (const result of loading) yield await result;
}
