import { begun, listNames, usageError } from "@millrace/core";
import { listAll, type ObjectInfo, type ObjectStore, pathWithin, readJson, realUri } from "@millrace/storage";
import * as z from "zod";
import { checkWritable } from "../../runtime/writable.ts";
import type { Lineage } from "../saved/lineage.ts";
import { Contents } from "./contents.ts";
import { MERLIN_SCHEMA_PATH } from "./merlin-schema.ts";

/** Readers of datasets pass over names that start with an underscore. */
export const WORK = "_millrace";
export const SUCCESS = "_SUCCESS";
/** This file exists while a job is replacing the files that readers can see. */
export const PUBLICATION = `${WORK}/publication.json`;

export const Fits = z.lazy(() => z.array(z.array(z.string())).optional().catch(undefined));

export interface DestinationOptions {
  readonly overwrite?: boolean;
  readonly append?: boolean;
  /** The files that the job reads, which it must not replace. */
  readonly inputs: readonly ObjectInfo[];
  /** The folder of the Delta Lake or Iceberg table that they belong to. */
  readonly table?: string;
  readonly signal?: AbortSignal;
}

/** What a folder holds before a job writes to it. */
export interface FolderSurvey {
  /** The files that Millrace wrote there, and any others. */
  readonly ours: readonly string[];
  readonly foreign: readonly string[];
  /** Whether the job is to add to an output that is there. `earlierRows` is then the number of rows in that output. */
  readonly isAppending: boolean;
  readonly earlierRows?: number;
  /** The fits and the inputs that our files came from, if those were recorded. */
  readonly fits?: readonly Lineage[];
  readonly contents?: Contents;
}

/** Paths are read from files in the folder, which anyone may have edited. Those that lead out of it are dropped. */
export const safePaths = (paths: unknown): string[] =>
  Array.isArray(paths)
    ? paths.filter(
        (path) => typeof path === "string" && !path.split(/[\\/]/).some((name) => name === ".." || name === ""),
      )
    : [];

export const notOurs = (uri: string) =>
  usageError(`${uri} was not written by Millrace, so it is not overwritten. Remove it, or choose another destination.`);

const TABLE_METADATA = /\/(_delta_log\/.*|metadata\/[^/]*\.metadata\.json(\.gz)?)$/s;

/**
 * Refuses a folder that overlaps a Delta Lake or Iceberg table. The table may consist of the files that we would
 * replace, and its vacuum would remove the files that we add.
 */
function checkApartFromTables(folder: string, present: readonly string[], input: string | undefined): void {
  const isInside = input && pathWithin(realUri(input), `${realUri(folder)}/`) !== undefined;
  const metadata = present.find((path) => TABLE_METADATA.test(`${folder}/${path}`));
  const table = isInside ? input : metadata && `${folder}/${metadata}`.replace(TABLE_METADATA, "");
  if (table)
    throw usageError(
      `${folder} overlaps the table ${table}, and Millrace does not write tables. Choose another destination.`,
    );
}

/** Everything in a folder that is to be written to. */
export async function pathsIn(store: ObjectStore, folder: string): Promise<string[]> {
  const listing = begun(listAll(store, folder));
  if (await store.stat(folder))
    throw usageError(`${folder} is a file, but the output is a folder of files. Choose another destination.`);
  checkWritable(folder);
  return (await listing).map(({ uri }) => pathWithin(folder, uri)!);
}

export async function surveyFolder(
  store: ObjectStore,
  folder: string,
  paths: readonly string[],
  { overwrite, append, inputs, table }: DestinationOptions,
): Promise<FolderSurvey> {
  const present = paths.filter((path) => !path.startsWith(`${WORK}/`));
  checkApartFromTables(folder, present, table);
  if (append && present.length > 0 && !present.includes(SUCCESS))
    throw usageError(
      `--append: ${folder} holds ${listNames(present.sort(), 3)}, but is not an output of Millrace. Choose another destination.`,
    );
  if (present.length > 0 && !overwrite && !append) {
    throw usageError(
      `${folder} is not empty: it holds ${listNames(present.sort(), 3)}. Choose another destination, or pass --overwrite.`,
    );
  }
  const marker = present.includes(SUCCESS)
    ? await readJson<{ files?: unknown; fits?: unknown; rows?: unknown }>(store, `${folder}/${SUCCESS}`).catch(
        () => undefined,
      )
    : undefined;
  const listed = new Set(safePaths(marker?.files));
  const ours = present.filter((path) => listed.has(path));
  const protectedUris = new Set(ours.length > 0 ? inputs.map(({ uri }) => realUri(uri)) : []);
  const input = ours.find((path) => protectedUris.has(realUri(`${folder}/${path}`)));
  if (input)
    throw usageError(
      `${folder}/${input} is an input of this job, so it cannot be ${append ? "added to" : "overwritten"}. Choose another destination.`,
    );
  const foreign = present.filter((path) => path !== SUCCESS && !listed.has(path));
  // Other clashes show only once the names of the new files are known.
  const clash =
    foreign.find((path) => /^part-0{5,}\.parquet$/.test(path)) ?? foreign.find((path) => path === MERLIN_SCHEMA_PATH);
  if (clash) throw notOurs(`${folder}/${clash}`);
  const isAppending = append === true && present.length > 0;
  const earlierRows = isAppending && typeof marker?.rows === "number" ? marker.rows : undefined;
  return {
    ours,
    foreign,
    isAppending,
    earlierRows,
    fits: marker && Fits.parse(marker.fits),
    contents: marker && Contents.safeParse(marker).data,
  };
}

/** Refuses a destination now that `Destination.open` would refuse later. */
export async function checkDestination(store: ObjectStore, folder: string, options: DestinationOptions): Promise<void> {
  const paths = await pathsIn(store, folder);
  if (!paths.includes(PUBLICATION)) await surveyFolder(store, folder, paths, options);
}
