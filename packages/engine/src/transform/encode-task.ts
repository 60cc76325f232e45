import type { Field } from "@millrace/core";
import {
  CODEC,
  type Codec,
  ColumnsWriter,
  type Compression,
  loadCodec,
  ParquetFileWriter,
  RowsWriter,
} from "@millrace/formats";
import type { Slot } from "@millrace/ops";
import { writeObject } from "@millrace/storage";
import { rowsOf, type Slice, type StoredFile } from "../input/table.ts";
import { lookupBudget } from "../lookup/table-cache.ts";
import { type LaneBatches, LaneReader } from "../tasks/lane-reader.ts";
import type { TaskContext, TaskType } from "../tasks/task.ts";

/** The input rows of one output row group. */
export type Group = readonly Slice[];

export interface EncodeInput {
  readonly workflow: string;
  /** Positions among the workflow's outputs. Each lane's columns are computed together, one lane after another. */
  readonly lanes: readonly (readonly number[])[];
  /** A file with no URI goes to scratch, to be joined with the other columns. */
  readonly files: readonly { readonly uri?: string; readonly groups: readonly Group[] }[];
  readonly compression: Compression;
}

interface Lane {
  readonly slots: readonly Slot[];
  /** Positions among the file's fields. */
  readonly columns: readonly number[];
}

class Encoder {
  readonly #context: TaskContext;
  readonly #reader: LaneReader;
  readonly #lanes: readonly Lane[];
  readonly #codec: Codec;
  /** A task with one lane reads on from group to group, so that a huge input row group is opened once. */
  readonly #onlyLane: LaneBatches | undefined;

  constructor(
    context: TaskContext,
    reader: LaneReader,
    lanes: readonly Lane[],
    slices: readonly Slice[],
    codec: Codec,
  ) {
    this.#context = context;
    this.#reader = reader;
    this.#lanes = lanes;
    this.#codec = codec;
    this.#onlyLane = lanes.length === 1 ? reader.read(lanes[0].slots, slices) : undefined;
  }

  /** Exactly one row group, as joining with other columns requires. */
  async writeGroup(file: ParquetFileWriter, group: Group): Promise<void> {
    for (const lane of this.#lanes) {
      using writer = new ColumnsWriter(this.#context.arena, file, lane.columns, this.#codec);
      const batches = this.#onlyLane ?? this.#reader.read(lane.slots, group);
      try {
        await this.#pour(batches, group, writer);
      } finally {
        if (!this.#onlyLane) await batches.return();
      }
      await writer.finish();
    }
    file.endGroup(rowsOf(group));
  }

  /** As many row groups as the rows need. Only whole rows can be filtered or multiplied, and they are one lane. */
  async writeRows(file: ParquetFileWriter, group: Group): Promise<void> {
    const { arena } = this.#context;
    using writer = new RowsWriter(arena, file, this.#codec, arena.freeBytes / 3);
    await this.#pour(this.#onlyLane!, group, writer);
    await writer.endGroup();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#onlyLane?.return();
  }

  async #pour(batches: LaneBatches, group: Group, writer: Pick<RowsWriter, "append">): Promise<void> {
    for (let left = rowsOf(group); left > 0; ) {
      const { value } = await batches.next();
      await writer.append(value!.columns);
      left -= value!.inputRows;
      this.#context.advance(value!.inputRows * value!.columns.length);
    }
  }
}

/** Transforms some columns of some rows, and writes them as Parquet. */
export const encodeTask: TaskType<EncodeInput, StoredFile[]> = {
  kind: "encode",
  async run(input, context) {
    const workflow = await context.workflow(input.workflow);
    const { outputs } = workflow.program;
    const chosen = input.lanes.flat().sort((a, b) => a - b);
    const fields: Field[] = chosen.map((output) => outputs[output]);
    const columnOf = new Map(chosen.map((output, at) => [output, at]));
    const lanes = input.lanes
      .map((lane) => lane.toSorted((a, b) => a - b))
      .map((lane) => ({
        slots: lane.map((output) => outputs[output].slot),
        columns: lane.map((output) => columnOf.get(output)!),
      }));
    const slices = input.files.flatMap(({ groups }) => groups.flat());
    const budget = lookupBudget(context.arena.capacity, context.tuning);
    await using reader = await LaneReader.open(
      context,
      workflow,
      lanes.flatMap(({ slots }) => slots),
      slices,
      budget,
    );
    await using encoder = new Encoder(context, reader, lanes, slices, await loadCodec(CODEC[input.compression]));

    const written: StoredFile[] = [];
    for (const { uri, groups } of input.files) {
      let groupRows: readonly number[] = [];
      const ref = await writeObject(context.store, uri ?? context.newUri(), async (sink) => {
        const file = new ParquetFileWriter(sink, fields);
        for (const group of groups)
          await (uri && lanes.length === 1 ? encoder.writeRows(file, group) : encoder.writeGroup(file, group));
        await file.finish();
        groupRows = file.groupRows;
      });
      context.keep(ref);
      written.push({ ref, groupRows });
    }
    return written;
  },
};
