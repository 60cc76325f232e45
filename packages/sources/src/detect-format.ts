import { usageError } from "@millrace/core";
import { type ObjectInfo, type ObjectStore, withoutQuery, withReader } from "@millrace/storage";
import { FILE_FORMATS, type FileFormat, TEXT } from "./file-formats.ts";

const MAGIC_BYTES = 8;

const byName = (uri: string) => FILE_FORMATS.find(({ ending }) => ending.test(withoutQuery(uri)));

/** Whether the name is that of a binary format's file, which holds rows by itself. */
export function isBinaryTable(uri: string): boolean {
  const format = byName(uri);
  return format?.magic !== undefined && !format.hasCompanions;
}

async function byContents(store: ObjectStore, file: ObjectInfo): Promise<FileFormat> {
  const head = Buffer.alloc(Math.min(MAGIC_BYTES, file.size));
  await withReader(store, file, (reader) => reader.read(head, 0));
  return FILE_FORMATS.find(({ magic }) => magic?.test(head.toString("latin1"))) ?? TEXT;
}

/** The one format of some files. Of those whose names do not tell, only the first and the last are looked at. */
export async function detectFormat(store: ObjectStore, files: readonly ObjectInfo[]): Promise<FileFormat> {
  const found = new Map<FileFormat, string>();
  for (const { uri } of files) if (byName(uri)) found.set(byName(uri)!, uri);
  const [named] = found.keys();
  if (found.size === 1 && named.hasCompanions) return named;
  const unnamed = files.filter(({ uri, size }) => !byName(uri) && size > 0);
  for (const file of new Set(unnamed.length > 0 ? [unnamed[0], unnamed.at(-1)!] : []))
    found.set(await byContents(store, file), file.uri);
  const [first, second] = found;
  if (!second) return first?.[0] ?? TEXT;
  throw usageError(
    `The input mixes formats: ${first[1]} is ${first[0].name}, but ${second[1]} is ${second[0].name}. Choose the files of one with a glob, such as "folder/*.parquet".`,
  );
}
