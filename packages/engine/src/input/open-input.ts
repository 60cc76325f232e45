import { findObjects, type ObjectStore } from "@millrace/storage";
import type { Input } from "./input.ts";
import { openParquet } from "./parquet-input.ts";

/** Opens files, folders, globs or URIs as one table. */
export async function openInput(store: ObjectStore, locations: readonly string[]): Promise<Input> {
  return openParquet(store, await findObjects(store, locations));
}
