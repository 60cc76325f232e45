import { type DataType, sumOf } from "@millrace/core";
import type { InputColumn, Predicate } from "@millrace/ops";
import type { ObjectInfo, ObjectStore } from "@millrace/storage";
import type { Job } from "../runtime/job.ts";
import { fingerprint } from "../runtime/version.ts";
import { fileKey, type Origin, type StoredTable, tableRows } from "./stored-table.ts";

/** What conditions rule out before any row is read. */
export interface Pruning {
  readonly skippedFiles: number;
  readonly skippedRowGroups: number;
  /** The row groups that are left, if they can be read where they lie. */
  readonly table?: StoredTable;
}

/** How a source came from another by leaving rows out. */
export interface ChosenRows {
  /** The source before any rows were left out. */
  readonly whole: TableSource;
  prune(store: ObjectStore): Promise<Pruning>;
}

/** One version of a Delta Lake or Iceberg table. */
export interface TableSnapshot {
  readonly format: "delta" | "iceberg";
  readonly uri: string;
  /** Stays the same when the table is moved, and changes when it is made anew. */
  readonly id: string;
  /** A Delta Lake version, or the id of an Iceberg snapshot. */
  readonly version: string;
  /** Set if only the rows that were appended after that version are read. */
  readonly since?: string;
  /** Opens the same again, whatever has been committed since. */
  readonly reopen: { readonly location: string; readonly tableVersion: string | undefined };
}

/** Data as the user has it. Whatever its form, a job first materializes it as a table that tasks can slice. */
export interface TableSource {
  readonly schema: readonly InputColumn[];
  /** The files that it is read from, which no job may remove. */
  readonly files: readonly ObjectInfo[];
  /** Set for a stream, which has no files to tell its size and may be of any. */
  readonly isUnsized?: boolean;
  /** Plain data that changes whenever the rows might. */
  readonly identity: unknown;
  readonly warnings: readonly string[];
  /** For the output of workflows: the lineage of each. */
  readonly fits?: readonly (readonly string[])[];
  /** Present when tasks can read it where it lies. */
  readonly table?: StoredTable;
  /** For a table with a log: the version that is read, and its rows if the metadata tells. */
  readonly snapshot?: TableSnapshot;
  readonly rows?: number;
  /** For a plan: the row groups of a table with a log, deleted rows and all. Undefined if they are too many to list. */
  survey?(): Promise<StoredTable | undefined>;
  /** Only the rows that were appended after that version. If any were deleted or changed, it fails with `refuse`. */
  appendedSince?(version: string, refuse: (reason: string) => Error): Promise<TableSource>;
  /** The name of the stage that converts it, if one does. */
  readonly conversion?: string;
  /** For formats whose types are guessed: the same input, read with the types that a workflow was fitted on. */
  readAs?(fitted: readonly InputColumn[]): TableSource;
  /** Present when it lies within partition folders: the same input, with their columns too. */
  withEnclosingPartitions?(): TableSource;
  /** For formats whose types are guessed: the cell that keeps a column from having this type, and where it is. */
  counterexample?(column: string, type: DataType): string | undefined;
  /** The same input without some of its files. */
  only?(keep: (file: ObjectInfo) => boolean): TableSource;
  /**
   * The same input without the files in which, by statistics of its own such as the names of folders, the predicate
   * is true of no row. The engine goes on to prune the row groups of what is left, and to test the rows.
   */
  prune?(predicate: Predicate): Promise<TableSource>;
  /** Present when it is another source with some rows left out. */
  readonly chosen?: ChosenRows;
  /**
   * Present when it comes from only some of its files' rows, also if they have since been transformed. It identifies
   * the conditions and splits that chose them, whatever the files, so that appends and updates can tell what is new.
   */
  readonly choice?: string;
  /** Given `wantedRows`, it may leave out whatever follows that many rows. */
  materialize(job: Job, wantedRows?: number): Promise<StoredTable>;
}

export const inputBytes = ({ files }: TableSource): number => sumOf(files, ({ size }) => size);

/** Undefined if only a job could count them. */
export const knownRows = ({ table, rows }: TableSource): number | undefined => (table ? tableRows(table) : rows);

const converted = new WeakMap<TableSource, StoredTable>();

/** The source's own table, or the one that it was last converted to. */
export const latestTable = (source: TableSource): StoredTable | undefined => source.table ?? converted.get(source);

/** Stands for all the rows of a source that is not read as whole files. */
export function wholeOrigin({ identity, chosen, choice }: TableSource): Omit<Origin, "rows"> {
  if (!chosen) return { uri: "", size: 0, version: fingerprint(identity) };
  const { files, table, readAs } = chosen.whole;
  // The identity of text has its types, which a transform may read wider than the fit did.
  const version = fingerprint(readAs && !table ? [files, choice] : identity);
  const sources = files.length > 0 ? files : [wholeOrigin(chosen.whole)];
  return { uri: "", size: 0, version, chosenFrom: sources.map(fileKey) };
}

/** The source's table, with a note of where its rows came from. */
export async function materialize(job: Job, source: TableSource, wantedRows?: number): Promise<StoredTable> {
  const table = await source.materialize(job, wantedRows);
  converted.set(source, table);
  const { sourceRows } = table;
  const { snapshot, choice } = source;
  const ofTable = snapshot && {
    table: fingerprint([snapshot.id, choice]),
    isAppended: snapshot.since !== undefined,
  };
  if (sourceRows?.length === source.files.length && source.files.length > 0) {
    const origins = source.files.map(({ uri, size, version }, at) => ({
      uri,
      size,
      version,
      rows: sourceRows[at],
      ...ofTable,
    }));
    return { ...table, origins };
  }
  // The start of a source is never taken for a fit's rows.
  if (source.table || wantedRows !== undefined) return table;
  return { ...table, origins: [{ ...wholeOrigin(source), rows: tableRows(table), ...ofTable }] };
}
