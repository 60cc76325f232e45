import { formatSize, MillraceError, type Schema, sumOf, throwIfAborted, valueAt, vectorBytes } from "@millrace/core";
import {
  type JobOptions,
  LEAST_READER_BYTES,
  type LoadedWorkflow,
  MemoryBudget,
  type Report,
  type Runtime,
  streamRows,
  type TableSource,
  toMerlinSchema,
} from "@millrace/engine";
import { loadArrow, RecordBatchBuilder } from "@millrace/formats";
import { type PlainRow, toPlainValue } from "@millrace/ops";
import type { RecordBatch, Table } from "apache-arrow";
import type { BatchSettings } from "../options/data-options.ts";

/** Rows to compute, and where to compute them. */
export interface Computation {
  readonly runtime: Runtime;
  readonly workflow: LoadedWorkflow;
  readonly input: TableSource;
}

/** Tags and cardinalities travel in the Arrow schema, as they do in `.merlin/schema.json` beside Parquet. */
export async function batchBuilder(schema: Schema): Promise<RecordBatchBuilder> {
  const metadata = new Map([["merlin.schema", JSON.stringify(toMerlinSchema(schema))]]);
  return new RecordBatchBuilder(await loadArrow(), schema, metadata);
}

/** While a batch is being made, the one before it or its own smaller self has yet to be collected. */
const GARBAGE_FACTOR = 2;

/** The most that the caller may ask to have at once: then one thread is left, with the least arena. */
const holdableBytes = ({ settings }: Runtime): number =>
  new MemoryBudget(settings.memoryBytes).withReader(LEAST_READER_BYTES).spareBytes / GARBAGE_FACTOR;

/** What to hold for something that is growing towards `most`. Making room restarts threads, so it is done seldom. */
const inSteps = (bytes: number, most: number): number =>
  Math.max(bytes, Math.min(most, 2 ** Math.ceil(Math.log2(bytes))));

function tooLarge(what: string, runtime: Runtime, remedy: string): MillraceError {
  const [room, limit] = [holdableBytes(runtime), runtime.settings.memoryBytes].map(formatSize);
  return new MillraceError(
    "memory",
    `${what} more than the ${room} that a memory limit of ${limit} leaves for it. ${remedy}, or raise the memory option.`,
  );
}

/** As with `streamRows`, `next(true)` ends it early with a report. */
export async function* readBatches(
  { runtime, workflow, input }: Computation,
  settings: BatchSettings,
): AsyncGenerator<RecordBatch, Report, true | undefined> {
  const { size, dropLast } = settings;
  const stream = streamRows(runtime, workflow, input, settings);
  const room = holdableBytes(runtime);
  // Unless their size was chosen, batches are kept to what the least reader can hold.
  const isSized = settings.mostBytes === Number.POSITIVE_INFINITY;
  const mostBytes = isSized ? settings.mostBytes : Math.min(settings.mostBytes, room / 4);
  try {
    // The library loads while the workers start.
    let [next, builder] = await Promise.all([stream.next(), batchBuilder(workflow.program.outputSchema)]);
    for (let bytes = 0; !next.done; next = await stream.next()) {
      const { rows, columns, hold } = next.value;
      const rowBytes = sumOf(columns, vectorBytes) / rows;
      const expectedRows = Math.min(size, Math.ceil(Math.min(mostBytes, room) / rowBytes));
      for (let start = 0, end = 0; start < rows; start = end) {
        end = Math.min(rows, start + size - builder.rows, start + Math.ceil((mostBytes - bytes) / rowBytes));
        bytes += (end - start) * rowBytes;
        if (isSized && bytes > room) throw tooLarge(`A batch of ${size} rows takes`, runtime, "Choose a smaller size");
        await hold(GARBAGE_FACTOR * inSteps(bytes, expectedRows * rowBytes));
        builder.append(columns, start, end, expectedRows);
        if (builder.rows < size && bytes < mostBytes) continue;
        if (yield builder.finish()) return (await stream.next(true)).value as Report;
        throwIfAborted(settings.signal);
        bytes = 0;
      }
    }
    if (builder.rows > 0 && !dropLast) yield builder.finish();
    return next.value;
  } finally {
    await (stream as AsyncGenerator<unknown, unknown>).return(undefined);
  }
}

export async function readTable({ runtime, workflow, input }: Computation, options: JobOptions): Promise<Table> {
  const builder = await batchBuilder(workflow.program.outputSchema);
  const batches: RecordBatch[] = [];
  let bytes = 0;
  for await (const { columns, hold } of streamRows(runtime, workflow, input, options)) {
    bytes += sumOf(columns, vectorBytes);
    if (bytes > holdableBytes(runtime)) throw tooLarge("The table takes", runtime, "Use batches() or toParquet()");
    await hold(inSteps(bytes, holdableBytes(runtime)));
    builder.append(columns);
    batches.push(builder.finish());
  }
  return new (await loadArrow()).Table(builder.schema, batches.length > 0 ? batches : [builder.finish()]);
}

/** A JavaScript value takes several times the bytes that it does in a column. */
const OBJECT_OVERHEAD = 6;

export async function readHead({ runtime, workflow, input }: Computation, count: number, options: JobOptions) {
  const schema = workflow.program.outputSchema;
  const head: PlainRow[] = [];
  if (count === 0) return head;
  let bytes = 0;
  for await (const { rows, columns, hold } of streamRows(runtime, workflow, input, { ...options, wantedRows: count })) {
    const taken = Math.min(rows, count - head.length);
    bytes += (OBJECT_OVERHEAD * sumOf(columns, vectorBytes) * taken) / rows;
    if (bytes > holdableBytes(runtime)) throw tooLarge(`A head of ${count} rows takes`, runtime, "Use batches()");
    await hold(inSteps(bytes, holdableBytes(runtime)));
    for (let row = 0; row < taken; row++)
      head.push(
        Object.fromEntries(schema.map(({ name, type }, at) => [name, toPlainValue(type, valueAt(columns[at], row))])),
      );
    if (head.length === count) break;
  }
  return head;
}
