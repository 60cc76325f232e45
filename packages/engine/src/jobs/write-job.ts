import { throwIfAborted } from "@millrace/core";
import type { Compression } from "@millrace/formats";
import { bindingWarnings } from "@millrace/ops";
import { pathWithin, writeJson } from "@millrace/storage";
import type { PlacedFile } from "../exec/output/file-tasks.ts";
import { checkLayout, isArranged, type Layout, splitNames } from "../plan/stages/layout.ts";
import { Job, type JobOptions, type Runtime } from "../runtime/job.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import type { Report } from "../runtime/report.ts";
import { sizeOf } from "../table/job-size.ts";
import { fileRows, tableRows } from "../table/stored-table.ts";
import type { TableSource } from "../table/table-source.ts";
import { numberAfter, planAppend, writtenInputs } from "./append.ts";
import { fitsOf } from "./derived-sources.ts";
import { foldersOf, joinInputs } from "./publishing/contents.ts";
import { type Changes, Destination } from "./publishing/destination.ts";
import { checkEnclosingFits } from "./publishing/enclosing-fits.ts";
import { MERLIN_SCHEMA_PATH, toMerlinSchema } from "./publishing/merlin-schema.ts";
import { joinFits } from "./publishing/one-fit.ts";
import { partitionKey, partitionPaths } from "./publishing/partition-paths.ts";
import { type Writing, writeParts } from "./write-parts.ts";

export interface WriteSettings extends JobOptions {
  readonly layout: Layout;
  readonly overwrite?: boolean;
  readonly append?: boolean;
  readonly compression?: Compression;
  readonly beforePublish?: () => Promise<void>;
}

/** Partitions that a job does not write stay. Files laid out in another way would not read as one table with them. */
function otherPartitions(present: readonly string[], layout: Layout, paths: readonly string[]): string[] {
  const written = new Set([undefined, ...paths.map((path) => partitionKey(layout, path))]);
  return present.filter((path) => !written.has(partitionKey(layout, path)));
}

/** What to publish, once the files are staged. It refuses a result that would mix two fits. */
async function planPublication(
  { store }: Job,
  destination: Destination,
  made: readonly PlacedFile[],
  writing: Writing,
  layout: Layout,
): Promise<Changes> {
  const { staging } = destination;
  const { ours, isAppending } = destination.earlier;
  const [schema, fits] = [writing.workflow.program.outputSchema, fitsOf(writing.workflow, writing.input)];
  const files = isAppending ? made.filter((file) => fileRows(file) > 0) : made;
  const staged = files.map(({ ref }) => pathWithin(staging, ref.uri)!);
  const places = files.flatMap(({ place }) => place ?? []);
  const { paths, warnings } =
    places.length > 0 ? partitionPaths(schema, layout, places, ours) : { paths: staged, warnings: [] };
  destination.warnings.push(...warnings);
  const keep = isAppending ? ours.filter((path) => path.endsWith(".parquet")) : otherPartitions(ours, layout, paths);
  const held = keep.length > 0 ? await joinFits(store, destination, keep[0], made[0]?.ref, { schema, fits }) : fits;
  const earlier = keep.length > 0 || isAppending ? destination.earlier.contents?.inputs : [];
  const contents = earlier && { inputs: joinInputs(earlier, writtenInputs(writing)), layout: foldersOf(layout) };
  const add = (isAppending ? numberAfter(paths, ours) : paths)
    .map((path, at) => ({ path, staged: staged[at] }))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
  // A trainer is pointed at one split's folder, and looks for the schema there.
  const schemas = ["", ...splitNames(layout).map((name) => `${name}/`)];
  // The cardinalities of a later update must stand, since the partitions that stay may hold its ids.
  const isBehind = held.some((lineage, at) => lineage !== fits[at]);
  for (const path of schemas.map((folder) => folder + MERLIN_SCHEMA_PATH)) {
    if (isBehind && ours.includes(path)) keep.push(path);
    else {
      await writeJson(store, `${staging}/${path}`, toMerlinSchema(schema, layout.partitionBy));
      add.push({ path, staged: path });
    }
  }
  return { add, keep, rows: tableRows({ files }), fits: held, contents };
}

/** Transforms an input into a folder of Parquet files. The workflow must already be bound to the input. */
export async function writeParquet(
  runtime: Runtime,
  workflow: LoadedWorkflow,
  input: TableSource,
  folder: string,
  options: WriteSettings,
): Promise<Report> {
  const { compression = "snappy", overwrite, append, layout } = options;
  checkLayout(workflow.program.outputSchema, layout);

  async function writeAndPublish(job: Job, destination: Destination): Promise<number> {
    const writing = destination.earlier.isAppending
      ? await planAppend(destination, { workflow, input }, layout)
      : { workflow, input };
    if (!writing) {
      await options.beforePublish?.();
      await destination.abandon(false);
      return 0;
    }
    const output = { folder: destination.staging, compression };
    const files = await job.repairing(() => writeParts(job, writing, output, layout));
    const changes = await planPublication(job, destination, files, writing, layout);
    throwIfAborted(job.signal);
    await destination.publish(changes, options.beforePublish);
    return changes.rows;
  }

  const identity = ["write", workflow.definition, input.identity, folder, compression, layout, append];
  return Job.run(
    runtime,
    identity,
    sizeOf(input, workflow, [runtime.settings.scratch, folder], isArranged(layout) ? "arranged" : "columns"),
    options,
    async (job) => {
      const fitWarnings = await checkEnclosingFits(job.store, folder, fitsOf(workflow, input));
      const destination = await Destination.open(job.store, folder, job.id, {
        overwrite,
        append,
        inputs: input.files,
        table: input.snapshot?.uri,
        signal: job.signal,
      });
      try {
        if (destination.publishedRows !== undefined) await destination.abandon(false);
        const rows = destination.publishedRows ?? (await writeAndPublish(job, destination));
        return job.meter.report(rows, [
          ...input.warnings,
          ...bindingWarnings(workflow.definition.input),
          ...fitWarnings,
          ...destination.warnings,
        ]);
      } catch (error) {
        throw await destination.fail(error);
      }
    },
  );
}
