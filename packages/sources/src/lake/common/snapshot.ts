// What the readers of Delta Lake and Iceberg have in common: each turns metadata into a `Snapshot`.
import { dataError, type Field, formatCount } from "@millrace/core";
import type { FileRef, TableSnapshot } from "@millrace/engine";
import type { BoundsOf } from "@millrace/ops";
import type { ObjectInfo } from "@millrace/storage";

/** A column, or a field of a struct, and how to find it in a data file. */
export interface LakeField extends Field {
  /** Decides, if the file has ids. */
  readonly id?: number;
  /** Its possible names in a file that has none. */
  readonly storedNames: readonly string[];
  /** Those of the struct that it is, or that its lists hold. A map has a key and a value. */
  readonly fields?: readonly LakeField[];
}

/** A compressed bitmap of a data file's deleted rows. */
export type DeletionVector = { readonly size: number; readonly rows: number } & (
  | { readonly inline: string }
  | { readonly uri: string; readonly offset: number }
);

/** A Parquet file that lists deleted rows: by their values in `keys`, or else by their file and position. */
export interface DeleteFile {
  readonly uri: string;
  /** The last sequence number of the data files that it applies to. */
  readonly through: number;
  readonly keys?: readonly LakeField[];
}

export interface DeleteFiles {
  /** The data file's own sequence number, and its path as delete files spell it. */
  readonly sequence: number;
  readonly path: string;
  /** Those of its partition, in an array that the partition's files share, and those that name only this file. */
  readonly shared: readonly DeleteFile[];
  readonly own: readonly DeleteFile[];
}

/** Data files never change, so a `version` stands only for what is deleted from one. */
export interface DataFile extends ObjectInfo {
  /** The columns that have one value in all its rows. */
  readonly partition: FileRef["partition"];
  /** Deleted ones included. */
  readonly rows: number | undefined;
  readonly vector?: DeletionVector;
  readonly deletes?: DeleteFiles;
}

export type BoundsVisitor = (file: Pick<DataFile, "uri" | "version">, bounds: BoundsOf) => void;

/** One version of a table. */
export interface Snapshot {
  readonly name: TableSnapshot;
  readonly columns: readonly LakeField[];
  /** The columns whose values only the metadata has, whatever a file holds under their names. */
  readonly unstored: readonly string[];
  readonly files: readonly DataFile[];
  readonly warnings: readonly string[];
  /** Reads the files' statistics, which are too large to keep. It may visit files of other versions too. */
  visitBounds(columns: readonly LakeField[], visit: BoundsVisitor): Promise<void>;
  /** The files as they were appended after that version. If any row was deleted or changed, it fails with `refuse`. */
  appendedSince(version: string, refuse: (reason: string) => Error): Promise<DataFile[]>;
}

/** Metadata is read before any job has a budget, and this many files take about 400 MiB. */
const MOST_FILES = 1_000_000;

export function checkFileCount(count: number, root: string): void {
  if (count > MOST_FILES)
    throw dataError(`${root} has more than ${formatCount(MOST_FILES)} files, which is the limit. Compact the table.`);
}

/** Makes equal values one object, since thousands of files may share a partition. */
export function interner<Value>(): (value: Value) => Value {
  const known = new Map<string, Value>();
  return (value) => {
    const key = JSON.stringify(value);
    return known.get(key) ?? known.set(key, value).get(key)!;
  };
}
