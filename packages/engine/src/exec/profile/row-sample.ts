// A stratified sample. The table is cut into strata of equal length, and each gives one row, or one run of rows. So it
// covers sorted data evenly, and depends only on the rows' places in the whole table, not on files or tasks.
import type { Scope } from "@millrace/core";

/** One of a stratum's `choices`. It looks random, so that the sample cannot fall in step with data that repeats. */
export function choiceIn(stratum: number, choices: number): number {
  // The finalizer of MurmurHash3.
  let bits = Math.imul(stratum + 1, 0x9e3779b1);
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return Math.floor((((bits ^ (bits >>> 16)) >>> 2) / 2 ** 30) * choices);
}

/** The rows of a batch that are in the sample of one row in `every`. The batch starts at `ordinal` in the table. */
export function sampledRows(scope: Scope, ordinal: number, length: number, every: number): Int32Array {
  const rows = scope.allocate(Int32Array, Math.ceil(length / every) + 1);
  let count = 0;
  for (let stratum = Math.floor(ordinal / every); stratum * every < ordinal + length; stratum++) {
    const row = stratum * every + choiceIn(stratum, every) - ordinal;
    if (row >= 0 && row < length) rows[count++] = row;
  }
  return rows.subarray(0, count);
}
