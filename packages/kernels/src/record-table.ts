import { allocateFixed, type DataType, type FixedVector, type Scope } from "@millrace/core";
import { describeColumns, flagBytesOf, recordBytesOf } from "./row-records.ts";
import { address, kernelsOf } from "./runtime.ts";
import { countValid, foundFlags } from "./validity.ts";

/** Fixed-width columns held as a record for each row, so that fetching a row misses the cache once, and not in each column. */
export class RecordTable {
  readonly #types: readonly DataType[];
  readonly #recordBytes: number;
  /** It starts with the record of row -1, in which every value is missing. */
  readonly #records: Uint8Array;
  readonly #hasGaps: boolean[];
  #rows = 0;

  static bytesFor(types: readonly DataType[], rows: number): number {
    return (rows + 1) * recordBytesOf(types);
  }

  /** It lasts as long as the scope, and takes up to `mostRows`. */
  constructor(scope: Scope, types: readonly DataType[], mostRows: number) {
    this.#types = types;
    this.#recordBytes = recordBytesOf(types);
    this.#records = scope.allocate(Uint8Array, RecordTable.bytesFor(types, mostRows));
    this.#hasGaps = types.map(() => false);
    this.#records.fill(0, 0, this.#recordBytes).fill(255, this.#recordBytes - flagBytesOf(types), this.#recordBytes);
  }

  /** False, with nothing added, if there is no room for these rows. */
  append(scope: Scope, columns: readonly FixedVector[]): boolean {
    const [{ length }] = columns;
    if ((1 + this.#rows + length) * this.#recordBytes > this.#records.length) return false;
    for (const [at, { valid }] of columns.entries())
      this.#hasGaps[at] ||= valid !== null && countValid(scope, valid) < length;
    const end = this.#firstRecord + this.#rows * this.#recordBytes;
    kernelsOf(scope).packRecords(describeColumns(scope, columns), columns.length, length, this.#recordBytes, end);
    this.#rows += length;
    return true;
  }

  /** Each column's values in these rows, which are missing for -1. Columns with no gaps of their own share one mask. */
  take(scope: Scope, rows: Int32Array): FixedVector[] {
    const { length } = rows;
    const columns = this.#types.map((type, at) =>
      allocateFixed(scope, type, length, this.#hasGaps[at] ? scope.allocate(Uint8Array, length) : null),
    );
    const source = [address(scope, rows), length, this.#recordBytes, this.#firstRecord] as const;
    kernelsOf(scope).takeRecords(describeColumns(scope, columns), columns.length, ...source);
    if (!rows.includes(-1)) return columns;
    const found = foundFlags(scope, rows);
    return columns.map((column) => (column.valid ? column : { ...column, valid: found }));
  }

  get #firstRecord(): number {
    return this.#records.byteOffset + this.#recordBytes;
  }
}
