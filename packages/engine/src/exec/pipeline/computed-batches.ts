import { type Polled, PullStream, pollable, type Stream } from "@millrace/core";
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
  #scanned: PullStream<ScannedBatch> | undefined;
  #batch: ScannedBatch | undefined;
  #rowsDone = 0;
  #computed: PipelineBatch | undefined;

  constructor(open: () => Promise<OpenComputation>) {
    super();
    this.#open = open;
  }

  protected pull(): Polled<PipelineBatch> {
    if (!this.#computation) return this.#start();
    const { computer, ahead } = this.#computation;
    while (!this.#computed) {
      while (!this.#batch || this.#rowsDone === this.#batch.rows) {
        const batch = this.#scanned!.poll();
        if (!batch || batch instanceof Promise) return batch;
        this.#batch = batch;
        this.#rowsDone = 0;
      }
      if (ahead) ahead.start = this.#rowsDone;
      const attempt = computer.tryToCompute(this.#batch, this.#rowsDone);
      if (attempt instanceof Promise) return this.#keep(attempt);
      this.#computed = attempt;
    }
    const computed = this.#computed;
    this.#computed = undefined;
    this.#rowsDone += computed.inputRows;
    return computed;
  }

  protected async close(): Promise<void> {
    if (!this.#computation) return;
    const { computer, windows } = this.#computation;
    await this.#scanned!.end();
    computer[Symbol.dispose]();
    await windows?.[Symbol.asyncDispose]();
  }

  async #start(): Promise<void> {
    this.#computation = await this.#open();
    this.#scanned = pollable(this.#computation.scanned);
  }

  async #keep(attempt: Promise<PipelineBatch | undefined>): Promise<void> {
    this.#computed = await attempt;
  }
}
