import type { TableSource } from "@millrace/engine";
import { isWebUri, type ObjectInfo, type ObjectStore } from "@millrace/storage";
import { openParquet } from "./columnar/parquet-input.ts";
import { type InputOptions, refuseUnused } from "./common/options.ts";
import { detectFormat } from "./folders/detect-format.ts";
import { findDataFiles } from "./folders/find-files.ts";
import { readMerlinColumns } from "./folders/merlin-columns.ts";
import { findPartitions, inFolders } from "./folders/partitions.ts";
import { openTable } from "./lake/open-table.ts";

async function openFiles(
  store: ObjectStore,
  files: readonly ObjectInfo[],
  options: InputOptions,
): Promise<TableSource> {
  const format = options.format ?? (await detectFormat(store, files));
  if (format === "parquet" || format === "arrow" || format === "plink") {
    refuseUnused(options, format === "plink" ? [] : ["types"], `it is for text, and ${files[0].uri} is ${format}`);
    if (format === "parquet") return openParquet(store, files, options);
    if (format === "arrow") return (await import("./columnar/arrow-input.ts")).openArrow(store, files, options);
    return (await import("./plink/plink-input.ts")).openPlink(store, files);
  }
  return (await import("./text/text-input.ts")).openText(store, files, options);
}

/** Opens files, folders, globs, URIs, or a Delta Lake or Iceberg table, as one table. */
export async function openInput(
  store: ObjectStore,
  locations: readonly string[],
  options: InputOptions = {},
): Promise<TableSource> {
  const table = await openTable(store, locations, options);
  if (table) return table;
  const { files: found, warnings } = await findDataFiles(store, locations);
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
