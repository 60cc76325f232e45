// Tasks leave their rows in scratch and the caller's thread reads them in order.
// So a stream works on a cluster as it does on threads, and a slow reader holds no worker up.
import { randomUUID } from "node:crypto";
import { clamp, MiB, sumOf, throwIfAborted } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { createArena } from "@millrace/kernels";
import type { SpillContext } from "../exchange/runs.ts";
import { stretchStart } from "../exec/output/arrangement.ts";
import { dealRows, type Window } from "../exec/output/buckets.ts";
import { guessRowBytes, prepareRows, type RowSource, SliceCursor } from "../exec/output/row-source.ts";
import { type Blocks, blocksTask, readLanes } from "../exec/output/stream-blocks.ts";
import { stageInput } from "../plan/fit-rows.ts";
import { HeapKeeper } from "../runtime/heap.ts";
import { Job, type JobOptions, type Runtime } from "../runtime/job.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import type { Report } from "../runtime/report.ts";
import { type JobSize, sizeOf, tableUris, withReader } from "../table/job-size.ts";
import { rowsOf, tableRows } from "../table/stored-table.ts";
import type { TableSource } from "../table/table-source.ts";

export interface StreamOptions extends JobOptions {
  /** The seed of a shuffle of all the rows. */
  readonly shuffle?: number;
  readonly shard?: { readonly index: number; readonly count: number };
  /** About the most that waits in scratch for the reader. */
  readonly prefetchBytes?: number;
  /** Says that the reader will stop after about this many rows. */
  readonly wantedRows?: number;
}

const PREFETCH_BYTES = 512 * MiB;
/** The first task is small, so that the first batch comes soon. */
const FIRST_TASK_BYTES = 4 * MiB;
/** More workers than this would only wait for the one reader. */
const MOST_TASKS_AHEAD = 8;

function shardWindow(rows: number, { index, count } = { index: 0, count: 1 }): Window {
  const start = stretchStart(index, count, rows);
  return { start, rows: stretchStart(index + 1, count, rows) - start };
}

/** Each step of `tasks` starts one. They have no weight, since progress is the reader's. */
async function startInOrder(job: Job, given: RowSource, options: StreamOptions, taskBytes: number) {
  const source = await prepareRows(job, given, options.wantedRows === undefined ? "streamed" : "partial");
  const workflow = await job.share(source.workflow);
  const window = shardWindow(tableRows(source.table), options.shard);
  const cursor = new SliceCursor(source.table, window.start, window.rows);
  let rowBytes = guessRowBytes(source);
  return {
    rows: window.rows,
    tasks: (function* () {
      for (let most = options.wantedRows ?? FIRST_TASK_BYTES / rowBytes; ; most *= 8) {
        const slices = cursor.take(
          job.capacity.tuning.taskRows ?? Math.ceil(Math.min(most, taskBytes / rowBytes)),
          true,
        );
        if (slices.length === 0) return;
        yield job.run(blocksTask, { workflow, slices }, 0).then((blocks) => {
          rowBytes = Math.max(rowBytes, blocks.runs[0].object.size / rowsOf(slices));
          return { blocks, inputRows: rowsOf(slices) };
        });
      }
    })(),
  };
}

async function startShuffled(job: Job, given: RowSource, { shuffle, shard }: StreamOptions, taskBytes: number) {
  const source = await prepareRows(job, given, "numbered");
  const workflow = await job.share(source.workflow);
  const totalRows = tableRows(source.table);
  const window = shardWindow(totalRows, shard);
  const buckets = (
    await dealRows(job, source, { totalRows, shuffle, partitionBy: [], files: 1 }, window, taskBytes)
  ).flat();
  return {
    rows: window.rows,
    tasks: (function* () {
      for (const bucket of buckets.filter((runs) => runs.length > 0))
        yield job
          .run(blocksTask, { workflow, bucket }, 0)
          .then((blocks) => ({ blocks, inputRows: sumOf(bucket, ({ rows }) => rows) }));
    })(),
  };
}

/** A job that lasts until it is closed, for work that its caller drives. Its scratch always goes with it. */
function openJob(runtime: Runtime, size: JobSize, options: JobOptions) {
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, ...(options.signal ? [options.signal] : [])]);
  return new Promise<{ job: Job; close(running: readonly Promise<unknown>[]): Promise<void> }>((resolve, reject) => {
    const ended = Job.run(runtime, ["stream", randomUUID()], size, { ...options, signal }, (job) => {
      job.scratch.holdUntilExit();
      return new Promise<void>((end) => {
        const close = async (running: readonly Promise<unknown>[]) => {
          stop.abort();
          await Promise.allSettled(running);
          end();
          await ended;
        };
        resolve({ job, close });
      });
    });
    ended.catch(reject);
  });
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
): AsyncGenerator<Batch, Report, true | undefined> {
  let isStreaming = false;
  const onProgress: JobOptions["onProgress"] = (progress) => isStreaming || options.onProgress?.(progress);
  const whole = sizeOf(input, [runtime.settings.scratch, ...tableUris(workflow)]);
  const size =
    options.wantedRows === undefined ? withReader(whole, runtime.settings.memoryBytes) : { ...whole, inputBytes: 1 };
  const { job, close } = await openJob(runtime, size, { signal: options.signal, onProgress });
  const running: Promise<{ blocks: Blocks; inputRows: number }>[] = [];
  try {
    const ahead = options.wantedRows === undefined ? clamp(job.capacity.parallelism, 1, MOST_TASKS_AHEAD) : 0;
    const taskBytes = (options.prefetchBytes ?? PREFETCH_BYTES) / (ahead + 1);
    const start = options.shuffle === undefined ? startInOrder : startShuffled;
    // Only a plain copy's first rows are sure to come from the input's first rows.
    const isHead = options.wantedRows !== undefined && workflow.definition.keepNaN;
    const table = await (isHead ? input.materialize(job, options.wantedRows) : stageInput(job, input));
    const { tasks, rows: totalRows } = await start(job, { workflow, table }, options, taskBytes);
    isStreaming = true;
    const types = workflow.program.outputs.map(({ type }) => type);
    const reading = { store: job.store, arena: createArena(job.capacity.arenaBytes) } as SpillContext;
    // The batches that the reader has done with are garbage on this thread.
    const heap = new HeapKeeper(runtime.settings.memoryBytes);
    for (let rows = 0, done = 0; ; ) {
      while (running.length <= ahead) {
        const task = tasks.next().value;
        if (!task) break;
        // A failure is reported when the reader reaches it, or the task that it cancelled.
        task.catch(() => {});
        running.push(task);
      }
      if (running.length === 0) return job.report(rows, input.warnings);
      const [{ blocks, inputRows }] = await job.all([running[0]]);
      for await (const batch of readLanes(reading, blocks, types)) {
        throwIfAborted(options.signal);
        heap.check();
        rows += batch.rows;
        if (yield batch) return job.report(rows, input.warnings);
      }
      done += inputRows;
      options.onProgress?.({ stage: "stream", fraction: done / totalRows, rows: done, totalRows });
      await running.shift();
      await job.store.remove(blocks.runs[0].object.uri);
    }
  } finally {
    await close(running);
  }
}
