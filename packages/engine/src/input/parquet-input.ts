import {
  commonType,
  type DataType,
  type Field,
  locate,
  plainColumn,
  quote,
  sumOf,
  typeName,
  usageError,
} from "@millrace/core";
import { type Footer, readFooter } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";
import type { Input } from "./input.ts";
import type { StoredFile, StoredTable } from "./table.ts";

const FOOTERS_AT_ONCE = 16;
/** Column sizes are estimated from the largest row group of about this many files. */
const SAMPLED_FILES = 16;

/** Matches columns by name across files, widening their types where that loses nothing. */
class SchemaMerger {
  readonly #columns = new Map<string, { type: DataType; uri: string; files: number }>();

  add(uri: string, fields: readonly Field[]): void {
    const seen = new Set<string>();
    for (const { name, type } of fields) {
      if (seen.has(name)) throw usageError(`${uri} has two columns named ${quote(name)}. Rename one.`);
      seen.add(name);
      const known = this.#columns.get(name) ?? { type, uri, files: 0 };
      const common = commonType(known.type, type);
      if (!common) {
        throw usageError(
          `Column ${quote(name)} is ${typeName(known.type)} in ${known.uri}, but ${typeName(type)} in ${uri}. Write the files with one type.`,
        );
      }
      this.#columns.set(name, { type: common, uri: common === known.type ? known.uri : uri, files: known.files + 1 });
    }
  }

  finish(fileCount: number) {
    const columns = [...this.#columns];
    const warnings = columns
      .filter(([, { files }]) => files < fileCount)
      .map(
        ([name, { files }]) =>
          `Column ${quote(name)} is absent from ${fileCount - files} of ${fileCount} files, and is null there.`,
      );
    return { schema: columns.map(([name, { type }]) => plainColumn({ name, type })), warnings };
  }
}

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
  const table = { files, rowBytes };
  return { ...merger.finish(files.length), files: refs, identity: refs, table, stage: async () => table };
}
