// Byte arrays of which few are distinct are quicker to work on as numbers.
import { type BytesVector, type FlatVector, KiB, MiB, type Scope, vectorBytes } from "@millrace/core";
import { KeyTable } from "./key-table.ts";
import { scatter, sequence, slice } from "./rows.ts";
import { kernelsOf } from "./runtime.ts";
import { sortOrder } from "./sort.ts";

/** Values are numbered this many at a time, and into this much memory, so that giving up costs little. */
const STEP_ROWS = KiB;
const MOST_TEXT_BYTES = 256 * KiB;

/**
 * Writes each value's number in the table, or -1 if it is missing. It gives up, and returns false, once the table has
 * more entries than `mostAfter` allows for the rows so far.
 */
export function numberFew(
  owner: Scope,
  table: KeyTable,
  values: FlatVector,
  mostAfter: (rows: number) => number,
  numbers: Int32Array,
): boolean {
  using scope = owner.fork();
  for (let start = 0, end = 0; start < values.length; start = end) {
    end = Math.min(values.length, start + STEP_ROWS);
    const some = slice(scope, values, start, end);
    if (table.keyBytes + vectorBytes(some) > MOST_TEXT_BYTES) return false;
    numbers.set(table.intern(scope, some), start);
    if (table.size > mostAfter(end)) return false;
    scope.reset();
  }
  return true;
}

const MOST_RANKS = 8 * KiB;
/** Enough for their table, and for sorting it. No grant allows for this, so it has to be free. */
const RANKING_BYTES = 4 * MiB;
/** Half of the first step may differ, and one row in four beyond that. */
const mostRanksAfter = (rows: number): number => Math.min(MOST_RANKS, (STEP_ROWS + rows / 2) / 2);

/** Writes each row's place among the distinct values in order, with missing ones last. False if there are many. */
export function rankFew(owner: Scope, values: BytesVector, descending: boolean, ranks: Int32Array): boolean {
  if (!owner.arena.canAllocate(RANKING_BYTES)) return false;
  using scope = owner.fork();
  using table = new KeyTable(scope.arena, scope.owner, values.type);
  if (!numberFew(scope, table, values, mostRanksAfter, ranks)) return false;
  const { size } = table;
  const order = sortOrder(scope, [{ values: table.keys(), descending }]);
  // The rank of -1 comes first.
  const byNumber = scope
    .allocate(Int32Array, 1 + size)
    .fill(size, 0, 1)
    .subarray(1);
  scatter(scope, sequence(scope, size), order, byNumber);
  kernelsOf(scope).gather(byNumber.byteOffset, 4, ranks.byteOffset, ranks.length, ranks.byteOffset);
  return true;
}
