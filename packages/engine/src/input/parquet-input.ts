import { locate, sumOf } from "@millrace/core";
import { type Footer, readFooter } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";
import type { Input } from "./input.ts";
import { SchemaMerger } from "./schema-merger.ts";
import type { StoredFile, StoredTable } from "./table.ts";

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
): Promise<Input & { table: StoredTable }> {
  const refs = objects.map(({ uri, size, version }) => ({ uri, size, version }));
  const merger = new SchemaMerger();
  const files: StoredFile[] = [];
  const rowBytes = new Map<string, number>();
  for (let first = 0, count = 1; first < refs.length; first += count) {
    // Only small footers are held several at a time.
    count = first > 0 && rowBytes.size < 500 ? FOOTERS_AT_ONCE : 1;
    const footers = await Promise.all(
      refs.slice(first, first + count).map((ref) => withReader(store, ref, readFooter)),
    );
    for (const footer of footers) {
      const ref = refs[files.length];
      merger.add(ref.uri, footer.fields);
      try {
        if (files.length % Math.ceil(refs.length / SAMPLED_FILES) === 0) sampleRowBytes(footer, rowBytes);
      } catch (error) {
        throw locate(error, ref.uri);
      }
      files.push({ ref, groupRows: footer.groupRows });
    }
  }
  return parquetInput(merger.finish(files.length), { files, rowBytes });
}

function parquetInput(merged: Pick<Input, "schema" | "warnings">, table: StoredTable): Input & { table: StoredTable } {
  const refs = table.files.map(({ ref }) => ref);
  return {
    ...merged,
    files: refs,
    identity: refs,
    table,
    only: (keep) => parquetInput(merged, { ...table, files: table.files.filter(({ ref }) => keep(ref)) }),
    stage: async () => table,
  };
}
