import { clamp, usageError } from "@millrace/core";
import {
  checkWritable,
  Destination,
  Job,
  type JobOptions,
  partName,
  type Report,
  type Runtime,
  SMALL_JOB,
} from "@millrace/engine";
import { joinUri, nameOf, parentOf, schemeOf } from "@millrace/storage";
import type { KeyKind } from "./criteo-columns.ts";
import { GROUP_ROWS } from "./generate-file.ts";
import { generateTask } from "./tasks.ts";

const MOST_ROWS = 1e12;

export interface GenerateOptions extends JobOptions {
  readonly rows: number;
  readonly keys: KeyKind;
  readonly seed: number;
  readonly overwrite?: boolean;
}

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
    job.meter.showProgress("generate", rows);
    const isFile = uri.endsWith(".parquet");
    if (isFile && !overwrite && (await job.store.stat(uri)))
      throw usageError(`${uri} exists. Choose another name, or pass --overwrite.`);
    await job.meter.measureStage("generate", () => (isFile ? generateFile : generateFolder)(job, uri, options));
    return job.meter.report(rows, []);
  });
}
