import {
  type Arena,
  type DataType,
  dataError,
  type FlatVector,
  quote,
  type Scope,
  sameType,
  type Vector,
} from "@millrace/core";
import { canonicalKeys, flatten, KeyTable, repeat, type SharedTable, VersionIndex } from "@millrace/kernels";
import { exactKeys } from "./keys.ts";
import type { Match, TableUse } from "./nodes.ts";
import { tableName } from "./statistic.ts";
import { TableValues } from "./table-values.ts";

const NO_ROWS = new Int32Array();
const NO_VALUES: readonly Vector[] = [];

/** Keys as a table holds them. One of a wider type that the table's cannot hold is simply not found. */
export const keysFor = (scope: Scope, { table, hasVersions }: TableUse, keys: FlatVector): FlatVector => {
  if (hasVersions) return keys;
  const [{ type }] = table.fields;
  // A column that was all null at the fit may have any type now.
  const converted =
    table.rows === 0 ? (repeat(scope, type, null, keys.length) as FlatVector) : exactKeys(scope, keys, type);
  return canonicalKeys(scope, converted);
};

export const wrongKeys = ({ table }: TableUse) =>
  dataError(`${tableName(table)} does not hold the keys that the workflow lists. Fit it again.`);

export interface KeyHolding {
  /** Says that a device will find its keys, so that the host may never have to hash them. */
  readonly isOnDevice?: boolean;
  /** For a use that `isShared`. */
  readonly shared?: SharedTable;
}

/** A saved table, or some of its rows, held in memory for lookups. */
export class ResidentTable implements Disposable {
  readonly #use: TableUse;
  /** Unset if they are shared. */
  readonly #keys: KeyTable | VersionIndex | undefined;
  readonly #index: Pick<KeyTable, "size" | "find">;
  readonly #values: TableValues;
  readonly #isListed: boolean;
  #isSealed = false;
  /** A type whose keys have proved to need no conversion. */
  #readyType: DataType | undefined;

  /** About the memory that this share of the table's rows takes, at its peak. */
  static bytesFor(use: TableUse, share = 1): number {
    const { table, hasVersions, isShared } = use;
    const rows = Math.ceil(table.rows * share);
    const keyBytes = hasVersions
      ? VersionIndex.bytesFor(rows)
      : KeyTable.lookupBytesFor(table.fields[0].type, rows, table.keyBytes * share);
    return (isShared ? 0 : keyBytes) + TableValues.bytesFor(use, share);
  }

  constructor(arena: Arena, use: TableUse, share = 1, { isOnDevice = false, shared }: KeyHolding = {}) {
    const owner = `the table ${quote(tableName(use.table))}`;
    this.#use = use;
    const rows = Math.ceil(use.table.rows * share);
    const [{ type }] = use.table.fields;
    this.#isListed = isOnDevice && !use.hasVersions && use.values.length === 0;
    if (use.hasVersions) this.#keys = new VersionIndex(arena, owner, rows);
    else if (this.#isListed) this.#keys = KeyTable.unhashed(arena, owner, type);
    else if (!shared) this.#keys = new KeyTable(arena, owner, type, true);
    this.#index = this.#keys ?? shared!;
    if (this.#keys instanceof KeyTable) this.#keys.reserve(rows, Math.ceil(use.table.keyBytes * share));
    this.#values = new TableValues(arena, owner, use, rows, shared);
  }

  get rows(): number {
    return this.#index.size;
  }

  /** The keys, in table order. Versions and shared keys have none to show. */
  keys(): FlatVector {
    return (this.#keys as KeyTable).keys();
  }

  /** Adds the next rows: the key column and then the values of the use, less those that are shared. */
  append(scope: Scope, columns: readonly Vector[]): void {
    if (this.#keys) this.#appendKeys(scope, this.#keys, flatten(scope, columns[0]) as FlatVector);
    if (!this.#values.append(scope, columns.slice(this.#keys ? 1 : 0))) throw wrongKeys(this.#use);
  }

  /** Takes the memory for joining the values now. Otherwise the first `find` does. */
  seal(): void {
    if (this.#isSealed) return;
    this.#isSealed = true;
    if (this.#keys instanceof KeyTable) this.#keys.optimise();
    this.#values.seal();
  }

  find(scope: Scope, keys: FlatVector): Match {
    this.seal();
    if (this.#use.isWhole) return { rows: NO_ROWS, values: this.#values.seal() as readonly Vector[] };
    const held = keys.type === this.#readyType ? keys : keysFor(scope, this.#use, keys);
    if (held === keys && keys.type !== this.#readyType && sameType(keys.type, this.#use.table.fields[0].type))
      this.#readyType = keys.type;
    const rows = this.#index.find(scope, held);
    if (this.#isListed && this.rows !== this.#use.table.rows) throw wrongKeys(this.#use);
    return { rows, values: this.#use.values.length > 0 ? this.#values.take(scope, rows) : NO_VALUES };
  }

  [Symbol.dispose](): void {
    for (const held of [this.#keys, this.#values]) held?.[Symbol.dispose]();
  }

  #appendKeys(scope: Scope, table: KeyTable | VersionIndex, keys: FlatVector): void {
    if (table instanceof VersionIndex) table.append(scope, keys);
    else if (!this.#isListed) table.intern(scope, keys);
    else if (keys.valid?.includes(0)) throw wrongKeys(this.#use);
    else table.list(scope, keys);
  }
}
