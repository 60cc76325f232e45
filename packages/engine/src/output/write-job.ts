import { throwIfAborted } from "@millrace/core";
import type { Compression } from "@millrace/formats";
import { pathWithin, writeJson } from "@millrace/storage";
import { type Input, inputBytes } from "../input/input.ts";
import { tableRows } from "../input/table.ts";
import { Job, type JobOptions, mayBeResumed, type Runtime } from "../job/job.ts";
import type { Report } from "../job/report.ts";
import type { LoadedWorkflow } from "../tasks/workflow-cache.ts";
import { writeParts } from "../transform/transform.ts";
import { Destination } from "./destination.ts";
import { MERLIN_SCHEMA_PATH, toMerlinSchema } from "./merlin-schema.ts";

export interface WriteOptions extends JobOptions {
  /** Replace what Millrace wrote there before. */
  readonly overwrite?: boolean;
  /** Snappy by default. */
  readonly compression?: Compression;
  /** Called when the output is whole but not yet visible. If it fails, nothing is published. */
  readonly beforePublish?: () => Promise<void>;
}

/** Transforms an input into a folder of Parquet files. The workflow must already be bound to the input. */
export async function writeParquet(
  runtime: Runtime,
  workflow: LoadedWorkflow,
  input: Input,
  folder: string,
  options: WriteOptions,
): Promise<Report> {
  const { compression = "snappy", overwrite } = options;
  return Job.run(
    runtime,
    ["write", workflow.definition, input.identity, folder, compression],
    inputBytes(input),
    options,
    async (job) => {
      const destination = await Destination.open(job.store, folder, job.id, { overwrite, inputs: input.files });
      try {
        let rows = destination.publishedRows;
        if (rows === undefined) {
          const { staging } = destination;
          const files = await writeParts(job, workflow, await input.stage(job), staging, compression);
          await writeJson(job.store, `${staging}/${MERLIN_SCHEMA_PATH}`, toMerlinSchema(workflow.program.outputSchema));
          throwIfAborted(job.signal);
          await options.beforePublish?.();
          rows = tableRows({ files, rowBytes: new Map() });
          await destination.publish(
            [...files.map(({ ref }) => pathWithin(staging, ref.uri)!), MERLIN_SCHEMA_PATH],
            rows,
          );
        } else await destination.abandon(false);
        return job.report(rows, [...input.warnings, ...destination.warnings]);
      } catch (error) {
        await destination.abandon(mayBeResumed(error)).catch(() => {});
        throw error;
      }
    },
  );
}
