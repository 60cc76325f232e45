import type { TableSource } from "@millrace/engine";
import type { ObjectInfo, ObjectStore } from "@millrace/storage";
import { openParquet } from "./columnar/parquet-input.ts";
import { type InputOptions, refuseUnused } from "./common/options.ts";
import { detectFormat } from "./folders/detect-format.ts";
import { findDataFiles } from "./folders/find-files.ts";
import { readMerlinColumns } from "./folders/merlin-columns.ts";
import { findPartitions, inFolders } from "./folders/partitions.ts";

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

/** Opens files, folders, globs or URIs as one table. */
export async function openInput(
  store: ObjectStore,
  locations: readonly string[],
  options: InputOptions = {},
): Promise<TableSource> {
  const { files: found, warnings } = await findDataFiles(store, locations);
  const partitions = findPartitions(found);
  const types = Object.entries(options.types ?? {});
  const isPartition = (name: string) => partitions.names.includes(name);
  const ownTypes = types.filter(([name]) => !isPartition(name));
  const input = await openFiles(
    store,
    found.map(({ uri, size, version }) => ({ uri, size, version })),
    { ...options, types: ownTypes.length > 0 ? Object.fromEntries(ownTypes) : undefined },
  );
  const described = await readMerlinColumns(store, partitions.roots);
  const declared = Object.fromEntries(types.filter(([name]) => isPartition(name)));
  return inFolders(input, partitions, { ...described, warnings: [...warnings, ...described.warnings] }, declared);
}
