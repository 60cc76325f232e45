import {
  type Arena,
  type DataType,
  type Field,
  type FlatVector,
  quote,
  type Scope,
  sameType,
  sumOf,
  type Vector,
  vectorOf,
} from "@millrace/core";
import {
  bothValid,
  canonicalKeys,
  concat,
  flatten,
  foundFlags,
  KeyTable,
  repeat,
  shiftFound,
  take,
  takeOrMissing,
  VersionIndex,
} from "@millrace/kernels";
import { CodedColumn } from "./coded-column.ts";
import { exactKeys } from "./keys.ts";
import type { Match, TableUse } from "./nodes.ts";
import { tableName } from "./statistic.ts";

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

/** A field of a saved table. Those whose values vary in size record their total. */
export interface SizedField extends Field {
  readonly bytes?: number;
}

/** About the size of the use's value columns. */
export const valueBytes = ({ table, values }: TableUse): number =>
  sumOf(table.fields, ({ name, bytes }: SizedField) => (values.includes(name) ? (bytes ?? 8 * table.rows) : 0));

export type TableColumn = Vector | CodedColumn;

/** As `takeOrMissing` for each column. Fixed-width ones share one mask, and take any row in the place of -1. */
export function takeFound(scope: Scope, columns: readonly TableColumn[], rows: Int32Array): Vector[] {
  if (!rows.includes(-1))
    return columns.map((column) =>
      column instanceof CodedColumn ? column.take(scope, rows) : take(scope, column, rows),
    );
  const [existing, found] = [shiftFound(scope, rows, 0, 0), foundFlags(scope, rows)];
  return columns.map((column) => {
    if (column instanceof CodedColumn) return column.take(scope, rows);
    if (column.layout !== "fixed" || column.length === 0) return takeOrMissing(scope, column, rows);
    const taken = take(scope, column, existing);
    return { ...taken, valid: bothValid(scope, taken.valid, found) };
  });
}

/** The value columns of a use, each from the pieces that it was read in. */
export function joinValues(scope: Scope, use: TableUse, columns: readonly Vector[][]): TableColumn[] {
  return columns.map((pieces, at) => {
    const { type } = use.table.fields.find(({ name }) => name === use.values[at])!;
    if (pieces.length === 0) return vectorOf(scope, type, []);
    return (use.takesDictionaries && CodedColumn.of(scope, pieces)) || concat(scope, pieces);
  });
}

/** A saved table, or some of its rows, held in memory for lookups. */
export class ResidentTable implements Disposable {
  readonly #use: TableUse;
  readonly #keys: KeyTable | VersionIndex;
  readonly #scope: Scope;
  readonly #pieces: Scope;
  #valuePieces: Vector[][];
  #values: TableColumn[] | undefined;
  /** A type whose keys have proved to need no conversion. */
  #readyType: DataType | undefined;

  /** About the memory that this share of the table's rows takes, at its peak. */
  static bytesFor({ table, values, hasVersions }: TableUse, share = 1): number {
    const rows = Math.ceil(table.rows * share);
    return (
      (hasVersions
        ? VersionIndex.bytesFor(rows)
        : KeyTable.lookupBytesFor(table.fields[0].type, rows, table.keyBytes * share)) +
      2.25 * share * valueBytes({ table, values })
    );
  }

  constructor(arena: Arena, use: TableUse, share = 1) {
    const owner = `the table ${quote(tableName(use.table))}`;
    this.#use = use;
    const rows = Math.ceil(use.table.rows * share);
    this.#keys = use.hasVersions
      ? new VersionIndex(arena, owner, rows)
      : new KeyTable(arena, owner, use.table.fields[0].type, true);
    if (this.#keys instanceof KeyTable) this.#keys.reserve(rows, Math.ceil(use.table.keyBytes * share));
    this.#scope = arena.open(owner);
    this.#pieces = arena.open(owner);
    this.#valuePieces = use.values.map(() => []);
  }

  get rows(): number {
    return this.#keys.size;
  }

  /** The keys, in table order. Versions have none to show. */
  keys(): FlatVector {
    return (this.#keys as KeyTable).keys();
  }

  /** Adds the next rows: the key column, then the values of the use. */
  append(scope: Scope, [keys, ...values]: readonly Vector[]): void {
    const flat = flatten(scope, keys) as FlatVector;
    if (this.#keys instanceof KeyTable) this.#keys.intern(scope, flat);
    else this.#keys.append(scope, flat);
    for (const [at, vector] of values.entries()) this.#valuePieces[at].push(concat(this.#pieces, [vector]));
  }

  /** Takes the memory for joining the values now. Otherwise the first `find` does. */
  seal(): readonly TableColumn[] {
    if (!this.#values && this.#keys instanceof KeyTable) this.#keys.optimise();
    this.#values ??= this.#joinValues();
    return this.#values;
  }

  find(scope: Scope, keys: FlatVector): Match {
    if (this.#use.isWhole) return { rows: NO_ROWS, values: this.seal() as readonly Vector[] };
    const held = keys.type === this.#readyType ? keys : keysFor(scope, this.#use, keys);
    if (held === keys && keys.type !== this.#readyType && sameType(keys.type, this.#use.table.fields[0].type))
      this.#readyType = keys.type;
    const rows = this.#keys.find(scope, held);
    const values = this.#values ?? this.seal();
    return { rows, values: values.length > 0 ? takeFound(scope, values, rows) : NO_VALUES };
  }

  [Symbol.dispose](): void {
    for (const held of [this.#keys, this.#scope, this.#pieces]) held[Symbol.dispose]();
  }

  #joinValues(): TableColumn[] {
    const joined = joinValues(this.#scope, this.#use, this.#valuePieces);
    this.#valuePieces = [];
    this.#pieces.reset();
    return joined;
  }
}
