import { type DataType, KiB, MiB, type StructVector, type Vector } from "@millrace/core";
import { type Batch, zipStreams } from "@millrace/formats";
import { independentSets, type Program } from "@millrace/ops";
import { schemeOf } from "@millrace/storage";
import { type Run, type SpillContext, SpillWriter } from "../../exchange/runs.ts";
import type { TaskContext, TaskType } from "../../runtime/task.ts";
import { rowsOf, type Slice } from "../../table/stored-table.ts";
import { LaneReader } from "../pipeline/lane-reader.ts";
import { lookupBudget } from "../table-cache.ts";
import { BUCKET_COLUMN, type Bucket, sortBucket } from "./buckets.ts";
import { appendLane, readLane } from "./lane-blocks.ts";
import type { SourceRows } from "./row-source.ts";

const BLOCK_BYTES = 2 * MiB;
/** The reader holds a block of each lane, and has a file open for each. */
const MOST_LANES = 64;
/** With smaller slices, opening each again for every lane would cost more than it saves. */
const LEAST_SLICE_ROWS = 64 * KiB;

type BlocksInput = SourceRows | { readonly workflow: string; readonly bucket: Bucket };

export interface Blocks {
  /** For each run, its columns' positions among the outputs. */
  readonly lanes: readonly (readonly number[])[];
  readonly runs: readonly Run[];
}

/** Columns are computed much faster one after another than side by side, but only a disk can be read back that way. */
function lanesOf({ outputs }: Program, slices: readonly Slice[], isLocal: boolean): number[][] {
  const all = [...outputs.keys()];
  if (!isLocal || rowsOf(slices) < LEAST_SLICE_ROWS * slices.length) return [all];
  const lanes = independentSets(all, (output) => [outputs[output].slot]);
  const size = Math.ceil(lanes.length / MOST_LANES);
  return Array.from({ length: Math.ceil(lanes.length / size) }, (_, at) =>
    lanes.slice(at * size, (at + 1) * size).flat(),
  );
}

async function writeRows(context: TaskContext, writer: SpillWriter, { workflow: uri, slices }: SourceRows) {
  const workflow = await context.workflow(uri);
  const slots = workflow.program.outputs.map(({ slot }) => slot);
  const lanes = lanesOf(workflow.program, slices, !schemeOf(uri));
  const blockBytes =
    lanes.length > 1 ? Math.min(2 * BLOCK_BYTES, context.arena.capacity / 24 / lanes.length) : BLOCK_BYTES;
  const budget = lookupBudget(context.arena.capacity, context.tuning);
  await using reader = await LaneReader.open(context, workflow, slots, slices, budget);
  for (const [index, lane] of lanes.entries()) {
    for await (const { inputRows, columns, scope } of reader.read(
      lane.map((output) => slots[output]),
      slices,
    )) {
      if (columns[0].length > 0) await appendLane(scope, writer, index, columns, blockBytes);
      context.advance(inputRows);
    }
  }
  return lanes;
}

async function writeBucket(context: TaskContext, writer: SpillWriter, workflow: string, bucket: Bucket) {
  const types = (await context.workflow(workflow)).program.outputs.map(({ type }) => type);
  using scope = context.arena.open("writing a stream");
  for await (const { columns } of sortBucket(context, bucket, types, []))
    await appendLane(scope, writer, 0, columns.slice(BUCKET_COLUMN.first), BLOCK_BYTES);
  return [[...types.keys()]];
}

export const blocksTask: TaskType<BlocksInput, Blocks> = {
  kind: "blocks",
  async run(input, context) {
    await using writer = await SpillWriter.open({ ...context, addSpilled() {} });
    const lanes = await ("slices" in input
      ? writeRows(context, writer, input)
      : writeBucket(context, writer, input.workflow, input.bucket));
    return { lanes, runs: await writer.finish(lanes.length) };
  },
};

/** `types` are those of all the outputs. */
export async function* readLanes(
  context: SpillContext,
  { lanes, runs }: Blocks,
  types: readonly DataType[],
): AsyncGenerator<Batch> {
  using scope = context.arena.open("reading a stream");
  const streams = lanes.map((lane, at) =>
    readLane(
      context,
      runs[at],
      lane.map((output) => types[output]),
    ),
  );
  for await (const { rows, columns: structs } of zipStreams(scope, streams)) {
    const columns = new Array<Vector>(types.length);
    for (const [at, lane] of lanes.entries())
      for (const [field, output] of lane.entries()) columns[output] = (structs[at] as StructVector).fields[field];
    yield { rows, columns };
  }
}
