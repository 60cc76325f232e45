import { sumOf } from "@millrace/core";
import type { Compression } from "@millrace/formats";
import { type Arrangement, type SplitRule, stretchStart } from "../exec/output/arrangement.ts";
import { dealRows } from "../exec/output/buckets.ts";
import { bucketsTask, type PlacedFile, partPath, stretchTask } from "../exec/output/file-tasks.ts";
import { prepareRows, type RowSource, SliceCursor } from "../exec/output/row-source.ts";
import { copyWorkflow } from "../jobs/derived-sources.ts";
import type { Job } from "../runtime/job.ts";
import { fingerprint } from "../runtime/version.ts";
import { rowsOf, tableRows } from "../table/stored-table.ts";
import type { TableSource } from "../table/table-source.ts";
import { stageInput } from "./fit-rows.ts";
import { checkLayout, type Layout, planArrangement } from "./plan-arrangement.ts";

interface Output {
  readonly workflow: string;
  readonly arrangement: Arrangement;
  readonly compression: Compression;
}

/** Rows that keep their order need no exchange: each file is a stretch of the table. */
function writeStretches(job: Job, { table }: RowSource, output: Output, folder: string, splits: readonly number[]) {
  const { arrangement } = output;
  const { files, totalRows } = arrangement;
  const cursor = new SliceCursor(table);
  job.beginStage("transform", table);
  return Array.from({ length: files }, (_, file) => {
    const slices = cursor.take(stretchStart(file + 1, files, totalRows) - stretchStart(file, files, totalRows));
    return splits.map((split) => {
      const uri = `${folder}/${partPath(arrangement, split, file)}`;
      return job.run(stretchTask, { ...output, slices, split, uri }, rowsOf(slices));
    });
  }).flat();
}

async function writeReordered(job: Job, source: RowSource, output: Output, folder: string, splits: readonly number[]) {
  const { arrangement } = output;
  const sets = await dealRows(job, source, arrangement);
  job.beginStage("write", source.table);
  const tasks = sets.flatMap((buckets) => {
    const rows = sumOf(buckets.flat(), (run) => run.rows);
    return rows > 0 ? [job.run(bucketsTask, { ...output, folder, buckets }, rows)] : [];
  });
  const written = (await job.all(tasks)).flat();
  if (arrangement.partitionBy.length > 0) return written;
  // Each file that was asked for exists, even if no row fell to it.
  const present = new Set(written.map(({ ref }) => ref.uri));
  const empty = splits
    .flatMap((split) =>
      Array.from({ length: arrangement.files }, (_, file) => `${folder}/${partPath(arrangement, split, file)}`),
    )
    .filter((uri) => !present.has(uri))
    .map((uri) => job.run(stretchTask, { ...output, slices: [], split: 0, uri }, 0));
  return [...written, ...(await job.all(empty)).flat()];
}

/** Transforms a table into files in `folder`, shuffled, split and partitioned as the layout says. */
export async function writeArranged(
  job: Job,
  given: RowSource,
  layout: Layout,
  folder: string,
  compression: Compression,
  splits = [...(layout.split?.parts.keys() ?? [0])],
): Promise<PlacedFile[]> {
  const source = await prepareRows(job, given, "numbered");
  const arrangement = planArrangement(source.workflow.program.outputSchema, layout, tableRows(source.table));
  const output = { workflow: await job.share(source.workflow), arrangement, compression };
  if (arrangement.shuffle !== undefined || arrangement.partitionBy.length > 0)
    return writeReordered(job, source, output, folder, splits);
  return (await job.all(writeStretches(job, source, output, folder, splits))).flat();
}

/** One of the splits of an input, with the same rows as that split's folder would have. */
export function splitInput(input: TableSource, split: SplitRule, part: number): TableSource {
  checkLayout(input.schema, { split });
  const identity = fingerprint([input.identity, split, part]);
  const { schema, files, fits, withEnclosingPartitions } = input;
  return {
    schema,
    files,
    fits,
    // Parsing text adds to them.
    get warnings() {
      return input.warnings;
    },
    identity,
    withEnclosingPartitions: withEnclosingPartitions && (() => splitInput(withEnclosingPartitions(), split, part)),
    readAs: (fitted) => splitInput(input.readAs?.(fitted) ?? input, split, part),
    async materialize(job) {
      // Whatever reads a column with a conflict is refused, so the copy can do without it.
      const readable = schema.filter(({ name, conflict }) => !conflict || split.by.includes(name));
      const source = { workflow: copyWorkflow({ schema: readable }), table: await stageInput(job, input) };
      const folder = `${job.scratch.folder}/spill/${identity}`;
      return {
        files: await writeArranged(job, source, { split }, folder, "snappy", [part]),
        rowBytes: source.table.rowBytes,
      };
    },
  };
}
