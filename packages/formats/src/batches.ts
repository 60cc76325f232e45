import { type Polled, PullStream, pollable, type Scope, type Stream, type Vector } from "@millrace/core";
import { slice } from "@millrace/kernels";

/** The same rows of several columns. The vectors last until the next batch is asked for. */
export interface Batch {
  readonly rows: number;
  readonly columns: readonly Vector[];
}

/** One column's rows, in pieces of whatever size suits it. A piece lasts until the next is asked for. */
export type VectorStream = Stream<Vector>;

class Cursor {
  readonly stream: PullStream<Vector>;
  vector: Vector | undefined;
  /** The rows of `vector` that are still to be passed on. */
  left = 0;

  constructor(stream: VectorStream) {
    this.stream = pollable(stream);
  }

  take(scope: Scope, rows: number): Vector {
    const start = this.vector!.length - this.left;
    this.left -= rows;
    return slice(scope, this.vector!, start, start + rows);
  }
}

class Zip extends PullStream<Batch> {
  readonly #owner: Scope;
  readonly #cursors: Cursor[] = [];
  #slices: Scope | undefined;
  /** The cursors before this one have rows for the next batch. */
  #filled = 0;

  constructor(owner: Scope, streams: readonly VectorStream[]) {
    super();
    this.#owner = owner;
    for (const stream of streams) this.#cursors.push(new Cursor(stream));
  }

  protected pull(): Polled<Batch> {
    while (this.#filled < this.#cursors.length) {
      const cursor = this.#cursors[this.#filled];
      if (cursor.left > 0) this.#filled++;
      else {
        const vector = cursor.stream.poll();
        if (!vector || vector instanceof Promise) return vector;
        cursor.vector = vector;
        cursor.left = vector.length;
      }
    }
    this.#filled = 0;
    return this.#take();
  }

  protected close(): Promise<unknown> | undefined {
    this.#slices?.[Symbol.dispose]();
    const waits = this.#cursors.flatMap(({ stream }) => stream.end() ?? []);
    return waits.length > 0 ? Promise.all(waits) : undefined;
  }

  #take(): Batch {
    let rows = this.#cursors[0].left;
    for (const { left } of this.#cursors) rows = Math.min(rows, left);
    this.#slices ??= this.#owner.fork();
    this.#slices.reset();
    const columns: Vector[] = [];
    for (const cursor of this.#cursors) columns.push(cursor.take(this.#slices, rows));
    return { rows, columns };
  }
}

/** Lines streams up into batches by slicing, and so without copying. Stops when any of them ends. */
export const zipStreams = (scope: Scope, streams: readonly VectorStream[]): Stream<Batch> => new Zip(scope, streams);
