import { usageError } from "@millrace/core";
import type { TableSource } from "@millrace/engine";
import { isWebUri, joinUri, listAll, type ObjectStore, parentOf, resolveUri } from "@millrace/storage";
import { type ReadOptions, refuseUnused } from "../common/options.ts";
import type { Snapshot } from "./common/snapshot.ts";
import { LOG_FOLDER } from "./delta/log-files.ts";
import { METADATA_FILE, METADATA_FOLDER } from "./iceberg/names.ts";

/** Names that spare object storage the search for a table. */
const DATA_FILE = /\.(parquet|csv|tsv|jsonl|arrow|gz|zst)$/i;

async function findSnapshot(
  store: ObjectStore,
  uri: string,
  { format, tableVersion }: ReadOptions,
): Promise<Snapshot | undefined> {
  const loadIceberg = () => Promise.all([import("./iceberg/metadata.ts"), import("./iceberg/iceberg-table.ts")]);
  const isMetadata = METADATA_FILE.test(uri) || (format === "iceberg" && uri.endsWith(".json"));
  const file = isMetadata && format !== "delta" ? await store.stat(uri) : undefined;
  if (file) {
    const [{ readMetadata }, { openIceberg }] = await loadIceberg();
    return openIceberg(store, { metadata: await readMetadata(store, file), warnings: [] }, tableVersion);
  }
  if (format === undefined && tableVersion === undefined && DATA_FILE.test(uri)) return undefined;
  // If a listing fails, so will that of the whole folder, unless the location is a file that may only be read.
  const list = async (folder: string, only: string) =>
    (format ?? only) === only
      ? listAll(store, joinUri(uri, folder)).catch((error) => (format ? Promise.reject(error) : []))
      : [];
  const [log, metadata] = await Promise.all([list(LOG_FOLDER, "delta"), list(METADATA_FOLDER, "iceberg")]);
  if (log.length > 0) return (await import("./delta/delta-table.ts")).openDelta(store, uri, log, tableVersion);
  const listed = metadata.filter((each) => parentOf(each.uri) === joinUri(uri, METADATA_FOLDER));
  if (!listed.some((each) => METADATA_FILE.test(each.uri))) return undefined;
  const [{ findMetadata }, { openIceberg }] = await loadIceberg();
  return openIceberg(store, await findMetadata(store, listed), tableVersion);
}

/** The Delta Lake or Iceberg table that is the one location. Undefined if it is none, and the options ask for none. */
export async function openTable(
  store: ObjectStore,
  locations: readonly string[],
  options: ReadOptions,
): Promise<TableSource | undefined> {
  const { format, tableVersion } = options;
  const isTableFormat = format === "delta" || format === "iceberg";
  const uri = resolveUri(locations[0]);
  const mayBeTable = locations.length === 1 && (isTableFormat || format === undefined);
  const snapshot = mayBeTable ? await findSnapshot(store, uri, options) : undefined;
  if (snapshot) {
    refuseUnused(options, ["tableVersion"], `${uri} is a table, which has its own types`);
    return (await import("./lake-input.ts")).lakeInput(store, snapshot);
  }
  if (!isTableFormat && tableVersion === undefined) return undefined;
  const flag = isTableFormat ? `--format ${format}` : "--table-version";
  if (locations.length > 1) throw usageError(`${flag} needs a table as the only input.`);
  if (isWebUri(uri))
    throw usageError(
      `${flag}: a web server cannot be listed, so only the metadata.json of an Iceberg table can be read there.`,
    );
  const marks = { delta: `${LOG_FOLDER}/`, iceberg: `${METADATA_FOLDER}/*.metadata.json` };
  const lacking = isTableFormat ? marks[format] : Object.values(marks).join(" or ");
  throw usageError(`${flag} needs a table, but ${uri} ${mayBeTable ? `has no ${lacking}` : `is read as ${format}`}.`);
}
