import type { DataType, Scope, Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { concat, slice } from "@millrace/kernels";
import { type Run, readBlocks, type SpillContext } from "./runs.ts";

/** Reads a run any number of rows at a time. */
export class RunCursor {
  readonly #blocks: AsyncGenerator<Batch, void, undefined>;
  readonly #release: () => Promise<void>;
  #batch: Batch = { rows: 0, columns: [] };
  #used = 0;

  /** Cursors on one or more runs of the same object. They share a reader, which closes with the last of them. */
  static async openAll(context: SpillContext, runs: readonly Run[], types: readonly DataType[]): Promise<RunCursor[]> {
    const reader = await context.store.open(runs[0].object);
    const scope = context.arena.open("reading spilled rows");
    reader.expect?.(runs.flatMap((run) => run.ranges));
    let open = runs.length;
    const release = async () => {
      if (--open > 0) return;
      scope[Symbol.dispose]();
      await reader.close();
    };
    return runs.map((run) => new RunCursor(readBlocks(scope, reader, run, types), release));
  }

  private constructor(blocks: AsyncGenerator<Batch, void, undefined>, release: () => Promise<void>) {
    this.#blocks = blocks;
    this.#release = release;
  }

  /** The next rows, in pieces that last until the next call. The run must have that many. */
  async take(scope: Scope, rows: number): Promise<(readonly Vector[])[]> {
    const pieces: (readonly Vector[])[] = [];
    while (rows > 0) {
      if (this.#used === this.#batch.rows) {
        // The next block takes the place of this one.
        if (pieces.length > 0) pieces.push(pieces.pop()!.map((vector) => concat(scope, [vector])));
        this.#batch = (await this.#blocks.next()).value as Batch;
        this.#used = 0;
      }
      const end = Math.min(this.#batch.rows, this.#used + rows);
      pieces.push(this.#batch.columns.map((column) => slice(scope, column, this.#used, end)));
      rows -= end - this.#used;
      this.#used = end;
    }
    return pieces;
  }

  async close(): Promise<void> {
    await this.#blocks.return();
    await this.#release();
  }
}
