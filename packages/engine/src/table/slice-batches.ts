import { type Arena, type Polled, PullStream, pollable, type Scope, type Stream, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { type Awaitable, slice } from "@millrace/kernels";
import type { Slice } from "./stored-table.ts";

export interface ScannedBatch extends Batch {
  /** The position of its first row in the whole table. */
  readonly ordinal: number;
}

type ReadRows = (scope: Scope, rows: Slice) => Awaitable<Stream<Batch>>;

const continues = (last: Slice, next: Slice): boolean =>
  last.file.uri === next.file.uri && last.group === next.group && last.start + last.rows === next.start;

/** The slice at `first`, with those that continue it. */
function joinedFrom(slices: readonly Slice[], first: number): Slice {
  let { rows } = slices[first];
  for (let at = first + 1; at < slices.length && continues(slices[at - 1], slices[at]); at++) rows += slices[at].rows;
  return rows === slices[first].rows ? slices[first] : { ...slices[first], rows };
}

/** Reads slices that continue one another in one go, and cuts the batches where each slice ends. */
export class SliceBatches extends PullStream<ScannedBatch> {
  readonly #arena: Arena;
  readonly #slices: readonly Slice[];
  readonly #width: number;
  readonly #read: ReadRows;
  #scope: Scope | undefined;
  #batches: PullStream<Batch> | undefined;
  #batch: Batch | undefined;
  #batchRowsDone = 0;
  #sliceAt = 0;
  #sliceRowsDone = 0;

  /** `width` is how many of the columns that `read` gives are wanted. */
  constructor(arena: Arena, slices: readonly Slice[], width: number, read: ReadRows) {
    super();
    this.#arena = arena;
    this.#slices = slices;
    this.#width = width;
    this.#read = read;
  }

  protected pull(): Polled<ScannedBatch> {
    this.#scope ??= this.#arena.open("the scan");
    while (!this.#batch || this.#batchRowsDone === this.#batch.rows) {
      if (!this.#batches) {
        while (this.#slices[this.#sliceAt]?.rows === 0) this.#sliceAt++;
        if (this.#sliceAt === this.#slices.length) return undefined;
        const opened = this.#read(this.#scope, joinedFrom(this.#slices, this.#sliceAt));
        if (opened instanceof Promise) return this.#startAfter(opened);
        this.#batches = pollable(opened);
      }
      const batch = this.#batches.poll();
      if (batch instanceof Promise) return batch;
      this.#batch = batch;
      this.#batchRowsDone = 0;
      if (!batch) this.#batches = undefined;
    }
    return this.#cut(this.#scope, this.#batch);
  }

  protected async close(): Promise<void> {
    await this.#batches?.end();
    this.#scope?.[Symbol.dispose]();
  }

  async #startAfter(opening: Promise<Stream<Batch>>): Promise<void> {
    this.#batches = pollable(await opening);
  }

  #cut(scope: Scope, batch: Batch): ScannedBatch {
    const current = this.#slices[this.#sliceAt];
    const start = this.#batchRowsDone;
    const rows = Math.min(batch.rows - start, current.rows - this.#sliceRowsDone);
    const ordinal = current.ordinal + this.#sliceRowsDone;
    this.#batchRowsDone += rows;
    this.#sliceRowsDone += rows;
    if (this.#sliceRowsDone === current.rows) {
      this.#sliceAt++;
      this.#sliceRowsDone = 0;
    }
    scope.reset();
    const columns: Vector[] = [];
    for (let at = 0; at < this.#width; at++) columns.push(slice(scope, batch.columns[at], start, start + rows));
    return { rows, ordinal, columns };
  }
}
