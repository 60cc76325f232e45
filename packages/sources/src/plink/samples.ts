import { type Field, STRING, vectorOf } from "@millrace/core";
import type { StoredFile, TaskCode } from "@millrace/engine";
import { readSidecar } from "@millrace/formats";
import { writeStaged } from "../common/staging.ts";
import { readText, type WrappedFile } from "../text/wrapped-file.ts";

export const SAMPLE_FIELDS: readonly Field[] = ["fid", "iid"].map((name) => ({ name, type: STRING }));

/** Writes the ids of a `.fam` file as Parquet. Its row groups are the units in which the genotypes are read. */
export const stageSamples: TaskCode<{ readonly fam: WrappedFile; readonly groupRows: number }, StoredFile> = async (
  { fam, groupRows },
  context,
) => {
  using scope = context.arena.open("the reader of the samples");
  let rows = 0;
  return await writeStaged(context, SAMPLE_FIELDS, (writer) =>
    readText(context.store, context.arena, fam, {}, (window) =>
      readSidecar(window, "fam", async (records) => {
        for (let done = 0; done < records.length; scope.reset()) {
          const part = records.slice(done, done + groupRows - (rows % groupRows));
          const ids = [0, 1].map((at) => part.map((fields) => fields[at]));
          await writer.append(ids.map((values) => vectorOf(scope, STRING, values)));
          done += part.length;
          rows += part.length;
          if (rows % groupRows === 0) await writer.endGroup();
        }
      }),
    ),
  );
};
