import type { TableSource } from "@millrace/engine";
import { isWebUri, type ObjectInfo, type ObjectStore } from "@millrace/storage";
import * as z from "zod";
import { ReadOptions, refuseUnused } from "./common/options.ts";
import { detectFormat, isBinaryTable } from "./detect-format.ts";
import { FILE_FORMATS, INPUT_FORMATS } from "./file-formats.ts";
import { findDataFiles } from "./folders/find-files.ts";
import { readMerlinColumns } from "./folders/merlin-columns.ts";
import { findPartitions, inFolders } from "./folders/partitions.ts";
import { openTable } from "./lake/open-table.ts";

export const InputOptions = z.lazy(() =>
  ReadOptions().extend({
    /** By default, from each file's name and first bytes. */
    format: z.enum(INPUT_FORMATS).optional(),
  }),
);
export type InputOptions = z.output<typeof InputOptions>;

async function openFiles(
  store: ObjectStore,
  files: readonly ObjectInfo[],
  options: InputOptions,
): Promise<TableSource> {
  const chosen = FILE_FORMATS.find(({ choices }) => choices.some((choice) => choice === options.format));
  const format = chosen ?? (await detectFormat(store, files));
  if (format.options) refuseUnused(options, format.options, `it is for text, and ${files[0].uri} is ${format.name}`);
  return (await format.load())(store, files, options);
}

/** Opens files, folders, globs, URIs, or a Delta Lake or Iceberg table, as one table. */
export async function openInput(
  store: ObjectStore,
  locations: readonly string[],
  options: InputOptions = {},
): Promise<TableSource> {
  const table = await openTable(store, locations, options);
  if (table) return table;
  const { files: found, warnings } = await findDataFiles(store, locations, isBinaryTable);
  const partitions = findPartitions(found);
  const types = Object.entries(options.types ?? {});
  const refs = found.map(({ uri, size, version }) => ({ uri, size, version }));
  const openWithout = (folderColumns: readonly string[]) => {
    const own = types.filter(([name]) => !folderColumns.includes(name));
    return openFiles(store, refs, { ...options, types: own.length > 0 ? Object.fromEntries(own) : undefined });
  };
  const enclosing = partitions.enclosing.filter((name) => types.some(([typed]) => typed === name));
  const first = await openWithout([...partitions.names, ...enclosing]);
  // A column of the files comes before the folder that they lie in, and takes the type in its place.
  const absent = enclosing.filter((name) => !first.schema.some((column) => column.name === name));
  const folderColumns = [...partitions.names, ...absent];
  const input = absent.length === enclosing.length ? first : await openWithout(folderColumns);
  const described = await readMerlinColumns(store, partitions.roots.some(isWebUri) ? [] : partitions.roots);
  const declared = Object.fromEntries(types.filter(([name]) => folderColumns.includes(name)));
  return inFolders(input, partitions, { ...described, warnings: [...warnings, ...described.warnings] }, declared);
}
