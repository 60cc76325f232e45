import { sumOf } from "@millrace/core";
import type { GenotypeMatrix } from "@millrace/formats";
import type { ObjectInfo } from "@millrace/storage";

/** Bounds the size of a task's description. */
const MOST_SLICES = 2048;

/** A Parquet file, pinned to the version that was planned for. */
export interface FileRef extends ObjectInfo {
  /** Columns that come from the names of its folders, as they are spelt there. */
  readonly partition?: readonly (readonly [name: string, text: string | null])[];
  /** Other spellings under which it may hold a column, each with the table's name for it. */
  readonly renames?: readonly (readonly [spelling: string, name: string])[];
  /** A column that lies beside it: its rows are the samples of this matrix. */
  readonly genotypes?: GenotypeMatrix;
}

export interface StoredFile {
  readonly ref: FileRef;
  readonly groupRows: readonly number[];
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
}

/** Consecutive rows of one row group. */
export interface Slice {
  readonly file: FileRef;
  readonly group: number;
  readonly start: number;
  readonly rows: number;
  /** The position of its first row in the whole table. */
  readonly ordinal: number;
}

export const rowsOf = (slices: readonly Slice[]): number => sumOf(slices, (slice) => slice.rows);
export const tableRows = (table: Pick<StoredTable, "files">): number =>
  sumOf(table.files, (file) => sumOf(file.groupRows, Number));

/** Each row group that has rows, in equal pieces if it has more than `mostRows`. */
export function slicesOf(table: Pick<StoredTable, "files">, mostRows = Number.POSITIVE_INFINITY): Slice[] {
  const slices: Slice[] = [];
  let ordinal = 0;
  for (const { ref, groupRows } of table.files) {
    for (const [group, total] of groupRows.entries()) {
      const step = Math.ceil(total / Math.max(1, Math.ceil(total / mostRows)));
      for (let start = 0; start < total; start += step) {
        slices.push({ file: ref, group, start, rows: Math.min(step, total - start), ordinal: ordinal + start });
      }
      ordinal += total;
    }
  }
  return slices;
}

/** Cuts a list into stretches whose sizes add up to no more than `most`, though each has at least one item. */
export function stretchesOf<Item>(items: readonly Item[], sizeOf: (item: Item) => number, most: number): Item[][] {
  const stretches: Item[][] = [];
  let size = 0;
  for (const item of items) {
    if (stretches.length === 0 || size + sizeOf(item) > most) {
      stretches.push([]);
      size = 0;
    }
    stretches.at(-1)!.push(item);
    size += sizeOf(item);
  }
  return stretches;
}

/** The slices of each task, which has about `taskRows` rows. There is always one, so that an empty table has a result. */
export function tasksOf(table: StoredTable, taskRows: number): Slice[][] {
  // The margin keeps uneven row groups from leaving a last task with next to nothing.
  const tasks = stretchesOf(
    slicesOf(table, taskRows),
    ({ rows }) => Math.max(rows, taskRows / MOST_SLICES),
    1.1 * taskRows,
  );
  return tasks.length > 0 ? tasks : [[]];
}
