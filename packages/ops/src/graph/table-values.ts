// The value columns of a lookup table in memory.
import {
  type Arena,
  arrayTypeOf,
  type DataType,
  type Field,
  type FixedVector,
  MiB,
  type Scope,
  sumOf,
  type Vector,
  vectorOf,
} from "@millrace/core";
import {
  bothValid,
  concat,
  flatten,
  foundFlags,
  RecordTable,
  type SharedTable,
  shiftFound,
  take,
  takeOrMissing,
} from "@millrace/kernels";
import { CodedColumn } from "./coded-column.ts";
import type { TableUse } from "./nodes.ts";

/** Fewer columns, or ones that stay in the processor's cache, are fetched faster one by one. */
const LEAST_RECORDS = { columns: 2, bytes: 2 * MiB };
/** Other columns are held in pieces, and then joined. */
const PIECE_COPIES = 2.25;

/** A field of a saved table. Those whose values vary in size record their total. */
export interface SizedField extends Field {
  readonly bytes?: number;
}

export type TableColumn = Vector | CodedColumn;

/** About the size of the use's value columns. */
export function valueBytes({ table, values }: TableUse): number {
  const names = new Set(values);
  return sumOf(table.fields, ({ name, bytes }: SizedField) => (names.has(name) ? (bytes ?? 8 * table.rows) : 0));
}

export function valueTypes({ table, values }: TableUse): DataType[] {
  const types = new Map(table.fields.map(({ name, type }) => [name, type]));
  return values.map((name) => types.get(name)!);
}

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
  const types = valueTypes(use);
  return columns.map((pieces, at) => {
    if (pieces.length === 0) return vectorOf(scope, types[at], []);
    return (use.takesDictionaries && CodedColumn.of(scope, pieces)) || concat(scope, pieces);
  });
}

/** The names of the values that threads can share, and of those that they cannot. */
export function valuesByWidth(use: TableUse): { readonly fixed: string[]; readonly varying: string[] } {
  const isFixed = valueTypes(use).map((type) => arrayTypeOf(type) !== undefined);
  return { fixed: use.values.filter((_, at) => isFixed[at]), varying: use.values.filter((_, at) => !isFixed[at]) };
}

/** Which of a use's values are held as records, their types, and the use of the others. */
function splitValues(use: TableUse, rows: number) {
  const types = valueTypes(use);
  const fixed = types.filter(arrayTypeOf);
  const pays = fixed.length >= LEAST_RECORDS.columns && RecordTable.bytesFor(fixed, rows) >= LEAST_RECORDS.bytes;
  const inRecords = types.map(
    (type) => (pays || use.isShared === true) && !use.isWhole && arrayTypeOf(type) !== undefined,
  );
  return {
    inRecords,
    recordTypes: types.filter((_, at) => inRecords[at]),
    others: { ...use, values: use.values.filter((_, at) => !inRecords[at]) },
  };
}

/** The values of a table's rows, or of some of them. */
export class TableValues implements Disposable {
  readonly #scope: Scope;
  readonly #pieceScope: Scope;
  readonly #inRecords: readonly boolean[];
  /** Unset if there are none, or they are shared. */
  readonly #ownRecords: RecordTable | undefined;
  readonly #records: Pick<RecordTable, "take"> | undefined;
  readonly #others: TableUse;
  #pieces: Vector[][];
  #columns: TableColumn[] | undefined;

  /** About the memory that this share of the table's rows takes, at its peak. */
  static bytesFor(use: TableUse, share: number): number {
    const rows = Math.ceil(use.table.rows * share);
    const { recordTypes, others } = splitValues(use, rows);
    return (use.isShared ? 0 : RecordTable.bytesFor(recordTypes, rows)) + PIECE_COPIES * share * valueBytes(others);
  }

  constructor(arena: Arena, owner: string, use: TableUse, mostRows: number, shared?: SharedTable) {
    const { inRecords, recordTypes, others } = splitValues(use, mostRows);
    this.#scope = arena.open(owner);
    this.#pieceScope = arena.open(owner);
    this.#inRecords = inRecords;
    if (recordTypes.length > 0) {
      this.#ownRecords = shared ? undefined : new RecordTable(this.#scope, recordTypes, mostRows);
      this.#records = shared ?? this.#ownRecords;
    }
    this.#others = others;
    this.#pieces = others.values.map(() => []);
  }

  /** Takes the values that are not shared. False if these are more rows than it was made for. */
  append(scope: Scope, values: readonly Vector[]): boolean {
    const isField = (_: Vector, at: number) => this.#ownRecords !== undefined && this.#inRecords[at];
    for (const [at, vector] of values.filter((each, at) => !isField(each, at)).entries())
      this.#pieces[at].push(concat(this.#pieceScope, [vector]));
    const fields = values.filter(isField).map((vector) => flatten(scope, vector) as FixedVector);
    return this.#ownRecords?.append(scope, fields) ?? true;
  }

  /** Joins the pieces, after which nothing can be added. It gives the columns that are not in records: all, for a whole table. */
  seal(): readonly TableColumn[] {
    if (this.#columns) return this.#columns;
    this.#columns = joinValues(this.#scope, this.#others, this.#pieces);
    this.#pieces = [];
    this.#pieceScope.reset();
    return this.#columns;
  }

  /** As `takeFound`. */
  take(scope: Scope, rows: Int32Array): Vector[] {
    const others = takeFound(scope, this.seal(), rows);
    if (!this.#records) return others;
    const fields = this.#records.take(scope, rows);
    let [field, other] = [0, 0];
    return this.#inRecords.map((isField) => (isField ? fields[field++] : others[other++]));
  }

  [Symbol.dispose](): void {
    for (const held of [this.#scope, this.#pieceScope]) held[Symbol.dispose]();
  }
}
