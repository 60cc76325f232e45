import { clamp, KiB, usageError } from "@millrace/core";
import {
  checkWritable,
  Destination,
  Job,
  type JobOptions,
  partName,
  type Report,
  type Runtime,
  SMALL_JOB,
  type TaskType,
} from "@millrace/engine";
import { CODEC, ColumnsWriter, loadCodec, ParquetFileWriter } from "@millrace/formats";
import { joinUri, nameOf, parentOf, schemeOf, writeObject } from "@millrace/storage";
import { criteoColumns, type KeyKind } from "./criteo-columns.ts";

const MOST_ROWS = 1e12;
const GROUP_ROWS = 500_000;
const BATCH_ROWS = 16 * KiB;

export interface GenerateOptions extends JobOptions {
  readonly rows: number;
  readonly keys: KeyKind;
  readonly seed: number;
  readonly overwrite?: boolean;
}

interface GenerateInput extends Pick<GenerateOptions, "rows" | "keys" | "seed"> {
  readonly uri: string;
  readonly firstRow: number;
}

export const generateTask: TaskType<GenerateInput, null> = {
  kind: "generate",
  async run({ uri, firstRow, rows, keys, seed }, context) {
    const columns = criteoColumns(keys);
    const codec = await loadCodec(CODEC.snappy);
    using scope = context.arena.open("generating rows");
    const object = await writeObject(context.store, uri, async (sink) => {
      const file = new ParquetFileWriter(sink, columns);
      for (let start = 0; start < rows; start += GROUP_ROWS) {
        const end = Math.min(rows, start + GROUP_ROWS);
        for (const [at, column] of columns.entries()) {
          using writer = new ColumnsWriter(context.arena, file, [at], codec);
          for (let row = start; row < end; row += BATCH_ROWS) {
            await writer.append([column.generate(scope, seed, firstRow + row, Math.min(BATCH_ROWS, end - row))]);
            scope.reset();
          }
          await writer.finish();
          context.advance((end - start) / columns.length);
        }
        file.endGroup(end - start);
      }
      await file.finish();
    });
    context.keep(object);
    return null;
  },
};

async function generateFolder(
  job: Job,
  folder: string,
  { rows, keys, seed, overwrite }: GenerateOptions,
): Promise<void> {
  const destination = await Destination.open(job.store, folder, job.id, { overwrite, inputs: [], signal: job.signal });
  const partRows = GROUP_ROWS * clamp(Math.floor(rows / 64 / GROUP_ROWS), 1, 32);
  const count = Math.max(1, Math.ceil(rows / partRows));
  const names = Array.from({ length: count }, (_, part) => partName(part, count));
  const inputs = names.map((name, part) => ({
    uri: `${destination.staging}/${name}`,
    firstRow: part * partRows,
    rows: Math.min(partRows, rows - part * partRows),
    keys,
    seed,
  }));
  try {
    if (destination.publishedRows !== undefined) return;
    await job.all(inputs.map((input) => job.run(generateTask, input, input.rows)));
    await destination.publish({ add: names.map((path) => ({ path, staged: path })), keep: [], rows, fits: [] });
  } finally {
    await destination.abandon(false);
  }
}

/** A thread that is stopped cannot remove its unfinished file, so that goes in a folder which the job can. */
async function generateFile(job: Job, uri: string, { rows, keys, seed }: GenerateOptions): Promise<void> {
  const write = (target: string) => job.run(generateTask, { uri: target, firstRow: 0, rows, keys, seed }, rows);
  if (schemeOf(uri)) return void (await write(uri));
  checkWritable(parentOf(uri));
  const staging = joinUri(parentOf(uri), `.${nameOf(job.scratch.folder)}`);
  try {
    await write(`${staging}/part`);
    await job.store.move(`${staging}/part`, uri);
  } finally {
    await job.store.removeFolder(staging);
  }
}

/** Writes Criteo-shaped data: one file if `uri` ends in `.parquet`, and otherwise a folder of them. */
export function generateCriteo(runtime: Runtime, uri: string, options: GenerateOptions): Promise<Report> {
  const { rows, keys, seed, overwrite } = options;
  if (rows > MOST_ROWS) throw usageError(`--rows is ${rows}, past the limit of ${MOST_ROWS}. Ask for fewer.`);
  return Job.run(runtime, ["generate", uri, rows, keys, seed], SMALL_JOB, options, async (job) => {
    job.beginStage("generate", {
      files: [{ ref: { uri, size: 0, version: "" }, groupRows: [rows] }],
      rowBytes: new Map(),
    });
    if (!uri.endsWith(".parquet")) await generateFolder(job, uri, options);
    else if (!overwrite && (await job.store.stat(uri)))
      throw usageError(`${uri} exists. Choose another name, or pass --overwrite.`);
    else await generateFile(job, uri, options);
    return job.report(rows, []);
  });
}
