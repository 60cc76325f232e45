// Looking a few keys up in a large table. The task hashes its own keys, scans the table, and keeps only the
// rows that they match. That is quicker than building the table, and takes memory in proportion to the keys.

import { type Arena, type FlatVector, quote, type Scope, sumOf, type Vector, vectorBytes } from "@millrace/core";
import {
  concat,
  countValid,
  elementsOf,
  flatten,
  foundFlags,
  gather,
  KEY_STEP,
  KeyFilter,
  KeyTable,
  nonZeroRows,
  scatter,
  sequence,
  shiftFound,
  take,
} from "@millrace/kernels";
import {
  type Finder,
  joinValues,
  keysFor,
  type TableColumn,
  type TableUse,
  tableName,
  takeFound,
  valueBytes,
  wrongKeys,
} from "@millrace/ops";
import type { TableLocations } from "../../runtime/loaded-workflow.ts";
import { readTable } from "../../table/saved-table.ts";
import type { Scanner } from "../../table/scanner.ts";
import type { ScannedBatch } from "../../table/slice-batches.ts";

/** The task's keys may be longer than the table's are on average. */
const KEY_BYTES_MARGIN = 1.25;
/** For each key: its row in the table, its place among the matches, and its part of the filter. */
const MATCH_BYTES = 10;
/** Values are held in pieces, and then joined. */
const VALUE_COPIES = 2;

/** Some of a step's keys, as its table holds them. */
export interface KeyBatch {
  readonly scope: Scope;
  readonly keys: FlatVector;
}

/** A task's keys for one lookup, and how many to make room for. */
export interface TaskKeys {
  readonly batches: AsyncIterable<KeyBatch>;
  readonly expected: number;
}

/** The rows of a table that one task's keys match. */
export class SemiJoin implements Disposable {
  readonly #use: TableUse;
  readonly #budget: number;
  readonly #keys: KeyTable;
  readonly #scope: Scope;
  /** By the number of each key, or -1: its row in the table, and in `#values`. */
  #rows: Int32Array = new Int32Array();
  #places: Int32Array = new Int32Array();
  #matches = 0;
  #values: readonly TableColumn[] = [];

  constructor(arena: Arena, use: TableUse, budget: number) {
    const owner = `part of the table ${quote(tableName(use.table))}`;
    this.#use = use;
    this.#budget = budget;
    this.#keys = new KeyTable(arena, owner, use.table.fields[0].type);
    this.#scope = arena.open(owner);
  }

  get bytes(): number {
    return this.#keys.bytes + this.#scope.bytes;
  }

  /** False if the keys, or the values of their rows, prove too much for the budget. */
  async run(keys: TaskKeys, scanner: Scanner, locations: TableLocations): Promise<boolean> {
    return (await this.#collect(keys)) && this.#match(readTable(scanner, this.#use, locations));
  }

  readonly find: Finder = (scope, keys) => {
    const numbers = this.#keys.find(scope, keysFor(scope, this.#use, keys));
    const values = this.#values.length > 0 ? takeFound(scope, this.#values, gather(scope, this.#places, numbers)) : [];
    return { rows: gather(scope, this.#rows, numbers), values };
  };

  [Symbol.dispose](): void {
    this.#keys[Symbol.dispose]();
    this.#scope[Symbol.dispose]();
  }

  async #collect({ batches, expected }: TaskKeys): Promise<boolean> {
    const { rows, keyBytes, fields } = this.#use.table;
    const allBytes =
      KeyTable.bytesFor(fields[0].type, rows, KEY_BYTES_MARGIN * keyBytes) +
      MATCH_BYTES * rows +
      VALUE_COPIES * valueBytes(this.#use);
    const share = Math.min(this.#budget / allBytes, (expected + KEY_STEP) / rows);
    const mostKeyBytes = Math.floor(KEY_BYTES_MARGIN * share * keyBytes);
    const wanted = this.#keys;
    wanted.reserve(Math.floor(share * rows), mostKeyBytes);
    for await (const { scope, keys } of batches) {
      if (keys.layout === "bytes" && wanted.keyBytes + keys.offsets[keys.length] - keys.offsets[0] > mostKeyBytes)
        return false;
      if (wanted.internSome(scope, keys).length < keys.length) return false;
    }
    return true;
  }

  async #match(table: AsyncIterable<ScannedBatch>): Promise<boolean> {
    using held = this.#scope.fork();
    using scope = held.fork();
    // The slot before the first is for keys that have no number.
    const unmatched = () =>
      this.#scope
        .allocate(Int32Array, 1 + this.#keys.size)
        .fill(-1)
        .subarray(1);
    this.#rows = unmatched();
    if (this.#use.values.length > 0) this.#places = unmatched();
    const filter = new KeyFilter(held, this.#keys.keys());
    const pieces: Vector[][] = this.#use.values.map(() => []);
    let pieceBytes = 0;
    for await (const { columns, ordinal } of table) {
      const matched = this.#matchBatch(scope, filter, elementsOf(scope, columns[0]), ordinal);
      const kept = columns.slice(1).map((column) => flatten(scope, take(scope, column, matched)));
      pieceBytes += sumOf(kept, vectorBytes);
      if (kept.length > 0 && this.bytes + VALUE_COPIES * pieceBytes > this.#budget) return false;
      for (const [at, vector] of kept.entries()) pieces[at].push(concat(held, [vector]));
      scope.reset();
    }
    // A key that matched twice.
    if (countValid(scope, foundFlags(scope, this.#rows)) < this.#matches) throw wrongKeys(this.#use);
    this.#values = joinValues(this.#scope, this.#use, pieces);
    return true;
  }

  /** Notes the matches among the table's rows from `ordinal` on, and gives their positions in the batch. */
  #matchBatch(scope: Scope, filter: KeyFilter, keys: FlatVector, ordinal: number): Int32Array {
    const candidates = filter.candidates(scope, keys);
    const numbers = this.#keys.find(scope, take(scope, keys, candidates));
    const found = nonZeroRows(scope, foundFlags(scope, numbers));
    const [matched, keyNumbers] = [gather(scope, candidates, found), gather(scope, numbers, found)];
    scatter(scope, shiftFound(scope, matched, ordinal, 0), keyNumbers, this.#rows);
    if (this.#use.values.length > 0)
      scatter(scope, sequence(scope, found.length, this.#matches), keyNumbers, this.#places);
    this.#matches += found.length;
    return matched;
  }
}
