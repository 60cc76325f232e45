import { sumOf } from "@millrace/core";
import type { Job, StoredFile, TableSource } from "@millrace/engine";
import { blankArrowColumns, readArrowFields } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";
import type { InputOptions } from "../common/options.ts";
import { type MergedSchema, renamed, SchemaMerger } from "../common/schema-merger.ts";
import { stageArrowTask } from "./tasks.ts";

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
      return { files, rowBytes: new Map(), sourceRows: files.map(({ groupRows }) => sumOf(groupRows, Number)) };
    },
  };
}

/** Arrow IPC files or streams, with their columns matched as those of Parquet files are. */
export async function openArrow(
  store: ObjectStore,
  refs: readonly ObjectInfo[],
  options: InputOptions,
): Promise<TableSource> {
  const merger = new SchemaMerger();
  for (const ref of refs) {
    const [fields, blank] = await withReader(
      store,
      ref,
      async (reader) => [await readArrowFields(reader), await blankArrowColumns(reader)] as const,
    );
    merger.add(ref.uri, fields, ({ name }) => blank.has(name));
  }
  return arrowInput(merger.finish(refs.length, options), refs);
}

/** Arrow IPC files as Parquet in scratch: one for each, with the fields that `readArrowFields` gives for it. */
function stageArrowFiles(job: Job, files: readonly ObjectInfo[]): Promise<StoredFile[]> {
  job.meter.showProgress("read Arrow");
  return job.all(files.map(({ uri, size, version }) => job.run(stageArrowTask, { uri, size, version }, size)));
}
