/** Values that are asked for one at a time. An async generator is one. */
export interface Stream<T> extends AsyncIterable<T, void, undefined> {
  next(): Promise<IteratorResult<T, void>>;
  return(): Promise<IteratorResult<T, void>>;
}

/** The next value, undefined at the end, or a promise after which to ask again. A failure rejects that promise. */
export type Polled<T> = T | undefined | Promise<unknown>;

/** Asks until there is no more need to wait. */
export async function settled<T>(poll: () => T | Promise<unknown>): Promise<T> {
  for (;;) {
    const found = poll();
    if (!(found instanceof Promise)) return found;
    await found;
  }
}

/**
 * A stream for the code that every column chunk passes through. One polls the next, so a batch that is at hand passes
 * through them all with no promise. Async functions would be shorter, but V8 spends longer optimising them, on every
 * thread, than a short job spends running them. As with a generator, nothing is opened before the first value is asked
 * for, and it is closed when it ends, fails or is returned from.
 */
export abstract class PullStream<T extends object> implements Stream<T> {
  #isClosed = false;

  /** As `poll`, but it may also throw. */
  protected abstract pull(): Polled<T>;

  protected abstract close(): Promise<unknown> | undefined;

  /** What to throw when `pull` fails. */
  protected explain(error: unknown): unknown {
    return error;
  }

  poll(): Polled<T> {
    if (this.#isClosed) return undefined;
    let found: Polled<T>;
    try {
      found = this.pull();
    } catch (error) {
      return this.#fail(error);
    }
    return found instanceof Promise ? this.#watch(found) : (found ?? this.end());
  }

  /** Closes it, and gives a promise only if that takes time. */
  end(): Promise<unknown> | undefined {
    if (this.#isClosed) return undefined;
    this.#isClosed = true;
    return this.close();
  }

  async next(): Promise<IteratorResult<T, void>> {
    const found = this.poll();
    const value = found instanceof Promise ? await this.#pollAfter(found) : found;
    return value ? { done: false, value } : { done: true, value: undefined };
  }

  async return(): Promise<IteratorResult<T, void>> {
    await this.end();
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async #pollAfter(wait: Promise<unknown>): Promise<T | undefined> {
    await wait;
    return settled(() => this.poll());
  }

  #watch(wait: Promise<unknown>): Promise<unknown> {
    return wait.catch((error) => this.#fail(error));
  }

  async #fail(error: unknown): Promise<never> {
    await this.end();
    throw this.explain(error);
  }
}

class PolledStream<T extends object> extends PullStream<T> {
  readonly #stream: Stream<T>;
  #arrived: IteratorResult<T, void> | undefined;

  constructor(stream: Stream<T>) {
    super();
    this.#stream = stream;
  }

  protected pull(): Polled<T> {
    const arrived = this.#arrived;
    this.#arrived = undefined;
    if (arrived) return arrived.done ? undefined : arrived.value;
    return this.#stream.next().then((next) => {
      this.#arrived = next;
    });
  }

  protected close(): Promise<unknown> {
    return this.#stream.return();
  }
}

/** Any stream as one that can be polled. */
export const pollable = <T extends object>(stream: Stream<T>): PullStream<T> =>
  stream instanceof PullStream ? stream : new PolledStream(stream);
