import { posix } from "node:path";
import { throwIfAborted } from "@millrace/core";
import type { Compression } from "@millrace/formats";
import { pathWithin, writeJson } from "@millrace/storage";
import type { Input } from "../input/input.ts";
import { tableRows } from "../input/table.ts";
import { Job, type JobOptions, mayBeResumed, type Runtime } from "../job/job.ts";
import { sizeOf, tableUris } from "../job/job-size.ts";
import type { Report } from "../job/report.ts";
import { stageInput } from "../stages/fit-rows.ts";
import type { LoadedWorkflow } from "../tasks/workflow-cache.ts";
import { writeParts } from "../transform/transform.ts";
import { Destination } from "./destination.ts";
import { partitionPrefix } from "./hive.ts";
import { MERLIN_SCHEMA_PATH, toMerlinSchema } from "./merlin-schema.ts";
import { checkLayout, type Layout } from "./plan-arrangement.ts";
import { writeArranged } from "./write-arranged.ts";

export interface WriteSettings extends JobOptions {
  readonly layout: Layout;
  readonly overwrite?: boolean;
  readonly compression?: Compression;
  readonly beforePublish?: () => Promise<void>;
}

/** Partitions that this job does not write stay. Files laid out in another way would not read as one table with them. */
function replacedBy(added: readonly string[], { partitionBy = [], split }: Layout): (path: string) => boolean {
  const partitionOf = (path: string) =>
    posix
      .dirname(path)
      .split("/")
      .slice(split ? 1 : 0);
  const written = new Set(added.map((path) => partitionOf(path).join("/")));
  const prefixes = [...new Set(partitionBy)].map(partitionPrefix);
  return (path) => {
    const folders = partitionOf(path);
    // A folder of an earlier partitioning is not a split's.
    const isPartition =
      !(split && path.split("/")[0].includes("=")) &&
      prefixes.length > 0 &&
      folders.length === prefixes.length &&
      folders.every((folder, at) => folder.startsWith(prefixes[at]));
    return !isPartition || written.has(folders.join("/"));
  };
}

/** Transforms an input into a folder of Parquet files. The workflow must already be bound to the input. */
export async function writeParquet(
  runtime: Runtime,
  workflow: LoadedWorkflow,
  input: Input,
  folder: string,
  options: WriteSettings,
): Promise<Report> {
  const { compression = "snappy", overwrite, layout } = options;
  const schema = workflow.program.outputSchema;
  checkLayout(schema, layout);

  async function writeAndPublish(job: Job, destination: Destination): Promise<number> {
    const { staging } = destination;
    const table = await stageInput(job, input);
    const files = Object.values(layout).some((option) => option !== undefined)
      ? await writeArranged(job, { workflow, table }, layout, staging, compression)
      : await writeParts(job, workflow, table, staging, compression);
    // A trainer is pointed at one split's folder, and looks for the schema there.
    const schemas = [
      MERLIN_SCHEMA_PATH,
      ...(layout.split?.parts ?? []).map(([name]) => `${name}/${MERLIN_SCHEMA_PATH}`),
    ];
    for (const path of schemas) await writeJson(job.store, `${staging}/${path}`, toMerlinSchema(schema));
    throwIfAborted(job.signal);
    await options.beforePublish?.();
    const rows = tableRows({ files });
    const parts = files.map(({ ref }) => pathWithin(staging, ref.uri)!).sort();
    await destination.publish([...parts, ...schemas], rows, replacedBy(parts, layout));
    return rows;
  }

  const identity = ["write", workflow.definition, input.identity, folder, compression, layout];
  return Job.run(
    runtime,
    identity,
    sizeOf(input, [runtime.settings.scratch, folder, ...tableUris(workflow)]),
    options,
    async (job) => {
      const destination = await Destination.open(job.store, folder, job.id, {
        overwrite,
        inputs: input.files,
        signal: job.signal,
      });
      try {
        if (destination.publishedRows !== undefined) await destination.abandon(false);
        const rows = destination.publishedRows ?? (await writeAndPublish(job, destination));
        return job.report(rows, [...input.warnings, ...destination.warnings]);
      } catch (error) {
        await destination.abandon(mayBeResumed(error)).catch(() => {});
        throw error;
      }
    },
  );
}
