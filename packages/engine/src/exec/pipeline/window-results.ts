import { type DataType, INT32, INT64 } from "@millrace/core";
import type { Window } from "@millrace/ops";
import type { RunLayout } from "../../exchange/merge.ts";
import type { SortedRun } from "../../exchange/sparse-index.ts";

/** The results of windows that shared a sort. Run `i` has those of the `bucketRows` rows of the table from `i * bucketRows` on. */
export interface WindowResults {
  readonly windows: readonly string[];
  readonly bucketRows: number;
  readonly runs: readonly (SortedRun | null)[];
  /** The types of all the results, and for each window the position of its first among them. */
  readonly types: readonly DataType[];
  readonly firsts: readonly number[];
}

/** Among a shared workflow's tables: the list of all the files that a task's slices are part of. */
export const WHOLE_TABLE = "(whole table)";

/** Among a shared workflow's tables: a window's `WindowResults`. */
export const resultsName = ({ id }: Window): string => `(window ${id})`;

/** The ordinal, the results, and then any number of the copy. */
export const resultLayout = (types: readonly DataType[], hasCopies = false): RunLayout => ({
  types: [INT64, ...types, ...(hasCopies ? [INT32] : [])],
  keys: [{ column: 0 }, ...(hasCopies ? [{ column: 1 + types.length }] : [])],
});
