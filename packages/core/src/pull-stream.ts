/** Values that are asked for one at a time. An async generator is one. */
export interface Stream<T> extends AsyncIterable<T, void, undefined> {
  next(): Promise<IteratorResult<T, void>>;
  return(): Promise<IteratorResult<T, void>>;
}

/**
 * A stream for the code that every column chunk passes through. A generator would be shorter, but V8 spends a tenth of
 * a second optimising each one, several times over on every thread. As with one, nothing is opened before the first
 * `next`, and it is closed when it ends, fails or is returned from.
 */
export abstract class PullStream<T extends object> implements Stream<T> {
  #isClosed = false;

  /** The next value, or undefined at the end. */
  protected abstract pull(): Promise<T | undefined>;

  protected abstract close(): Promise<void> | void;

  /** What to throw when `pull` fails. */
  protected explain(error: unknown): unknown {
    return error;
  }

  async next(): Promise<IteratorResult<T, void>> {
    try {
      const value = this.#isClosed ? undefined : await this.pull();
      if (value) return { done: false, value };
    } catch (error) {
      await this.return();
      throw this.explain(error);
    }
    return this.return();
  }

  async return(): Promise<IteratorResult<T, void>> {
    if (!this.#isClosed) {
      this.#isClosed = true;
      await this.close();
    }
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}
