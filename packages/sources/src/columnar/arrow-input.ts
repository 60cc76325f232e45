import { randomUUID } from "node:crypto";
import { MiB } from "@millrace/core";
import type { Job, StoredFile, TableSource } from "@millrace/engine";
import { fileRows } from "@millrace/engine";
import { blankArrowColumns, readArrowFields } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";
import { copyFile } from "../common/copy-file.ts";
import type { ReadOptions } from "../common/options.ts";
import { type MergedSchema, renamed, SchemaMerger } from "../common/schema-merger.ts";
import { stageArrowTask } from "./tasks.ts";

/** How pymillrace names its copy of a table in memory: by the SHA-256 of the file. */
const MEMORY_COPY = /\/([0-9a-f]{64})\.memory\.arrows$/;
/** A smaller table is not worth a second thread. */
const SMALL_BYTES = 4 * MiB;

function arrowInput(merged: MergedSchema, refs: readonly ObjectInfo[]): TableSource {
  return {
    schema: merged.schema,
    warnings: merged.warnings,
    files: refs,
    identity: [refs, merged.schema],
    only: (keep) => arrowInput(merged, refs.filter(keep)),
    conversion: "read Arrow",
    async materialize(job) {
      const files = (await stageArrowFiles(job, refs)).map((file, at) => ({
        ...renamed(file, merged),
        source: refs[at].uri,
      }));
      return { files, rowBytes: new Map(), sourceRows: files.map(fileRows) };
    },
  };
}

/** As other rows in memory, these are known by their contents, and no other machine can read them where they lie. */
function memoryCopyInput(merged: MergedSchema, copy: ObjectInfo, digest: string): TableSource {
  return {
    schema: merged.schema,
    warnings: merged.warnings,
    files: [],
    isUnsized: copy.size > SMALL_BYTES,
    identity: [digest, merged.schema],
    conversion: "read Arrow",
    async materialize(job) {
      // A job that names its scratch may be on a cluster.
      const isLocal = job.runtime.settings.scratch === undefined;
      const ref = isLocal
        ? copy
        : await copyFile(job.store, copy, `${job.scratch.folder}/spill/${randomUUID()}.arrows`);
      const [file] = await stageArrowFiles(job, [ref]);
      return { files: [{ ...renamed(file, merged), source: "The table" }], rowBytes: new Map() };
    },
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
  return digest ? memoryCopyInput(merged, refs[0], digest) : arrowInput(merged, refs);
}

/** Arrow IPC files as Parquet in scratch: one for each, with the fields that `readArrowFields` gives for it. */
function stageArrowFiles(job: Job, files: readonly ObjectInfo[]): Promise<StoredFile[]> {
  job.meter.showProgress("read Arrow");
  return job.all(files.map(({ uri, size, version }) => job.run(stageArrowTask, { uri, size, version }, size)));
}
