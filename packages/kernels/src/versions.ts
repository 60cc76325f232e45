// Typed wrappers of the kernels for point-in-time joins: see ../assembly/versions.ts.
import {
  type Arena,
  type BytesVector,
  dataError,
  type FixedVector,
  type FlatVector,
  isFloat,
  type Scope,
} from "@millrace/core";
import { packAsTheyAre } from "./accumulators.ts";
import { wideValues } from "./frames.ts";
import { address, kernelsOf } from "./runtime.ts";

export const VERSION_ENTRY_BYTES = 12;
const SEARCH_BYTES = 20;

function recordsAt(scope: Scope, records: FlatVector): number {
  const { bytes, offsets } = records as BytesVector;
  return address(scope, bytes) + offsets[0];
}

/** The table's key column, from each row's key number and time. Neither is missing, and no time is uint64. */
export function versionEntries(scope: Scope, keys: Int32Array, times: FixedVector): BytesVector {
  const entries = scope.allocate(Uint8Array, VERSION_ENTRY_BYTES * keys.length);
  const given = [address(scope, keys), address(scope, wideValues(scope, times))] as const;
  kernelsOf(scope).versionEntries(...given, +isFloat(times.type), keys.length, entries.byteOffset);
  return packAsTheyAre(scope, entries, VERSION_ENTRY_BYTES);
}

/** How times become the table's, and how much earlier a version may be. The kernels say what each member means. */
export type VersionRule =
  | { readonly factor: bigint; readonly divisor: bigint; readonly coarse: bigint; readonly fine: bigint }
  | { readonly ticksPerUnit: number; readonly tolerance: number };

/** What to look for in the table. A key of -1, or a missing time, finds nothing. */
export function versionSearches(scope: Scope, keys: Int32Array, times: FixedVector, rule: VersionRule): BytesVector {
  const searches = scope.allocate(Uint8Array, SEARCH_BYTES * keys.length);
  const [values, valid] = [wideValues(scope, times), times.valid].map((array) => address(scope, array));
  const given = [address(scope, keys), values, valid, keys.length] as const;
  if ("ticksPerUnit" in rule)
    kernelsOf(scope).floatSearches(...given, rule.ticksPerUnit, rule.tolerance, searches.byteOffset);
  else
    kernelsOf(scope).integerSearches(...given, rule.factor, rule.divisor, rule.coarse, rule.fine, searches.byteOffset);
  return packAsTheyAre(scope, searches, SEARCH_BYTES);
}

/** Which range of the table holds each search's answer, given the first entries of all the ranges but the first. */
export function rangesOfSearches(scope: Scope, searches: FlatVector, firsts: Uint8Array): Int32Array {
  const ranges = scope.allocate(Int32Array, searches.length);
  const entries = [address(scope, firsts), firsts.length / VERSION_ENTRY_BYTES] as const;
  kernelsOf(scope).rankSearches(recordsAt(scope, searches), searches.length, ...entries, ranges.byteOffset);
  return ranges;
}

/** Consecutive entries of a table, held for searches. It stands where other tables have a `KeyTable`. */
export class VersionIndex implements Disposable {
  size = 0;
  readonly #scope: Scope;
  readonly #words: BigUint64Array;
  readonly #starts: Int32Array;
  #firstKey = 0;
  #keys = 0;

  static bytesFor(rows: number): number {
    return 12 * rows;
  }

  constructor(arena: Arena, owner: string, mostRows: number) {
    this.#scope = arena.open(owner);
    this.#words = this.#scope.allocate(BigUint64Array, mostRows + 1);
    this.#starts = this.#scope.allocate(Int32Array, mostRows + 1);
    this.#starts[0] = 0;
  }

  append(scope: Scope, entries: FlatVector): void {
    const { length, offsets } = entries as BytesVector;
    if (length === 0) return;
    const at = recordsAt(scope, entries);
    if (this.size === 0) this.#firstKey = new DataView(scope.arena.buffer).getUint32(at);
    const fits =
      this.size + length < this.#words.length && offsets[length] - offsets[0] === VERSION_ENTRY_BYTES * length;
    const keys = fits ? kernelsOf(scope).indexVersions(at, length, this.size, ...this.#arrays()) : -1;
    if (keys < 0) throw dataError("The stored table of a point-in-time join is damaged. Fit the workflow again.");
    this.#keys = keys;
    this.size += length;
  }

  /** The row of the last version that each search admits, or -1. */
  find(scope: Scope, searches: FlatVector): Int32Array {
    const rows = scope.allocate(Int32Array, searches.length);
    kernelsOf(scope).findVersions(recordsAt(scope, searches), searches.length, ...this.#arrays(), rows.byteOffset);
    return rows;
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  #arrays() {
    return [this.#firstKey, this.#keys, this.#starts.byteOffset, this.#words.byteOffset] as const;
  }
}
