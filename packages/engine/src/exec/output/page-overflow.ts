import { BINARY, type BytesVector, bytesVector } from "@millrace/core";
import type { PageOverflow, StoredPages } from "@millrace/formats";
import { type Run, readRun, removeRuns, SpillWriter } from "../../exchange/runs.ts";
import type { TaskContext } from "../context.ts";

/** Keeps encoded pages in scratch while their row group is open, once they have used the task's grant for that. */
export class ScratchPages implements PageOverflow, AsyncDisposable {
  readonly #context: TaskContext;
  readonly #runs: Run[] = [];

  constructor(context: TaskContext) {
    this.#context = context;
  }

  get mostBytes(): number {
    const { tuning, memory } = this.#context;
    return tuning.tableBytes ?? memory.reserve("rowGroup");
  }

  async store(chunks: readonly (readonly Uint8Array[])[]): Promise<StoredPages[]> {
    const context = this.#context;
    await using writer = await SpillWriter.open(context);
    for (const [index, parts] of chunks.entries())
      for (const part of parts) await writer.append(index, [bytesVector(BINARY, Int32Array.of(0, part.length), part)]);
    const runs = await writer.finish(chunks.length);
    this.#runs.push(runs[0]);
    return runs.map((run) => async (write) => {
      for await (const { columns } of readRun(context, run, [BINARY])) {
        const { bytes, offsets } = columns[0] as BytesVector;
        await write([bytes.subarray(offsets[0], offsets[1])]);
      }
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return removeRuns(this.#context, this.#runs);
  }
}
