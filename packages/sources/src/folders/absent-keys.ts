import type { StoredTable } from "@millrace/engine";
import type { ObjectStore } from "@millrace/storage";
import { readFooters } from "../common/footers.ts";

/**
 * JSON Lines is staged with every key as a column of every file. This hides each of `keys` in the files where no row
 * gave it a value, so that they lack it as a file with a header would.
 */
export async function withoutAbsentKeys(
  store: ObjectStore,
  table: StoredTable,
  keys: readonly string[],
): Promise<StoredTable> {
  if (keys.length === 0) return table;
  const absent = new Map(table.files.map((file) => [file.source, new Set(keys)]));
  await readFooters(store, table.files, {
    pin: ({ ref }) => ref,
    describe(footer, object, file) {
      for (const key of keys) if (!footer.isBlank(footer.field(key)!)) absent.get(file.source)!.delete(key);
      return object;
    },
  });
  const files = table.files.map((file) => {
    const mapping = Object.fromEntries([...absent.get(file.source)!].map((key) => [key, null]));
    return { ...file, ref: { ...file.ref, mapping } };
  });
  return { ...table, files };
}
