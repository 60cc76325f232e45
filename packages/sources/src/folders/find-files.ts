// Which files of a folder are its data, and which folders must not be read as plain files at all.

import { posix } from "node:path";
import { dataError, listNames, usageError } from "@millrace/core";
import { PUBLICATION } from "@millrace/engine";
import {
  type FoundObject,
  isWebUri,
  joinUri,
  listAll,
  nameOf,
  nothingFound,
  type ObjectStore,
  parentOf,
  realUri,
  type Search,
  search,
} from "@millrace/storage";

const OPEN_WHOLE = "Give that folder as the only input, with no --format, and choose rows with --where.";

/** Table formats keep removed rows and old versions in files beside the current ones. */
const TABLE_FORMATS = [
  {
    name: "a Hudi table",
    remedy: "Millrace cannot read such tables. Export it as plain Parquet files.",
    folder: ".hoodie",
    prefix: "hoodie.properties",
    marker: /\/\.hoodie\/hoodie\.properties$/,
  },
  { name: "a Delta Lake table", remedy: OPEN_WHOLE, folder: "_delta_log", prefix: "", marker: /\/_delta_log\/[^/]+$/ },
  {
    name: "an Iceberg table",
    remedy: OPEN_WHOLE,
    folder: "metadata",
    prefix: "",
    marker: /\/metadata\/[^/]+\.metadata\.json(\.gz)?$/,
  },
];

/** What other tools leave beside data. */
const SIDE_FILE =
  /(_\$folder\$|\.(crc|md5|sha\d+|pbtxt|md|rst|html?|pdf|ya?ml|py|ipynb|sql|sh|avsc|manifest|metadata|success|done|lock))$|^(readme|licen[cs]e|changelog|manifest|success|thumbs\.db|desktop\.ini)$|^(readme|licen[cs]e)\.txt$|^(schema|metadata|manifest|dataset_infos?|datapackage|state)\.json$|-manifest\.csv$/i;
const CHECKSUM_FILE = /\.(crc|md5|sha\d+)$/i;
/** These may be rows, but not beside files of a binary format. */
const NOTE_FILE = /\.(txt|log|json|xml)$/i;

export const abovePartitions = (folder: string): string => folder.replace(/(\/[^/=]+=[^/]*)+$/, "");

const shellWord = (text: string): string => (/^[\w./:=@+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** The markers in a folder that was not listed. Readers of single objects may not be allowed to look beside them. */
async function markersIn(store: ObjectStore, folder: string): Promise<string[]> {
  const found = await Promise.allSettled([
    store.stat(joinUri(folder, PUBLICATION)).then((info) => (info ? [info] : [])),
    ...TABLE_FORMATS.map((format) => listAll(store, joinUri(folder, format.folder), format.prefix)),
  ]);
  return found.flatMap((result) => (result.status === "fulfilled" ? result.value.map(({ uri }) => uri) : []));
}

/** The folders that a search may lie within: its table's, and the one above, of which that may be a split or `data/`. */
function enclosingFolders({ kind, root }: Search): string[] {
  if (isWebUri(root)) return [];
  const table = abovePartitions(root);
  const folders = /^[^/]+:\/\/[^/]*$|^\/?$/.test(table) ? [table] : [table, parentOf(table)];
  // Iceberg may keep its files several folders below `data/`.
  const aboveData = /^(.*[^/])\/data\//.exec(table)?.[1];
  return [...new Set([...folders, aboveData ?? ""])].filter(
    (folder) => folder !== "" && (kind !== "folder" || folder !== root),
  );
}

/** For each symbolic link that a search went through, the search that naming its target would have been. */
function behindLinks({ kind, root, files }: Search): Search[] {
  // One file stands for all that are behind a link.
  const linked = new Map(files.slice(0, 1).map((file) => [kind === "file" ? file.uri : root, file]));
  for (const file of files) for (const link of file.links ?? []) linked.set(link, file);
  return [...linked].flatMap(([link, file]): Search | [] => {
    const target = realUri(link);
    if (target === link) return [];
    const found = { files: [{ ...file, uri: target + file.uri.slice(link.length) }], listed: [] };
    return link === file.uri
      ? { ...found, kind: "file", root: parentOf(target) }
      : { ...found, kind: "folder", root: target };
  });
}

/** Refuses files that lie in half-published output or in a table. Files of a table that were named one by one get a warning. */
function checkMarkers({ kind, files, root }: Search, markers: readonly string[]): string[] {
  const holdsFiles = (folder: string) => folder === root || files.some(({ uri }) => uri.startsWith(`${folder}/`));
  for (const marker of markers.filter((uri) => uri.endsWith(`/${PUBLICATION}`))) {
    const folder = parentOf(parentOf(marker));
    if (holdsFiles(folder))
      throw dataError(
        `${folder} is being published, or its job was killed while publishing, so it holds a mix of old and new files. Finish it with: millrace recover ${shellWord(folder)}`,
      );
  }
  return TABLE_FORMATS.flatMap(({ name, marker, remedy }) => {
    const folders = new Set(markers.filter((uri) => marker.test(uri)).map((uri) => parentOf(parentOf(uri))));
    const folder = [...folders].find(holdsFiles);
    if (folder === undefined) return [];
    const finding = `${folder} is ${name}, whose files hold deleted rows and old versions too.`;
    if (kind === "file") return `${finding} The files that were named are read as they are.`;
    throw usageError(`${finding} ${remedy}`);
  });
}

/** Side files that are named as the data is, such as `state.json` beside `city.json`, or `sales.md` beside `sales.de`. */
function lookalikes(skipped: readonly FoundObject[], data: readonly FoundObject[]): FoundObject[] {
  if (skipped.length === 0) return [];
  const parse = ({ uri }: FoundObject) => posix.parse(nameOf(uri).toLowerCase());
  const names = data.map(parse);
  const [stems, endings] = [new Set(names.map(({ name }) => name)), new Set(names.map(({ ext }) => ext))];
  return skipped.filter((file) => {
    const { name, ext } = parse(file);
    return file.size > 0 && !CHECKSUM_FILE.test(ext) && (stems.has(name) || endings.has(ext));
  });
}

/** `doubtful` are the skipped files that may hold rows after all. */
function withoutSideFiles(
  { kind, files }: Search,
  isBinaryTable: (uri: string) => boolean,
): { data: readonly FoundObject[]; doubtful: FoundObject[] } {
  const isSide = ({ uri }: FoundObject) => SIDE_FILE.test(nameOf(uri));
  const kept = files.filter((file) => !isSide(file));
  if (kind === "file" || kept.length === 0) return { data: files, doubtful: [] };
  if (!kept.some(({ uri }) => isBinaryTable(uri)))
    return { data: kept, doubtful: lookalikes(files.filter(isSide), kept) };
  const isNote = ({ uri }: FoundObject) => NOTE_FILE.test(uri) && !nameOf(uri).startsWith("part-");
  return { data: kept.filter((file) => !isNote(file)), doubtful: kept.filter(isNote) };
}

/** The data files that paths, folders and globs stand for: in the order given, and within each in natural order. */
export async function findDataFiles(
  store: ObjectStore,
  locations: readonly string[],
  isBinaryTable: (uri: string) => boolean,
): Promise<{ files: FoundObject[]; warnings: string[] }> {
  const probed = new Map<string, Promise<string[]>>();
  const probe = (folder: string) => probed.get(folder) ?? probed.set(folder, markersIn(store, folder)).get(folder)!;
  const files: (readonly FoundObject[])[] = [];
  const warnings = new Set<string>();
  for (const location of locations) {
    const found = await search(store, location);
    for (const place of [found, ...behindLinks(found)]) {
      const markers = [place.listed, ...(await Promise.all(enclosingFolders(place).map(probe)))].flat();
      for (const warning of checkMarkers(place, markers)) warnings.add(warning);
    }
    const { data, doubtful } = withoutSideFiles(found, isBinaryTable);
    if (data.length === 0) throw nothingFound(location);
    const skipped = doubtful.map(({ uri }) => uri);
    if (skipped.length > 0)
      warnings.add(`${listNames(skipped, 3)}: skipped as a side file. To read one, name it outright.`);
    files.push(data);
  }
  return { files: files.flat(), warnings: [...warnings] };
}
