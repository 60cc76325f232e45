import { Writable } from "node:stream";
import { type BatchOptions, Dataset, type ExecutionOptions, type JobOptions, type Report } from "@millrace/api";

/** Whole messages of an Arrow IPC stream, which follow their reply as they are. */
export class Payload {
  readonly chunks: readonly Uint8Array[];

  constructor(chunks: readonly Uint8Array[]) {
    this.chunks = chunks;
  }
}

/** A Dataset's Arrow stream, handed out a batch for each request. One more is made while the client uses that. */
export class PulledStream implements AsyncDisposable {
  readonly #stop = new AbortController();
  readonly #ended: Promise<unknown>;
  #outcome: { readonly report: Report } | { readonly error: unknown } | undefined;
  #ready: { readonly payload: Payload; readonly taken: () => void } | undefined;
  #waiting: { readonly wake: () => void; readonly job: JobOptions } | undefined;

  constructor(dataset: Dataset, options: BatchOptions & ExecutionOptions) {
    const sink = new Writable({
      writev: (writes, taken) => {
        this.#ready = { payload: new Payload(writes.map(({ chunk }) => chunk)), taken };
        this.#waiting?.wake();
      },
    });
    const onProgress: JobOptions["onProgress"] = (progress) => this.#waiting?.job.onProgress?.(progress);
    this.#ended = Dataset.stream(dataset, sink, { ...options, signal: this.#stop.signal, onProgress })
      .then(
        (report) => (this.#outcome = { report }),
        (error: unknown) => (this.#outcome = { error }),
      )
      .then(() => this.#waiting?.wake());
  }

  /** The next messages, or the report once there are no more. Only the report says that the stream was whole. */
  async next(job: JobOptions): Promise<Payload | Report> {
    job.signal?.addEventListener("abort", () => this.#stop.abort());
    if (!this.#ready && !this.#outcome) await new Promise<void>((wake) => (this.#waiting = { wake, job }));
    const ready = this.#ready;
    this.#ready = this.#waiting = undefined;
    if (this.#outcome && "error" in this.#outcome) throw this.#outcome.error;
    if (this.#outcome) return this.#outcome.report;
    setImmediate(ready!.taken);
    return ready!.payload;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stop.abort();
    await this.#ended;
  }
}
