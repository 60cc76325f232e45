import { type Field, STRING, vectorOf } from "@millrace/core";
import type { ColumnReader, StoredFile, TaskType } from "@millrace/engine";
import { type GenotypeMatrix, readGenotypes, readSidecar, turnBands } from "@millrace/formats";
import { type ObjectInfo, withReader, writeObject } from "@millrace/storage";
import { writeStaged } from "../common/staging.ts";
import { readText, type WrappedFile } from "../text/wrapped-file.ts";

export const SAMPLE_FIELDS: readonly Field[] = ["fid", "iid"].map((name) => ({ name, type: STRING }));

/** Writes the ids of a `.fam` file as Parquet. Its row groups are the units in which the genotypes are read. */
export const samplesTask: TaskType<{ readonly fam: WrappedFile; readonly groupRows: number }, StoredFile> = {
  kind: "plink-samples",
  holders: ["rowGroup"],
  async run({ fam, groupRows }, context) {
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
  },
};

/** Copies some variants of a `.bed` file, still packed, so that they can be read by samples. */
export const turnTask: TaskType<Parameters<typeof turnBands>[2] & { readonly bed: ObjectInfo }, ObjectInfo> = {
  kind: "plink-turn",
  holders: ["sort"],
  async run(input, { store, arena, newUri, keep }) {
    using scope = arena.open("the reader of the genotypes");
    const object = await writeObject(store, newUri("tables"), (sink) =>
      withReader(store, input.bed, (reader) => turnBands(scope, reader, input, sink)),
    );
    keep(object);
    return object;
  },
};

export const readGenotypeColumn: ColumnReader = ({ store, arena }, matrix, first, rows) =>
  readGenotypes(store, arena, matrix as GenotypeMatrix, first, rows);
