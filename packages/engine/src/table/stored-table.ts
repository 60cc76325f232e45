import { packEvenly, sumOf } from "@millrace/core";
import type { FieldMapping, Seal } from "@millrace/formats";
import { type ObjectInfo, schemeOf } from "@millrace/storage";
import { fingerprint } from "../runtime/version.ts";

/** Bounds the size of a task's description. */
const MOST_SLICES = 2048;

/** A Parquet file, pinned to the version that was planned for. */
export interface FileRef extends ObjectInfo {
  /** For a file in scratch: the checksums by which all its bytes are verified. */
  readonly seal?: Seal;
  /** Columns that come from the names of its folders, or from a table's metadata, as they are spelt there. */
  readonly partition?: readonly (readonly [name: string, text: string | null])[];
  /** Other spellings under which it may hold a column, each with the table's name for it. */
  readonly renames?: readonly (readonly [spelling: string, name: string])[];
  /** Where it keeps those of a table's columns that go by ids or by other names. */
  readonly mapping?: FieldMapping;
  /** A column of the same rows that is stored elsewhere, with the name of its `ColumnReader` and that reader's input. */
  readonly external?: { readonly column: string; readonly reader: string; readonly input: unknown };
}

/** Consecutive rows of a row group as it is stored, and which of them belong to the table. */
export interface RowSpan {
  readonly start: number;
  readonly rows: number;
  readonly kept: number;
  /** Where in scratch there is a bit for each row. Absent if all are kept, or none. */
  readonly bitmap?: { readonly object: ObjectInfo; readonly offset: number; readonly checksum: number };
}

/** Spans that cover a row group, in order. */
export type RowSelection = readonly RowSpan[];

export interface StoredFile {
  readonly ref: FileRef;
  /** The table's rows in each row group. */
  readonly groupRows: readonly number[];
  /** For each row group, null unless only some of its rows are the table's. */
  readonly selections?: readonly (RowSelection | null)[];
  /** See `storedRowsOf`. It is set once row groups have been ruled out. */
  readonly storedRows?: readonly number[];
  /** The URI of the input file that it was staged from. */
  readonly source?: string;
}

/** Rows in storage, in order, which tasks can read in any slices. */
export interface StoredTable {
  readonly files: readonly StoredFile[];
  /** For each column, about its uncompressed bytes a row. Used only to size tasks. */
  readonly rowBytes: ReadonlyMap<string, number>;
  /** For staged files: the rows that each of the input's files gave, in order. */
  readonly sourceRows?: readonly number[];
  /** The files that its rows came from, in order. By default, its own. */
  readonly origins?: readonly Origin[];
}

export type Origin = {
  readonly uri: string;
  readonly size: number;
  readonly version: string;
  readonly rows: number;
  /** For some of the rows of several files: the `fileKey` of each. */
  readonly chosenFrom?: string[];
  readonly sample?: RowSample;
  /** For rows of a table with a log: the same in all its versions, if the rows are chosen alike. */
  readonly table?: string;
  /** Whether they are known to have been appended to that table, rather than rewritten. */
  readonly isAppended?: boolean;
};

/** The places of some rows in their files, by `fileKey`. */
export type RowSample = Record<string, number[]>;

/** The rows in each row group before any were chosen. */
export const storedRowsOf = ({ storedRows, groupRows, selections }: StoredFile): readonly number[] =>
  storedRows ??
  groupRows.map((kept, group) => (selections?.[group] ? sumOf(selections[group], ({ rows }) => rows) : kept));

export const fileKey = ({ uri, size, version }: ObjectInfo): string => fingerprint([uri, size, version]);

/** Consecutive rows of one row group. */
export interface Slice {
  readonly file: FileRef;
  readonly group: number;
  readonly start: number;
  readonly rows: number;
  /** The position of its first row in the whole table. */
  readonly ordinal: number;
  /** If it is set, `start` and `rows` count only the rows that it keeps. */
  readonly selection?: RowSelection;
}

export const isRemote = ({ files }: StoredTable): boolean => files.some(({ ref }) => schemeOf(ref.uri));

/** The URI of the input file that a stored file's rows came from, or else its own. */
export const sourceOf = ({ source, ref }: StoredFile): string => source ?? ref.uri;

export const rowsOf = (slices: readonly Slice[]): number => sumOf(slices, (slice) => slice.rows);
export const fileRows = ({ groupRows }: Pick<StoredFile, "groupRows">): number => sumOf(groupRows, Number);

export const tableRows = (table: Pick<StoredTable, "files">): number => sumOf(table.files, fileRows);

/** Each row group that has rows, in equal pieces if it has more than `mostRows`. */
export function slicesOf(table: Pick<StoredTable, "files">, mostRows = Number.POSITIVE_INFINITY): Slice[] {
  const slices: Slice[] = [];
  let ordinal = 0;
  for (const { ref, groupRows, selections } of table.files) {
    for (const [group, total] of groupRows.entries()) {
      const step = Math.ceil(total / Math.max(1, Math.ceil(total / mostRows)));
      const selection = selections?.[group];
      for (let start = 0; start < total; start += step) {
        const slice = { file: ref, group, start, rows: Math.min(step, total - start), ordinal: ordinal + start };
        slices.push(selection ? { ...slice, selection } : slice);
      }
      ordinal += total;
    }
  }
  return slices;
}

/** The slices of each task, which has about `taskRows` rows. There is always one, so that an empty table has a result. */
export function tasksOf(table: StoredTable, taskRows: number): Slice[][] {
  const tasks = packEvenly(slicesOf(table, taskRows), ({ rows }) => Math.max(rows, taskRows / MOST_SLICES), taskRows);
  return tasks.length > 0 ? tasks : [[]];
}

/** Hands out a table's rows in order, any number at a time. */
export class SliceCursor {
  #slices: Slice[];
  #next = 0;

  /** It covers the whole table, or `rows` rows from `start`. */
  constructor(table: StoredTable, start = 0, rows = Number.POSITIVE_INFINITY) {
    this.#slices = slicesOf(table);
    this.take(start);
    this.#slices = this.take(rows);
    this.#next = 0;
  }

  /** If `roughly`, it stops early at the end of a row group, or takes a little more to reach one. */
  take(rows: number, roughly = false): Slice[] {
    const taken: Slice[] = [];
    for (let left = rows; left > (roughly ? rows / 2 : 0) && this.#next < this.#slices.length; ) {
      const slice = this.#slices[this.#next];
      const count = slice.rows <= left * (roughly ? 1.25 : 1) ? slice.rows : left;
      taken.push({ ...slice, rows: count });
      const { start, ordinal } = slice;
      if (count === slice.rows) this.#next++;
      else
        this.#slices[this.#next] = {
          ...slice,
          start: start + count,
          ordinal: ordinal + count,
          rows: slice.rows - count,
        };
      left -= count;
    }
    return taken;
  }
}
