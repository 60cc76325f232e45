// A loaded workflow reads its tables from its folder, and a later save there removes those that it does not name.
import { usageError } from "@millrace/core";
import { TABLE_FILE } from "@millrace/ops";
import { ChangedError, nameOf, type ObjectStore, parentOf, readBytes } from "@millrace/storage";
import { explainingReads } from "./explained-reads.ts";

const isSavedTable = (uri: string): boolean => nameOf(parentOf(uri)) === "vocabularies" && TABLE_FILE.test(nameOf(uri));

/** The error to give for a table that could not be read: another one, if a later save is the cause. */
export async function explainLostTable(store: ObjectStore, uri: string, error: unknown): Promise<unknown> {
  const folder = parentOf(parentOf(uri));
  const document = await readBytes(store, `${folder}/workflow.json`).catch(() => undefined);
  if (!document) return error;
  const isNamed = new TextDecoder().decode(document).includes(nameOf(uri));
  // One save may remove a table, and the next write it again.
  if (isNamed && !(error instanceof ChangedError)) return error;
  return usageError(`The saved workflow at ${folder} has changed since it was loaded. Load it again.`);
}

export const watchingSaves = (store: ObjectStore): ObjectStore =>
  explainingReads(store, isSavedTable, (uri, error) => explainLostTable(store, uri, error));
