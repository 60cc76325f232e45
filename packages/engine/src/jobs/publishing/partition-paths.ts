import { listNames, quote, type Schema } from "@millrace/core";
import type { FilePlace } from "../../exec/output/file-tasks.ts";
import { type Layout, splitNames } from "../../plan/stages/layout.ts";
import { folderNames, parsePartition } from "../../table/hive.ts";
import { partName } from "../../table/parquet-sink.ts";

/** What a disk that ignores case and Unicode's forms, as those of macOS do, makes of a path. */
const folded = (path: string): string => path.toUpperCase().toLowerCase().normalize("NFD");

/** Spark reads no row at all from a table with a folder such as `city=`. */
const writable = (text: string | null): string | null => text || null;

/** Names the folders of partitions so that no two values share one, on any disk. */
class FolderNamer {
  /** The values whose names Spark will misread. */
  readonly misread = new Set<string>();
  readonly #taken = new Map<string, string>();

  /** `present` are the paths of the files that are there already. */
  constructor(present: readonly string[]) {
    for (const path of present) {
      for (let end = path.indexOf("/"); end > 0; end = path.indexOf("/", end + 1))
        this.#taken.set(folded(path.slice(0, end)), path.slice(0, end));
    }
  }

  /** `parent` is empty, or ends in a slash. */
  folderIn(parent: string, column: string, text: string | null): string {
    let path = "";
    for (const name of folderNames(column, text)) {
      path = parent + name;
      if ((this.#taken.get(folded(path)) ?? path) !== path) continue;
      if (/%[89A-F]/.test(name)) this.misread.add(text!);
      break;
    }
    this.#taken.set(folded(path), path);
    return `${path}/`;
  }
}

function spellingWarnings(column: string, isText: boolean, texts: readonly (string | null)[]): string[] {
  const values = texts.filter((text) => text !== null && text !== "");
  const areNumbers = isText && values.every((text) => /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text!));
  const changed = areNumbers ? values.find((text) => String(Number(text)) !== text) : undefined;
  return [
    texts.includes("") &&
      `Column ${quote(column)} has empty text, which cannot name a folder, so those rows are written as missing.`,
    changed &&
      `Column ${quote(column)} is text, but other engines guess a partition's type from its name, and will read ${quote(changed)} as a number. Give them the column's type.`,
  ].filter((warning) => typeof warning === "string");
}

/** The path of each partition's file. They depend on the values and on the files `present`, and not on the order given. */
export function partitionPaths(
  schema: Schema,
  layout: Layout,
  places: readonly FilePlace[],
  present: readonly string[],
): { paths: string[]; warnings: string[] } {
  const columns = [...new Set(layout.partitionBy)];
  const splits = splitNames(layout);
  const fileCount = places.reduce((most, { file }) => Math.max(most, file + 1), 0);
  const namer = new FolderNamer(present);
  const [paths, used] = [new Array<string>(places.length), new Set<string>()];
  const keys = places.map(({ split: part, partition, file }) => JSON.stringify([partition, part, file]));
  for (const at of [...places.keys()].sort((a, b) => (keys[a] < keys[b] ? -1 : 1))) {
    const { split: part, partition, file } = places[at];
    const folder = columns.reduce(
      (parent, column, level) => namer.folderIn(parent, column, writable(partition[level])),
      splits.length > 0 ? `${splits[part]}/` : "",
    );
    // Empty and missing text share a folder.
    paths[at] = folder + partName(file, fileCount);
    for (let twin = 1; used.has(paths[at]); twin++)
      paths[at] = folder + partName(file, fileCount).replace(".", `-${twin}.`);
    used.add(paths[at]);
  }
  const warnings = columns.flatMap((column, level) =>
    spellingWarnings(
      column,
      schema.find(({ name }) => name === column)!.type.kind === "string",
      places.map(({ partition }) => partition[level]),
    ),
  );
  if (namer.misread.size > 0)
    warnings.push(
      `Partitions differ only in case or in Unicode form, so the names of ${listNames([...namer.misread], 3)} are escaped as UTF-8, which Spark misreads.`,
    );
  return { paths, warnings };
}

/** The values of the partition that a file lies in, as one key. Undefined if it is laid out in another way. */
export function partitionKey(layout: Layout, path: string): string | undefined {
  const columns = [...new Set(layout.partitionBy)];
  const split = layout.split ?? layout.inputSplit;
  const folders = path.split("/").slice(0, -1).map(parsePartition);
  // A folder of an earlier partitioning is not a split's.
  if (columns.length === 0 || (split && folders.shift()) || folders.length !== columns.length) return undefined;
  if (folders.some((folder, level) => folder?.[0] !== columns[level])) return undefined;
  return JSON.stringify(folders.map((folder) => writable(folder![1])));
}
