import type { DataType, Scope, Vector } from "@millrace/core";
import { concat } from "@millrace/kernels";
import type { Block } from "./blocks.ts";
import { type BlockPosition, BlockReader, type ReadContext, type Run } from "./runs.ts";

/** Reads a run any number of rows at a time, and can go back. */
export class RunCursor {
  readonly #blocks: BlockReader;
  readonly #release: () => Promise<void>;
  /** The block that the next row is in, or that has just been used up, and where it starts. */
  #block: Block | undefined;
  #start: BlockPosition;
  #used = 0;

  /** Cursors on one or more runs of the same object. They share a reader, which closes with the last of them. */
  static async openAll(context: ReadContext, runs: readonly Run[], types: readonly DataType[]): Promise<RunCursor[]> {
    const reader = await context.store.open(runs[0].object);
    using scope = context.arena.open("reading spilled rows");
    reader.expect?.(runs.flatMap((run) => run.ranges));
    let open = runs.length;
    const release = async () => {
      if (--open === 0) await reader.close();
    };
    return runs.map((run) => new RunCursor(new BlockReader(scope, reader, run, types), release));
  }

  private constructor(blocks: BlockReader, release: () => Promise<void>) {
    this.#blocks = blocks;
    this.#start = blocks.position;
    this.#release = release;
  }

  /** The next rows, in pieces that last until the next call. If the run ends first, it throws `tooFew()`. */
  async take(
    scope: Scope,
    rows: number,
    tooFew = () => new Error("A run ended before its reader did."),
  ): Promise<(readonly Vector[])[]> {
    const pieces: (readonly Vector[])[] = [];
    for (let left = rows; left > 0; ) {
      if (this.#used === this.#block?.rows) {
        // The next block takes the place of this one.
        if (pieces.length > 0) pieces.push(pieces.pop()!.map((vector) => concat(scope, [vector])));
        [this.#block, this.#start, this.#used] = [undefined, this.#blocks.position, 0];
      }
      this.#block ??= await this.#blocks.next();
      if (!this.#block) throw tooFew();
      const end = Math.min(this.#block.rows, this.#used + left);
      if (end > this.#used) pieces.push(this.#block.slice(scope, this.#used, end));
      left -= end - this.#used;
      this.#used = end;
    }
    return pieces;
  }

  /** Gives the function that puts it back where it is now. */
  checkpoint(): () => void {
    const [start, used] = [this.#start, this.#used];
    return () => {
      if (start !== this.#start) {
        this.#blocks.seek(start);
        this.#block = undefined;
      }
      [this.#start, this.#used] = [start, used];
    };
  }

  async close(): Promise<void> {
    this.#blocks[Symbol.dispose]();
    await this.#release();
  }
}
