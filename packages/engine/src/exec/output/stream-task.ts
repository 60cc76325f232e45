import { type DataType, KiB, MiB, type StructVector, structVector, type Vector } from "@millrace/core";
import { type Batch, type VectorStream, zipStreams } from "@millrace/formats";
import { outputSlots, type Program, splitIntoLanes } from "@millrace/ops";
import { schemeOf } from "@millrace/storage";
import type { Partition } from "../../exchange/exchange.ts";
import { type ReadContext, type Run, readRun, SpillWriter } from "../../exchange/runs.ts";
import { batchSizes } from "../../runtime/task-memory.ts";
import { rowsOf, type Slice } from "../../table/stored-table.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { PipelineReader, type TaskRows } from "../pipeline/pipeline-reader.ts";
import { BUCKET_COLUMN, readBuckets } from "./buckets.ts";

const BLOCK_BYTES = 2 * MiB;
/** The reader holds a block of each lane, and has a file open for each. */
const MOST_LANES = 64;
/** With smaller slices, opening each again for every lane would cost more than it saves. */
const LEAST_SLICE_ROWS = 64 * KiB;

type StreamInput = TaskRows | { readonly workflow: string; readonly bucket: Partition };

/** Rows that wait in scratch for a stream's reader. */
export interface StreamedRows {
  /** For each run, its columns' positions among the outputs. */
  readonly lanes: readonly (readonly number[])[];
  readonly runs: readonly Run[];
}

/** Columns are computed much faster one after another than side by side, but only a disk can be read back that way. */
function lanesOf({ outputs }: Program, slices: readonly Slice[], isLocal: boolean): number[][] {
  const all = [...outputs.keys()];
  if (!isLocal || rowsOf(slices) < LEAST_SLICE_ROWS * slices.length) return [all];
  const lanes = splitIntoLanes(all, (output) => [outputs[output].slot]);
  const size = Math.ceil(lanes.length / MOST_LANES);
  return Array.from({ length: Math.ceil(lanes.length / size) }, (_, at) =>
    lanes.slice(at * size, (at + 1) * size).flat(),
  );
}

async function writeRows(context: TaskContext, writer: SpillWriter, { workflow: uri, slices }: TaskRows) {
  const workflow = await context.workflow(uri);
  const slots = outputSlots(workflow.program);
  const lanes = lanesOf(workflow.program, slices, !schemeOf(uri));
  const blockBytes = Math.min(
    lanes.length > 1 ? 2 * BLOCK_BYTES : BLOCK_BYTES,
    batchSizes(context.arena.capacity).valueBytes / lanes.length,
  );
  await using reader = await PipelineReader.open(context, workflow, slots, slices);
  for (const [index, lane] of lanes.entries()) {
    for await (const { inputRows, columns } of reader.read(
      lane.map((output) => slots[output]),
      slices,
    )) {
      if (columns[0].length > 0) await writer.append(index, columns, blockBytes);
      context.advance(inputRows);
    }
  }
  return lanes;
}

async function writeBucket(context: TaskContext, writer: SpillWriter, workflow: string, bucket: Partition) {
  const types = (await context.workflow(workflow)).program.outputs.map(({ type }) => type);
  for await (const { columns } of readBuckets(context, [bucket], types, []))
    await writer.append(0, columns.slice(BUCKET_COLUMN.first), BLOCK_BYTES);
  return [[...types.keys()]];
}

export const streamTask: TaskType<StreamInput, StreamedRows> = {
  kind: "stream",
  holders: ["tables", "sort"],
  async run(input, context) {
    const isSorting = "bucket" in input;
    if (isSorting) context.tables.clear();
    context.memory.reserve(isSorting ? "tables" : "sort", 0);
    await using writer = await SpillWriter.open({ ...context, addSpilled() {} });
    const lanes = await (isSorting
      ? writeBucket(context, writer, input.workflow, input.bucket)
      : writeRows(context, writer, input));
    const runs = await writer.finish(lanes.length);
    context.keep(runs[0].object);
    return { lanes, runs };
  },
};

/** Lines the lanes up into whole rows. `types` are those of all the outputs. */
export async function* readStreamedRows(
  context: ReadContext,
  { lanes, runs }: StreamedRows,
  types: readonly DataType[],
): AsyncGenerator<Batch> {
  // A lane's columns travel as the fields of one vector.
  async function* readLane(lane: readonly number[], at: number): VectorStream {
    const type = { kind: "struct", fields: lane.map((output) => ({ name: "", type: types[output] })) } as const;
    for await (const { rows, columns } of readRun(
      context,
      runs[at],
      lane.map((output) => types[output]),
    ))
      yield structVector(type, rows, columns);
  }
  using scope = context.arena.open("reading a stream");
  for await (const { rows, columns: structs } of zipStreams(scope, lanes.map(readLane))) {
    const columns = new Array<Vector>(types.length);
    for (const [at, lane] of lanes.entries())
      for (const [field, output] of lane.entries()) columns[output] = (structs[at] as StructVector).fields[field];
    yield { rows, columns };
  }
}
