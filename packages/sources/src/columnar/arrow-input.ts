import { randomUUID } from "node:crypto";
import { MiB } from "@millrace/core";
import type { Job, StoredTable, TableSource } from "@millrace/engine";
import { fileRows, tableRows } from "@millrace/engine";
import { blankArrowColumns, readArrowFields } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";
import { copyFile } from "../common/copy-file.ts";
import type { ReadOptions } from "../common/options.ts";
import { type MergedSchema, renamed, SchemaMerger } from "../common/schema-merger.ts";
import { pieceBytes, StagedTables } from "../common/staging.ts";
import { stageArrowTask } from "./tasks.ts";

/** How pymillrace names its copy of a table in memory: by the SHA-256 of the file. */
const MEMORY_COPY = /\/([0-9a-f]{64})\.memory\.arrows$/;
/** A smaller table is not worth a second thread. */
const SMALL_BYTES = 4 * MiB;

function arrowInput(merged: MergedSchema, refs: readonly ObjectInfo[], staged: StagedTables): TableSource {
  const identity = [refs, merged.schema];
  return {
    schema: merged.schema,
    warnings: merged.warnings,
    files: refs,
    identity,
    only: (keep) => arrowInput(merged, refs.filter(keep), staged),
    conversion: "read Arrow",
    materialize: (job) => staged.get(job, identity, () => stageArrowFiles(job, merged, refs)),
  };
}

/** As other rows in memory, these are known by their contents, and no other machine can read them where they lie. */
function memoryCopyInput(merged: MergedSchema, copy: ObjectInfo, digest: string, staged: StagedTables): TableSource {
  const identity = [digest, merged.schema];
  async function stage(job: Job): Promise<StoredTable> {
    // A job that names its scratch may be on a cluster.
    const isLocal = job.runtime.settings.scratch === undefined;
    const ref = isLocal ? copy : await copyFile(job.store, copy, `${job.scratch.folder}/spill/${randomUUID()}.arrows`);
    const { files, rowBytes } = await stageArrowFiles(job, merged, [ref]);
    return { files: files.map((file) => ({ ...file, source: "The table" })), rowBytes };
  }
  return {
    schema: merged.schema,
    warnings: merged.warnings,
    files: [],
    isUnsized: copy.size > SMALL_BYTES,
    identity,
    conversion: "read Arrow",
    materialize: (job) => staged.get(job, identity, () => stage(job)),
  };
}

/** Arrow IPC files or streams, with their columns matched as those of Parquet files are. */
export async function openArrow(
  store: ObjectStore,
  refs: readonly ObjectInfo[],
  options: ReadOptions,
): Promise<TableSource> {
  const digest = refs.length === 1 && MEMORY_COPY.exec(refs[0].uri)?.[1];
  const merger = new SchemaMerger();
  for (const ref of refs) {
    const [fields, blank] = await withReader(
      store,
      ref,
      async (reader) => [await readArrowFields(reader), await blankArrowColumns(reader)] as const,
    );
    merger.add(digest ? "The table" : ref.uri, fields, ({ name }) => blank.has(name));
  }
  const merged = merger.finish(refs.length, options);
  const staged = new StagedTables();
  return digest ? memoryCopyInput(merged, refs[0], digest, staged) : arrowInput(merged, refs, staged);
}

/** Copies the files to Parquet in scratch, a large one in several shares. */
async function stageArrowFiles(job: Job, merged: MergedSchema, refs: readonly ObjectInfo[]): Promise<StoredTable> {
  job.meter.showProgress("read Arrow");
  const mostBytes = pieceBytes(refs, job.capacity);
  const inputs = refs.flatMap(({ uri, size, version }, source) => {
    // Each share of a stream passes over the messages before it, so a thread should have only one.
    const count = Math.min(Math.ceil(size / mostBytes), job.capacity.parallelism);
    return Array.from({ length: count }, (_, number) => ({
      source,
      file: { uri, size, version },
      share: { number, count },
    }));
  });
  const outputs = await job.all(
    inputs.map(({ file, share }) => job.run(stageArrowTask, { file, share }, file.size / share.count)),
  );
  const files = outputs.map(({ staged }, at) => ({ ...renamed(staged, merged), source: inputs[at].file.uri }));
  const sourceRows = refs.map(() => 0);
  for (const [at, { source }] of inputs.entries()) sourceRows[source] += fileRows(files[at]);
  const rows = Math.max(1, tableRows({ files }));
  const rowBytes = new Map<string, number>();
  for (const [name, bytes] of outputs.flatMap(({ columnBytes }) => columnBytes))
    rowBytes.set(name, (rowBytes.get(name) ?? 0) + bytes / rows);
  return { files, rowBytes, sourceRows };
}
