import { type Arena, Dictionary, isTooLarge, type Scope, sumOf, type Vector, vectorBytes } from "@millrace/core";
import { type Awaitable, flatten, longestScalar, slice, withEntries } from "@millrace/kernels";
import {
  type BatchInfo,
  type Interceptor,
  type Pipeline,
  type Slot,
  type StepNode,
  slotRowBytes,
  stepRowBytes,
} from "@millrace/ops";
import { batchSizes, nextBatchSizes } from "../../runtime/task-memory.ts";
import type { ScannedBatch } from "../../table/slice-batches.ts";

/** A step whose results were worked out ahead, and are read back in order. */
export interface Replay {
  /** Gives the function that puts it back where it is now. */
  checkpoint(): () => void;
}

export interface PipelineBatch {
  /** The input rows that it came from, which a filter or join makes differ from its own. */
  readonly inputRows: number;
  /** The place in the table of the first of those. */
  readonly ordinal: number;
  readonly columns: readonly Vector[];
  /** For work on this batch. It is freed with it. */
  readonly scope: Scope;
}

/** The most that a vector can take once its dictionaries are spelt out. It does not look at each row. */
function mostBytesOf(vector: Vector): number {
  if (vector.layout === "list") return 5 * vector.length + mostBytesOf(vector.elements);
  if (vector.layout === "struct") return vector.length + sumOf(vector.fields, mostBytesOf);
  if (vector.layout !== "dictionary") return vectorBytes(vector);
  const { entries, scope } = vector.dictionary;
  return vector.length * (longestScalar(scope, vector) + (entries.layout === "bytes" ? 4 : 0));
}

/** Holds what steps derive from one input column's dictionary, so that it can be given up without the reader. */
class DerivedEntries implements Disposable {
  readonly #scope: Scope;
  #source: Dictionary | undefined;
  #own: Dictionary | undefined;
  #isSpelt = false;

  constructor(arena: Arena) {
    this.#scope = arena.open("the results for a dictionary");
  }

  /** The vector as steps are to see it. */
  present(scope: Scope, vector: Vector): Vector {
    if (vector.layout === "list") return { ...vector, elements: this.present(scope, vector.elements) };
    if (vector.layout !== "dictionary") return vector;
    if (vector.dictionary !== this.#source) {
      this.drop();
      [this.#source, this.#isSpelt] = [vector.dictionary, false];
    }
    if (this.#isSpelt) return flatten(scope, vector);
    this.#own ??= new Dictionary({ ...vector.dictionary.entries }, this.#scope);
    return withEntries(vector, this.#own);
  }

  /** Stops mapping this dictionary if it has as many entries as the batch has rows. Says whether that is a change. */
  spellIfLargerThan(rows: number): boolean {
    if (this.#isSpelt || !this.#source || this.#source.entries.length < rows) return false;
    this.#isSpelt = true;
    return true;
  }

  drop(): void {
    this.#own = undefined;
    this.#scope.reset();
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}

export interface Computation {
  readonly pipeline: Pipeline;
  readonly steps: readonly StepNode[];
  readonly outputs: readonly Slot[];
  readonly intercept: Interceptor | undefined;
  readonly replays: readonly Replay[];
}

interface Attempt extends BatchInfo {
  readonly limitBytes: number;
  readonly oneRowBytes: number;
  readonly rewinds: readonly (() => void)[];
  /** Holds the arena to the limit. */
  readonly growth: Disposable;
}

/**
 * Runs a pipeline on as many rows at a time as the batch's memory allows. It starts from the sizes that the steps
 * state. A batch that proves too large is computed again with fewer rows, and later ones grow back.
 */
export class BatchComputer implements Disposable {
  readonly #arena: Arena;
  readonly #computation: Computation;
  readonly #scope: Scope;
  readonly #dictionaries: readonly DerivedEntries[];
  #mostRows: number;
  /** What a batch of one row has taken: steps may need memory whatever the number of rows. */
  #oneRowBytes = 0;
  /** Unset only while one row is computed that has already proved too large. */
  #isLimited = true;

  constructor(arena: Arena, computation: Computation) {
    const { pipeline, steps, outputs } = computation;
    this.#arena = arena;
    this.#computation = computation;
    this.#scope = arena.open("the current batch");
    this.#dictionaries = steps.length > 0 ? pipeline.sources.map(() => new DerivedEntries(arena)) : [];
    const rowBytes = Math.max(2 * sumOf(steps, stepRowBytes), sumOf(outputs, slotRowBytes));
    this.#mostRows = Math.ceil(batchSizes(arena.capacity).computedBytes / rowBytes);
  }

  /**
   * The outputs for some of the scanned rows, from `start` on. They last until the next call. Undefined if they proved
   * too large, and then the next call takes fewer rows.
   */
  tryToCompute(scanned: ScannedBatch, start: number): Awaitable<PipelineBatch | undefined> {
    const { pipeline, intercept } = this.#computation;
    const attempt = this.#begin(scanned, start);
    let columns: Vector[];
    try {
      const inputs = this.#inputs(scanned, start, attempt.rows);
      if (intercept) return this.#endAfter(attempt, pipeline.runWith(this.#scope, inputs, attempt, intercept));
      columns = pipeline.run(this.#scope, inputs, attempt);
    } catch (error) {
      return this.#endWithFailure(attempt, error);
    }
    return this.#end(attempt, columns);
  }

  [Symbol.dispose](): void {
    for (const held of [this.#scope, ...this.#dictionaries]) held[Symbol.dispose]();
  }

  #begin(scanned: ScannedBatch, start: number): Attempt {
    this.#scope.reset();
    const left = scanned.rows - start;
    const { computedBytes, oneRowBytes } = nextBatchSizes(this.#arena);
    const limitBytes = 2 * this.#oneRowBytes + computedBytes;
    return {
      rows: Math.ceil(left / Math.ceil(left / this.#mostRows)),
      ordinal: scanned.ordinal + start,
      limitBytes,
      oneRowBytes,
      rewinds: this.#computation.replays.map((replay) => replay.checkpoint()),
      growth: this.#arena.limitGrowth(this.#isLimited ? limitBytes : Number.POSITIVE_INFINITY),
    };
  }

  #inputs({ columns }: ScannedBatch, start: number, rows: number): Vector[] {
    const inputs: Vector[] = [];
    for (let at = 0; at < columns.length; at++) {
      const sliced = slice(this.#scope, columns[at], start, start + rows);
      inputs.push(this.#dictionaries[at]?.present(this.#scope, sliced) ?? sliced);
    }
    return inputs;
  }

  #end(attempt: Attempt, columns: readonly Vector[]): PipelineBatch | undefined {
    attempt.growth[Symbol.dispose]();
    if (!this.#accepts(attempt, columns)) return this.#shrink(attempt);
    return { inputRows: attempt.rows, ordinal: attempt.ordinal, columns, scope: this.#scope };
  }

  #endWithFailure(attempt: Attempt, error: unknown): undefined {
    attempt.growth[Symbol.dispose]();
    if (!(isTooLarge(error) && this.#isLimited)) throw error;
    return this.#shrink(attempt);
  }

  #endAfter(attempt: Attempt, running: Promise<readonly Vector[]>): Promise<PipelineBatch | undefined> {
    return running.then(
      (columns) => this.#end(attempt, columns),
      (error) => this.#endWithFailure(attempt, error),
    );
  }

  #accepts({ rows, limitBytes, oneRowBytes }: Attempt, columns: readonly Vector[]): boolean {
    const outputBytes = sumOf(columns, mostBytesOf);
    const { bytes } = this.#scope;
    if (!this.#isLimited) this.#oneRowBytes = Math.min(bytes, oneRowBytes);
    if (outputBytes > limitBytes && rows > 1) return false;
    if (Math.max(outputBytes, bytes) < limitBytes / 3) this.#mostRows = Math.max(this.#mostRows, 2 * rows);
    this.#isLimited = true;
    return true;
  }

  #shrink({ rows, rewinds }: Attempt): undefined {
    for (const rewind of rewinds) rewind();
    for (const derived of this.#dictionaries) derived.drop();
    if (this.#dictionaries.filter((derived) => derived.spellIfLargerThan(rows)).length > 0) return;
    this.#isLimited = rows > 1;
    this.#mostRows = Math.ceil(rows / 3);
  }
}
