import type { ObjectInfo, ObjectStore } from "@millrace/storage";
import { detectFormat } from "./detect-format.ts";
import { findDataFiles } from "./find-files.ts";
import type { Input } from "./input.ts";
import { readMerlinColumns } from "./merlin-columns.ts";
import { type InputOptions, refuseUnused } from "./options.ts";
import { openParquet } from "./parquet-input.ts";
import { findPartitions, inFolders } from "./partitions.ts";

async function openFiles(store: ObjectStore, files: readonly ObjectInfo[], options: InputOptions): Promise<Input> {
  const format = options.format ?? (await detectFormat(store, files));
  if (format === "parquet" || format === "arrow" || format === "plink") {
    refuseUnused(options, format === "plink" ? [] : ["types"], `it is for text, and ${files[0].uri} is ${format}`);
    if (format === "parquet") return openParquet(store, files, options);
    if (format === "arrow") return (await import("./arrow-input.ts")).openArrow(store, files, options);
    return (await import("./plink-input.ts")).openPlink(store, files);
  }
  return (await import("./text/text-input.ts")).openText(store, files, options);
}

/** Opens files, folders, globs or URIs as one table. */
export async function openInput(
  store: ObjectStore,
  locations: readonly string[],
  options: InputOptions = {},
): Promise<Input> {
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
