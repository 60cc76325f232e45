import { locate, sumOf } from "@millrace/core";
import type { StoredFile, StoredTable, TableSource } from "@millrace/engine";
import { type Footer, readFooter } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";
import type { InputOptions } from "../common/options.ts";
import { type MergedSchema, renamed, SchemaMerger } from "../common/schema-merger.ts";

const FOOTERS_AT_ONCE = 16;
/** Column sizes are estimated from the largest row group of about this many files. */
const SAMPLED_FILES = 16;

function sampleRowBytes(footer: Footer, rowBytes: Map<string, number>): void {
  const rows = footer.groupRows.reduce((a, b) => Math.max(a, b), 0);
  const group = footer.groupRows.indexOf(rows);
  for (const { name, leaves } of rows > 0 ? footer.fields : []) {
    const bytes = sumOf(leaves, (leaf) => footer.chunk(group, leaf.index).uncompressedSize);
    rowBytes.set(name, Math.max(rowBytes.get(name) ?? 0, bytes / rows));
  }
}

/** Reads every footer once, and keeps only what planning needs. */
export async function openParquet(
  store: ObjectStore,
  objects: readonly ObjectInfo[],
  options?: InputOptions,
): Promise<TableSource & { table: StoredTable }> {
  const refs = objects.map(({ uri, size, version }) => ({ uri, size, version }));
  const merger = new SchemaMerger();
  const files: StoredFile[] = [];
  const rowBytes = new Map<string, number>();
  for (let first = 0, count = 1; first < refs.length; first += count) {
    // Only small footers are held several at a time.
    count = first > 0 && rowBytes.size < 500 ? FOOTERS_AT_ONCE : 1;
    const footers = await Promise.all(
      refs.slice(first, first + count).map((ref) => withReader(store, ref, (reader) => readFooter(reader))),
    );
    for (const footer of footers) {
      const ref = refs[files.length];
      try {
        merger.add(ref.uri, footer.fields, (field) => footer.isBlank(field));
        if (files.length % Math.ceil(refs.length / SAMPLED_FILES) === 0) sampleRowBytes(footer, rowBytes);
      } catch (error) {
        throw locate(error, ref.uri);
      }
      files.push({ ref, groupRows: footer.groupRows });
    }
  }
  const merged = merger.finish(files.length, options);
  return parquetInput(merged, { files: files.map((file) => renamed(file, merged)), rowBytes }, options?.types);
}

function parquetInput(
  merged: MergedSchema,
  table: StoredTable,
  types: InputOptions["types"],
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
