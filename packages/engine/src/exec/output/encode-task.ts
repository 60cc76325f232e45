import type { Field } from "@millrace/core";
import type { Compression } from "@millrace/formats";
import type { Slot } from "@millrace/ops";
import { type ParquetSink, writeParquetFile } from "../../table/parquet-sink.ts";
import { rowsOf, type Slice, type StoredFile } from "../../table/stored-table.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { type PipelineBatches, PipelineReader } from "../pipeline/pipeline-reader.ts";
import { ScratchPages } from "./page-overflow.ts";
import { type Piece, PieceCopier } from "./pieces.ts";

/** The input rows of one output row group. */
export type Group = readonly Slice[];

interface EncodedFile {
  /** With none it is a piece: it goes to scratch, and has only the columns of the task's lanes. */
  readonly uri?: string;
  readonly groups: readonly Group[];
  /** They hold the columns that the task's lanes do not. */
  readonly pieces?: readonly Piece[];
}

export interface EncodeInput {
  readonly workflow: string;
  /**
   * Positions among the workflow's outputs, ascending. Each lane's columns are computed together, one lane after
   * another. For a whole file, each lane must end before the next begins.
   */
  readonly lanes: readonly (readonly number[])[];
  readonly files: readonly EncodedFile[];
  readonly compression: Compression;
}

interface Lane {
  readonly slots: readonly Slot[];
  /** Positions among the file's fields. */
  readonly columns: readonly number[];
}

const groupsIn = (files: readonly EncodedFile[]): Group[] => files.flatMap(({ groups }) => groups);

class Encoder {
  readonly #context: TaskContext;
  readonly #reader: PipelineReader;
  readonly #lanes: readonly Lane[];
  /** A task with one lane reads on from group to group, so that a huge input row group is opened once. */
  readonly #onlyLane: PipelineBatches | undefined;

  constructor(context: TaskContext, reader: PipelineReader, lanes: readonly Lane[], files: readonly EncodedFile[]) {
    this.#context = context;
    this.#reader = reader;
    this.#lanes = lanes;
    const isAlone = lanes.length === 1 && files.every(({ pieces }) => !pieces?.length);
    this.#onlyLane = isAlone ? reader.readGroups(lanes[0].slots, groupsIn(files)) : undefined;
  }

  async write(sink: ParquetSink, { uri, groups, pieces = [] }: EncodedFile): Promise<void> {
    for (const group of groups)
      await (uri && this.#onlyLane ? this.#writeRows(sink, group) : this.#writeGroup(sink, group, pieces));
  }

  /** Exactly one row group, as joining with other columns requires. */
  async #writeGroup(sink: ParquetSink, group: Group, pieces: readonly Piece[]): Promise<void> {
    const { file } = sink;
    const copier = new PieceCopier(this.#context, pieces, file);
    for (const lane of this.#lanes) {
      await copier.copyUpTo(lane.columns[0]);
      await using overflow = new ScratchPages(this.#context);
      using writer = sink.columns(lane.columns, rowsOf(group));
      const batches = this.#onlyLane ?? this.#reader.read(lane.slots, group);
      try {
        await this.#pour(batches, group, { append: (columns) => writer.append(columns, overflow) });
      } finally {
        if (!this.#onlyLane) await batches.return();
      }
      await writer.finish((column) => copier.copyUpTo(column));
    }
    await copier.copyUpTo(file.fields.length);
    this.#context.advance(pieces.length > 0 ? rowsOf(group) : 0);
    file.endGroup(rowsOf(group));
  }

  /** As many row groups as the rows need. Only whole rows can be filtered or multiplied, and they are one lane. */
  async #writeRows(sink: ParquetSink, group: Group): Promise<void> {
    await this.#pour(this.#onlyLane!, group, { append: (columns) => sink.append(columns, rowsOf(group)) });
    await sink.endGroup();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#onlyLane?.return();
  }

  async #pour(batches: PipelineBatches, group: Group, writer: Pick<ParquetSink, "append">): Promise<void> {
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
  holders: ["tables", "rowGroup"],
  async run(input, context) {
    const workflow = await context.workflow(input.workflow);
    const { outputs } = workflow.program;
    const chosen = input.files[0].uri ? [...outputs.keys()] : input.lanes.flat();
    const fields: Field[] = chosen.map((output) => outputs[output]);
    const columnOf = new Map(chosen.map((output, at) => [output, at]));
    const lanes = input.lanes.map((lane) => ({
      slots: lane.map((output) => outputs[output].slot),
      columns: lane.map((output) => columnOf.get(output)!),
    }));
    const slots = lanes.flatMap((lane) => lane.slots);
    await using reader = await PipelineReader.open(context, workflow, slots, groupsIn(input.files).flat());
    await using encoder = new Encoder(context, reader, lanes, input.files);
    const written: StoredFile[] = [];
    for (const planned of input.files) {
      const target = { uri: planned.uri ?? context.newUri(), fields, compression: input.compression };
      written.push(await writeParquetFile(context, target, (sink) => encoder.write(sink, planned)));
    }
    return written;
  },
};
