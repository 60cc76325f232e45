import { type FixedVector, fixedVector, INT32, MiB, type Vector } from "@millrace/core";
import { slice } from "@millrace/kernels";
import { RowBuffer } from "./row-buffer.ts";
import { BLOCK_BYTES, type Run, type SpillContext, SpillWriter } from "./runs.ts";

/** Splits rows into numbered runs, keeping their order within each. */
export class Partitioner implements AsyncDisposable {
  readonly #context: SpillContext;
  readonly #writer: SpillWriter;
  readonly #buffer: RowBuffer;
  readonly #parts: number;
  readonly #budget: number;

  static async open(context: SpillContext, parts: number, budget: number): Promise<Partitioner> {
    return new Partitioner(context, await SpillWriter.open(context), parts, budget);
  }

  private constructor(context: SpillContext, writer: SpillWriter, parts: number, budget: number) {
    this.#context = context;
    this.#writer = writer;
    this.#buffer = new RowBuffer(context.arena, "partitioning");
    this.#parts = parts;
    // More than a few blocks for each part would only leave the processor's cache.
    this.#budget = Math.min(budget, Math.max(4 * MiB, 8 * BLOCK_BYTES * parts));
  }

  async append(parts: Int32Array, columns: readonly Vector[]): Promise<void> {
    this.#buffer.append([fixedVector(INT32, parts), ...columns]);
    if (this.#buffer.peakBytes >= this.#budget) await this.#flush();
  }

  async finish(): Promise<Run[]> {
    await this.#flush();
    return this.#writer.finish(this.#parts);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#buffer[Symbol.dispose]();
    await this.#writer[Symbol.asyncDispose]();
  }

  async #flush(): Promise<void> {
    using scope = this.#context.arena.open("partitioning");
    for (const { rows, columns } of this.#buffer.drainSorted([{ column: 0 }])) {
      const parts = (columns[0] as FixedVector<Int32Array>).values;
      for (let start = 0, end = 0; start < rows; start = end) {
        while (end < rows && parts[end] === parts[start]) end++;
        await this.#writer.append(
          parts[start],
          columns.slice(1).map((column) => slice(scope, column, start, end)),
        );
      }
      scope.reset();
    }
  }
}
