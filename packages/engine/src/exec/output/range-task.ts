import type { Field, Scope, Vector } from "@millrace/core";
import { nonZeroRows, slice, take } from "@millrace/kernels";
import { ParquetSink } from "../../table/parquet-sink.ts";
import type { StoredFile } from "../../table/stored-table.ts";
import type { TaskContext, TaskType } from "../context.ts";
import type { PipelineBatch } from "../pipeline/batch-computer.ts";
import type { TaskRows } from "../pipeline/pipeline-reader.ts";
import { rangeRows, splitsOf } from "./arrangement.ts";
import { type FileOutput, partPath } from "./file-tasks.ts";
import { readOutputs } from "./output-rows.ts";

export interface RangeInput extends FileOutput, TaskRows {
  readonly folder: string;
  /** Consecutive ranges of the output, whose rows are the slices'. With no slices, their files are left empty. */
  readonly ranges: readonly number[];
  /** The splits that it writes a file of, for each range. */
  readonly splits: readonly number[];
}

/** The files of one range, which are written side by side and share the memory for a row group. */
class RangeFiles implements AsyncDisposable {
  readonly #input: RangeInput;
  readonly #sinks: ParquetSink[] = [];

  constructor(input: RangeInput) {
    this.#input = input;
  }

  async open(context: TaskContext, fields: readonly Field[], range: number): Promise<void> {
    const { arrangement, compression, folder, splits } = this.#input;
    for (const split of splits) {
      const uri = `${folder}/${partPath(arrangement, split, range)}`;
      this.#sinks.push(await ParquetSink.open(context, { uri, fields, compression, groupShare: 1 / splits.length }));
    }
  }

  async append(owner: Scope, ordinal: number, columns: readonly Vector[]): Promise<void> {
    const { arrangement, splits } = this.#input;
    if (!arrangement.split) return this.#sinks[0].append(columns);
    const drawn = splitsOf(owner, arrangement, ordinal, columns);
    using scope = owner.fork();
    for (const [at, sink] of this.#sinks.entries()) {
      const kept = rowsIn(scope, drawn, splits[at]);
      await sink.append(columns.map((column) => take(scope, column, kept)));
      scope.reset();
    }
  }

  async finish(): Promise<StoredFile[]> {
    const files: StoredFile[] = [];
    for (const sink of this.#sinks) files.push(await sink.finish());
    return files;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const sink of this.#sinks) await sink[Symbol.asyncDispose]();
  }
}

function rowsIn(scope: Scope, drawn: Int32Array, split: number): Int32Array {
  const flags = scope.allocate(Uint8Array, drawn.length);
  for (let row = 0; row < flags.length; row++) flags[row] = +(drawn[row] === split);
  return nonZeroRows(scope, flags);
}

async function writeRanges(context: TaskContext, input: RangeInput): Promise<StoredFile[]> {
  const { outputs } = (await context.workflow(input.workflow)).program;
  const written: StoredFile[] = [];
  const batches = readOutputs(context, input);
  // A range may end within a batch.
  let batch: PipelineBatch | undefined;
  let start = 0;
  try {
    for (const range of input.ranges) {
      await using files = new RangeFiles(input);
      await files.open(context, outputs, range);
      for (let left = input.slices.length > 0 ? rangeRows(range, input.arrangement) : 0; left > 0; ) {
        if (!batch || start === batch.inputRows) [batch, start] = [(await batches.next()).value!, 0];
        const { scope, ordinal, columns, inputRows } = batch;
        const end = Math.min(inputRows, start + left);
        await files.append(
          scope,
          ordinal + start,
          columns.map((column) => slice(scope, column, start, end)),
        );
        left -= end - start;
        start = end;
      }
      written.push(...(await files.finish()));
    }
  } finally {
    await batches.return();
  }
  return written;
}

/** Writes consecutive rows as files, in the order that they come in. */
export const writeRangeTask: TaskType<RangeInput, StoredFile[]> = {
  kind: "write-range",
  holders: ["tables", "rowGroup"],
  async run(input, context) {
    const written: StoredFile[] = [];
    for (const splits of context.memory.isFrugal ? input.splits.map((split) => [split]) : [input.splits])
      written.push(...(await writeRanges(context, { ...input, splits })));
    return written;
  },
};
