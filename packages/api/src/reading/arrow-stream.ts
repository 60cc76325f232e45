import type { Writable } from "node:stream";
import { MillraceError, messageOf } from "@millrace/core";
import type { Report } from "@millrace/engine";
import { loadArrow } from "@millrace/formats";
import type { BatchSettings } from "../options/data-options.ts";
import { batchBuilder, type Computation, readBatches } from "./read.ts";

const CLOSED_BY_READER = ["EPIPE", "ECONNRESET", "EOF"];

/** Resolves to false if the reader has gone. */
function send(sink: Writable, chunks: readonly Uint8Array[], signal: AbortSignal | undefined): Promise<boolean> {
  return new Promise((resolve, reject) => {
    // A reader that has stopped reading must not keep a cancelled job waiting.
    const cancel = () => reject(new MillraceError("aborted", "The job was cancelled."));
    if (signal?.aborted) return cancel();
    signal?.addEventListener("abort", cancel, { once: true });
    const done = (error?: NodeJS.ErrnoException | null) => {
      signal?.removeEventListener("abort", cancel);
      const cause: NodeJS.ErrnoException | null | undefined = sink.errored ?? error;
      if (!cause || CLOSED_BY_READER.includes(cause.code ?? "")) resolve(!cause);
      else reject(new MillraceError("storage", `Cannot write the Arrow stream: ${messageOf(cause)}.`, { cause }));
    };
    sink.cork();
    for (const [at, chunk] of chunks.entries()) sink.write(chunk, at === chunks.length - 1 ? done : undefined);
    sink.uncork();
  });
}

/** Writes an Arrow IPC stream. If its reader leaves early the job stops, with a warning. */
export async function writeArrowStream(
  computation: Computation,
  settings: BatchSettings,
  sink: Writable,
): Promise<Report> {
  const { RecordBatchStreamWriter } = await loadArrow();
  let chunks: Uint8Array[] = [];
  // The library's own queue has no bound, and copies.
  class Writer extends RecordBatchStreamWriter {
    protected override _write(chunk: ArrayBufferView): this {
      if (chunk.byteLength > 0) chunks.push(new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.byteLength));
      this._position += chunk.byteLength;
      return this;
    }
  }
  const writer = new Writer().reset(undefined, (await batchBuilder(computation.workflow.program.outputSchema)).schema);
  const batches = readBatches(computation, settings);
  // Errors reach the callbacks of `send`, and would also end the process if nothing listened.
  sink.on("error", () => {});
  try {
    for (;;) {
      const next = await batches.next();
      if (next.done) writer.finish();
      else writer.write(next.value);
      const isOpen = await send(sink, chunks, settings.signal);
      chunks = [];
      if (next.done) return next.value;
      if (isOpen) continue;
      const report = (await batches.next(true)).value as Report;
      return { ...report, warnings: [...report.warnings, "The reader closed the stream before its end."] };
    }
  } finally {
    await (batches as AsyncGenerator<unknown, unknown>).return(undefined);
  }
}
