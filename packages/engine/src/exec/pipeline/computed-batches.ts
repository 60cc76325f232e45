import { PullStream, type Stream } from "@millrace/core";
import type { ScannedBatch } from "../../table/slice-batches.ts";
import type { BatchComputer, PipelineBatch } from "./batch-computer.ts";
import type { ReadAhead } from "./read-ahead.ts";

export interface OpenComputation {
  readonly scanned: Stream<ScannedBatch>;
  readonly computer: BatchComputer;
  readonly ahead: ReadAhead | undefined;
  readonly windows: AsyncDisposable | undefined;
}

/** Takes each scanned batch through a pipeline, in as many parts as memory requires. */
export class ComputedBatches extends PullStream<PipelineBatch> {
  readonly #open: () => Promise<OpenComputation>;
  #computation: OpenComputation | undefined;
  #batch: ScannedBatch | undefined;
  #rowsDone = 0;

  constructor(open: () => Promise<OpenComputation>) {
    super();
    this.#open = open;
  }

  protected async pull(): Promise<PipelineBatch | undefined> {
    this.#computation ??= await this.#open();
    const { scanned, computer, ahead } = this.#computation;
    while (!this.#batch || this.#rowsDone === this.#batch.rows) {
      const next = await scanned.next();
      if (next.done) return undefined;
      this.#batch = next.value;
      this.#rowsDone = 0;
    }
    if (ahead) ahead.start = this.#rowsDone;
    const computed = await computer.compute(this.#batch, this.#rowsDone);
    this.#rowsDone += computed.inputRows;
    return computed;
  }

  protected async close(): Promise<void> {
    if (!this.#computation) return;
    const { scanned, computer, windows } = this.#computation;
    await scanned.return();
    computer[Symbol.dispose]();
    await windows?.[Symbol.asyncDispose]();
  }
}
