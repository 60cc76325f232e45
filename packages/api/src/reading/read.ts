import {
  formatSize,
  MiB,
  MillraceError,
  type Schema,
  sumOf,
  throwIfAborted,
  valueAt,
  vectorBytes,
} from "@millrace/core";
import {
  type JobOptions,
  type LoadedWorkflow,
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

/** What the caller's thread may hold: the rest of the limit is Node's and the workers'. */
const holdableBytes = ({ settings }: Runtime): number => settings.memoryBytes / 2 - 96 * MiB;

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
  const { size, mostBytes, dropLast } = settings;
  const stream = streamRows(runtime, workflow, input, settings);
  const room = holdableBytes(runtime);
  try {
    // The library loads while the workers start.
    let [next, builder] = await Promise.all([stream.next(), batchBuilder(workflow.program.outputSchema)]);
    for (let bytes = 0; !next.done; next = await stream.next()) {
      const { rows, columns } = next.value;
      const rowBytes = sumOf(columns, vectorBytes) / rows;
      const expectedRows = Math.min(size, Math.ceil(Math.min(mostBytes, room) / rowBytes));
      for (let start = 0, end = 0; start < rows; start = end) {
        end = Math.min(rows, start + size - builder.rows, start + Math.ceil((mostBytes - bytes) / rowBytes));
        bytes += (end - start) * rowBytes;
        if (bytes > room) throw tooLarge(`A batch of ${size} rows takes`, runtime, "Choose a smaller size");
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
  for await (const { columns } of streamRows(runtime, workflow, input, options)) {
    bytes += sumOf(columns, vectorBytes);
    if (bytes > holdableBytes(runtime)) throw tooLarge("The table takes", runtime, "Use batches() or toParquet()");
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
  for await (const { rows, columns } of streamRows(runtime, workflow, input, { ...options, wantedRows: count })) {
    const taken = Math.min(rows, count - head.length);
    bytes += (OBJECT_OVERHEAD * sumOf(columns, vectorBytes) * taken) / rows;
    if (bytes > holdableBytes(runtime)) throw tooLarge(`A head of ${count} rows takes`, runtime, "Use batches()");
    for (let row = 0; row < taken; row++)
      head.push(
        Object.fromEntries(schema.map(({ name, type }, at) => [name, toPlainValue(type, valueAt(columns[at], row))])),
      );
    if (head.length === count) break;
  }
  return head;
}
