import { sumOf } from "@millrace/core";
import { readArrowFields } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";
import { stageArrowFiles } from "./arrow-task.ts";
import type { Input } from "./input.ts";
import { SchemaMerger } from "./schema-merger.ts";

function arrowInput(merged: Pick<Input, "schema" | "warnings">, refs: readonly ObjectInfo[]): Input {
  return {
    ...merged,
    files: refs,
    identity: refs,
    only: (keep) => arrowInput(merged, refs.filter(keep)),
    async stage(job) {
      const files = (await stageArrowFiles(job, refs)).map((file, at) => ({ ...file, source: refs[at].uri }));
      return { files, rowBytes: new Map(), sourceRows: files.map(({ groupRows }) => sumOf(groupRows, Number)) };
    },
  };
}

/** Arrow IPC files or streams, with their columns matched as those of Parquet files are. */
export async function openArrow(store: ObjectStore, refs: readonly ObjectInfo[]): Promise<Input> {
  const merger = new SchemaMerger();
  for (const ref of refs) merger.add(ref.uri, await withReader(store, ref, readArrowFields));
  return arrowInput(merger.finish(refs.length), refs);
}
