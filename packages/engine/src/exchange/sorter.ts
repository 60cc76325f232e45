import type { FlatVector, Scope, Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { rehearseSort } from "@millrace/kernels";
import type { Grant } from "../runtime/task-memory.ts";
import { blockBytesFor, mergeRuns, type RunLayout } from "./merge.ts";
import { RowBuffer } from "./row-buffer.ts";
import { removeRuns, type SpillContext } from "./runs.ts";
import { type SortedRun, sortedPieces, writeSortedRuns } from "./sparse-index.ts";

/** The external sort: a stable sort of any number of rows within a budget. */
export class Sorter implements AsyncDisposable {
  readonly #context: SpillContext;
  readonly #owner: string;
  readonly #layout: RunLayout;
  readonly #budget: Grant;
  readonly #buffer: RowBuffer;
  readonly #runs: SortedRun[] = [];
  readonly #mostRows: number | undefined;

  /** Given about the most rows that it will have to merge itself, it can write its runs in larger blocks. */
  constructor(context: SpillContext, owner: string, layout: RunLayout, budget: Grant, mostRows?: number) {
    this.#mostRows = mostRows;
    this.#context = context;
    this.#owner = owner;
    this.#layout = layout;
    this.#budget = budget;
    this.#buffer = new RowBuffer(context.arena, owner);
  }

  /** The rows that have not been spilled, and the memory that sorting them will take. */
  get buffered(): { readonly rows: number; readonly peakBytes: number } {
    return this.#buffer;
  }

  async append(columns: readonly Vector[]): Promise<void> {
    this.#buffer.append(columns);
    const key = this.#buffer.pieces[this.#layout.keys[0].column].at(-1) as FlatVector;
    rehearseSort(this.#context.arena, key, this.#buffer.rows);
    if (this.#buffer.peakBytes >= this.#budget()) await this.spill();
  }

  /** Writes the buffered rows as one sorted run, or several if there is no room to sort them at once. */
  async spill(blockBytes?: number): Promise<void> {
    const { rows } = this.#buffer;
    if (rows === 0) return;
    blockBytes ??= this.#mostRows && blockBytesFor(this.#budget(), 1 + this.#mostRows / rows);
    using scope = this.#context.arena.open(this.#owner);
    const layout = this.#layout;
    const batches = this.#buffer.drainByColumns(scope, layout.keys);
    const pieces = batches
      ? [{ layout, rows, batches, blockBytes }]
      : sortedPieces(scope, layout, this.#buffer.drain(scope), blockBytes);
    this.#runs.push(...(await writeSortedRuns(this.#context, pieces)));
  }

  /** All the rows, in order. */
  async *sorted(): AsyncGenerator<Batch, void, undefined> {
    if (this.#runs.length === 0) return yield* this.#buffer.drainSorted(this.#layout.keys);
    await this.spill();
    yield* mergeRuns(this.#context, this.#runs, this.#layout, this.#budget());
  }

  /** Hands over all the rows as they came, unless there are none or some have been spilled. */
  takeUnsorted(scope: Scope): Vector[] | undefined {
    return this.#runs.length === 0 && this.#buffer.rows > 0 ? this.#buffer.drain(scope) : undefined;
  }

  /** Hands all the rows over as sorted runs, for another task to merge. */
  async takeRuns(blockBytes?: number): Promise<SortedRun[]> {
    await this.spill(blockBytes);
    return this.#runs.splice(0);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#buffer[Symbol.dispose]();
    await removeRuns(this.#context, this.#runs);
  }
}
