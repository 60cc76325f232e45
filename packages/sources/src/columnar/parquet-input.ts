import type { StoredTable, TableSource } from "@millrace/engine";
import type { ObjectInfo, ObjectStore } from "@millrace/storage";
import { readFooters } from "../common/footers.ts";
import type { ReadOptions } from "../common/options.ts";
import { type MergedSchema, renamed, SchemaMerger } from "../common/schema-merger.ts";

export async function openParquet(
  store: ObjectStore,
  objects: readonly ObjectInfo[],
  options?: ReadOptions,
): Promise<TableSource & { table: StoredTable }> {
  const merger = new SchemaMerger();
  const { files, rowBytes } = await readFooters(store, objects, {
    pin: ({ uri, size, version }) => ({ uri, size, version }),
    describe(footer, object) {
      merger.add(object.uri, footer.fields, (field) => footer.isBlank(field));
      return object;
    },
  });
  const merged = merger.finish(files.length, options);
  return parquetInput(merged, { files: files.map((file) => renamed(file, merged)), rowBytes }, options?.types);
}

function parquetInput(
  merged: MergedSchema,
  table: StoredTable,
  types: ReadOptions["types"],
): TableSource & { table: StoredTable } {
  const refs = table.files.map(({ ref: { uri, size, version } }) => ({ uri, size, version }));
  return {
    schema: merged.schema,
    warnings: merged.warnings,
    files: refs,
    identity: types ? [refs, types] : refs,
    table,
    only: (keep) => parquetInput(merged, { ...table, files: table.files.filter(({ ref }) => keep(ref)) }, types),
    materialize: async () => table,
  };
}
