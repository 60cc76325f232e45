// Tasks leave their rows in scratch and the caller's thread reads them in order.
// So a stream works on a cluster as it does on threads, and a slow reader holds no worker up.

import { randomUUID } from "node:crypto";
import { clamp, MiB, sumOf, throwIfAborted } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { createArena, MAX_ARENA_BYTES, slice } from "@millrace/kernels";
import { bindingWarnings } from "@millrace/ops";
import { readStreamedRows, type StreamedRows } from "../exec/output/stream-task.ts";
import type { TaskStage } from "../plan/stages/cut-stage.ts";
import type { StreamRequest } from "../plan/stages/stage.ts";
import { HeapKeeper } from "../runtime/heap.ts";
import { Job, type JobOptions, type JobSize, type Runtime } from "../runtime/job.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import { READER } from "../runtime/memory-budget.ts";
import type { Report } from "../runtime/report.ts";
import { READER_OWN_BYTES, READER_STEP_BYTES, readerBytes, readerReservations } from "../runtime/reservations.ts";
import { sizeOf } from "../table/job-size.ts";
import type { TableSource } from "../table/table-source.ts";
import { scheduleTransform } from "./run-plan.ts";

export interface StreamOptions extends JobOptions, Omit<StreamRequest, "taskBytes"> {
  /** About the most that waits in scratch for the reader. */
  readonly prefetchBytes?: number;
}

export interface StreamBatch extends Batch {
  /** Makes room for the caller to hold this much of the output at once, or refuses the job. */
  hold(bytes: number): Promise<void>;
}

const PREFETCH_BYTES = 512 * MiB;
/** More workers than this would only wait for the one reader. */
const MOST_TASKS_AHEAD = 8;

/** A job that lasts until it is closed, for work that its caller drives. Its scratch always goes with it. */
function openJob(runtime: Runtime, size: JobSize, options: JobOptions) {
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, ...(options.signal ? [options.signal] : [])]);
  return new Promise<{ job: Job; close(): Promise<void> }>((resolve, reject) => {
    const ended = Job.run(runtime, ["stream", randomUUID()], size, { ...options, signal }, (job) => {
      job.scratch.holdUntilExit();
      return new Promise<void>((end) => {
        const close = async () => {
          stop.abort();
          await job.idle();
          end();
          await ended;
        };
        resolve({ job, close });
      });
    });
    ended.catch(reject);
  });
}

/** This is address space. What is touched of it is reserved, block by block. */
const readingArena = ({ runtime }: Job) => createArena(Math.min(runtime.settings.memoryBytes, MAX_ARENA_BYTES));

/** The memory on the caller's thread: the blocks that are being read, and what the caller makes of them. */
class ReaderMemory {
  readonly #job: Job;
  readonly #most = { blocks: 0, caller: 0 };
  #reservedBytes = 0;

  constructor(job: Job) {
    this.#job = job;
  }

  async hold(part: "blocks" | "caller", bytes: number): Promise<void> {
    const most = this.#most;
    most[part] = Math.max(most[part], bytes);
    const needed = READER_OWN_BYTES + most.blocks + most.caller;
    if (needed <= this.#reservedBytes) return;
    this.#reservedBytes = Math.ceil(needed / READER_STEP_BYTES) * READER_STEP_BYTES;
    await this.#job.reserve({ owner: READER, processBytes: this.#reservedBytes, threadBytes: 0 });
  }
}

/** Runs the plan, and reads what its last stage leaves. `onStart` is called once that stage is all that is left. */
async function* readPlan(
  job: Job,
  memory: ReaderMemory,
  workflow: LoadedWorkflow,
  input: TableSource,
  { shuffle, shard, wantedRows, prefetchBytes = PREFETCH_BYTES, onProgress }: StreamOptions,
  onStart: () => void,
): AsyncGenerator<Batch> {
  const ahead = wantedRows === undefined ? clamp(job.capacity.parallelism, 1, MOST_TASKS_AHEAD) : 0;
  const stream = { shuffle, shard, wantedRows, taskBytes: prefetchBytes / (ahead + 1) };
  const { scheduler, stages } = scheduleTransform(job, workflow, input, { stream });
  await scheduler.run(workflow, stages.slice(0, -1));
  onStart();
  const types = workflow.program.outputs.map(({ type }) => type);
  const reading = { store: job.store, arena: readingArena(job) };
  let done = 0;
  for await (const { output, rows, totalRows } of scheduler.stream(workflow, stages.at(-1) as TaskStage, ahead)) {
    const streamed = output as StreamedRows;
    await memory.hold(
      "blocks",
      sumOf(streamed.runs, ({ blockBytes }) => blockBytes),
    );
    yield* readStreamedRows(reading, streamed, types);
    done += rows;
    onProgress?.({ stage: "stream", fraction: done / totalRows, rows: done, totalRows });
    await job.store.remove(streamed.runs[0].object.uri);
  }
}

function streamSize(
  { settings }: Runtime,
  workflow: LoadedWorkflow,
  input: TableSource,
  options: StreamOptions,
): JobSize {
  const size = sizeOf(
    input,
    workflow,
    [settings.scratch],
    options.shuffle === undefined ? "stream" : "shuffled stream",
  );
  if (options.wantedRows !== undefined) return { ...size, inputBytes: 1 };
  const wanted = readerBytes(workflow.program.outputs.length);
  const reader = readerReservations(settings.memoryBytes, size.reservations, wanted);
  return { ...size, reservations: [...size.reservations, ...reader] };
}

/**
 * A workflow's output rows, with no dictionaries. A batch lasts until the next is asked for. `next(true)` ends the
 * job early, as `return` does, but with its report.
 */
export async function* streamRows(
  runtime: Runtime,
  workflow: LoadedWorkflow,
  input: TableSource,
  options: StreamOptions,
): AsyncGenerator<StreamBatch, Report, true | undefined> {
  let isStreaming = false;
  const onProgress: JobOptions["onProgress"] = (progress) => isStreaming || options.onProgress?.(progress);
  const size = streamSize(runtime, workflow, input, options);
  const { job, close } = await openJob(runtime, size, { signal: options.signal, onProgress });
  // The batches that the reader has done with are garbage on this thread.
  let heap: HeapKeeper | undefined;
  let delivered = 0;
  const memory = new ReaderMemory(job);
  const hold = (bytes: number) => memory.hold("caller", bytes);
  async function* deliver(): AsyncGenerator<StreamBatch, void, true | undefined> {
    // After a repair the rows come again from the start, in the same order.
    let seen = 0;
    for await (const { rows, columns } of readPlan(job, memory, workflow, input, options, () => (isStreaming = true))) {
      throwIfAborted(options.signal);
      heap ??= new HeapKeeper(runtime.settings.memoryBytes);
      heap.check();
      const start = Math.max(0, delivered - seen);
      seen += rows;
      if (start >= rows) continue;
      delivered = seen;
      using scope = start > 0 ? readingArena(job).open("resuming a stream") : undefined;
      const fresh = scope ? columns.map((column) => slice(scope, column, start, rows)) : columns;
      if (yield { rows: rows - start, columns: fresh, hold }) return;
    }
  }
  try {
    for (;;) {
      try {
        yield* deliver();
        return job.meter.report(delivered, [...input.warnings, ...bindingWarnings(workflow.definition.input)]);
      } catch (error) {
        await job.repair(error);
      }
    }
  } finally {
    await close();
  }
}
