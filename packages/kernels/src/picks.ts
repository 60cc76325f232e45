import type { FixedVector, Scope } from "@millrace/core";
import { sequence } from "./rows.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";
import type { SortKey } from "./sort.ts";

/** What `pickRows` needs for each row of a fixed-width key. */
export const PICK_BYTES_PER_KEY = 12;

/** The address of words that order as the values do. */
function wordsOf(scope: Scope, { values, length }: FixedVector): number {
  const words = scope.allocate(BigUint64Array, length).byteOffset;
  const rows = sequence(scope, length);
  kernelsOf(scope).orderWords(address(scope, values), storageCode(values), rows.byteOffset, length, 0, words);
  scope.free(rows);
  return words;
}

/** For each group, the one of its rows that `sortOrder` would put first or last. It is -1 if the group has none. */
export function pickRows(
  scope: Scope,
  groups: Int32Array,
  groupCount: number,
  keys: readonly SortKey[],
  end: "first" | "last",
): Int32Array {
  const picked = scope.allocate(Int32Array, groupCount).fill(-1);
  using temporary = scope.fork();
  const described = keys.flatMap(({ values: key, descending }) => [
    address(temporary, key.valid),
    key.layout === "bytes" ? address(temporary, key.offsets) : 0,
    key.layout === "bytes" ? address(temporary, key.bytes) : wordsOf(temporary, key),
    descending ? -1 : 1,
  ]);
  const order = [address(temporary, Uint32Array.from(described)), keys.length, +(end === "last")] as const;
  kernelsOf(scope).pickRows(address(temporary, groups), groups.length, ...order, picked.byteOffset);
  return picked;
}
