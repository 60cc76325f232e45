import { Readable } from "node:stream";
import { usageError } from "@millrace/core";

type Step = IteratorResult<unknown>;

/** Two Datasets that read one stream would each get some of its rows, and take them for all. */
const taken = new WeakSet<object>();

/** One pass over a sync or async iterable, in which items can be put back. */
export class Items {
  readonly #iterator: Iterator<unknown> | AsyncIterator<unknown>;
  /** The next is the last. */
  readonly #returned: unknown[] = [];
  #isOver = false;

  constructor(iterable: unknown) {
    const given = (typeof iterable === "object" ? iterable : null) as Partial<
      Iterable<unknown> & AsyncIterable<unknown>
    > | null;
    const iterator = given?.[Symbol.asyncIterator]?.() ?? given?.[Symbol.iterator]?.();
    if (!iterator) {
      throw usageError(
        "Dataset.from needs an iterable of objects or Arrow batches, such as a called generator. For files, use Dataset.open.",
      );
    }
    // A Node stream gives a new iterator each time, but has only one position.
    const position = given instanceof Readable ? given : iterator;
    if (taken.has(position))
      throw usageError("Dataset.from has read this stream before. Use the Dataset that it gave, or open a new stream.");
    taken.add(position);
    this.#iterator = iterator;
  }

  /** Passes items to `take` until it returns false. A sync iterable costs no promise for each. */
  async read(take: (item: unknown) => boolean): Promise<void> {
    while (this.#returned.length > 0) if (!take(this.#returned.pop())) return;
    while (!this.#isOver) {
      const pending = this.#iterator.next();
      const { done, value } = ("then" in pending ? await pending : pending) as Step;
      if (done) this.#isOver = true;
      else if (!take(value)) return;
    }
  }

  putBack(items: readonly unknown[]): void {
    for (const item of items.toReversed()) this.#returned.push(item);
  }

  /** Lets the source release what it holds, such as a cursor. */
  async close(): Promise<void> {
    this.#returned.length = 0;
    if (this.#isOver) return;
    this.#isOver = true;
    await this.#iterator.return?.();
  }
}
