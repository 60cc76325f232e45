import type { FlatVector, Scope } from "@millrace/core";
import { sequence, slice, take } from "@millrace/kernels";
import type { Resident, Workspace } from "../workspace.ts";
import { type Piece, piecesOf } from "./batch.ts";
import { HashTable, hasLongKey, keyBatch, loadOf, tableBytesFor } from "./hash-table.ts";

/** A table in the host's memory. */
export interface HostTable {
  /** Distinct, and the most frequent first. */
  readonly keys: FlatVector;
  /** Each key's row, or -1. */
  find(scope: Scope, keys: FlatVector): Int32Array;
}

/** Keeps as much of a table's head on the device as its allowance holds. The host answers for the tail. */
export class GpuLookup implements Resident {
  readonly bytes: number;
  readonly #workspace: Workspace;
  readonly #host: HostTable;
  readonly #head: FlatVector;
  #table: HashTable | undefined;

  constructor(workspace: Workspace, scope: Scope, host: HostTable, allowanceBytes: number) {
    const { keys } = host;
    const bytesFor = (end: number) => tableBytesFor(loadOf(keys, { start: 0, end }));
    let end = keys.length;
    while (end > 0 && (bytesFor(end) > allowanceBytes || hasLongKey(keys, { start: 0, end })))
      end = Math.floor(end * 0.8);
    if (end < keys.length) workspace.spills++;
    this.bytes = bytesFor(end);
    this.#workspace = workspace;
    this.#host = host;
    this.#head = slice(scope, keys, 0, end);
  }

  async find(scope: Scope, keys: FlatVector): Promise<Int32Array> {
    const table = this.#table ?? (await this.#upload(scope));
    const rows = scope.allocate(Int32Array, keys.length).fill(-1);
    // A piece with a long key is left to the host, and parts those around it.
    const runs: Piece[][] = [[]];
    for (const piece of piecesOf(keys, this.#workspace.batchBytes)) {
      if (hasLongKey(keys, piece)) runs.push([]);
      else runs.at(-1)!.push(piece);
    }
    for (const pieces of runs) await table.find(keys, pieces, rows);
    if (runs.length > 1 || this.#head.length < this.#host.keys.length) this.#askHost(scope, keys, rows);
    return rows;
  }

  async evict(): Promise<void> {
    this.#table?.[Symbol.dispose]();
    this.#table = undefined;
    this.#workspace.forget(this);
  }

  /** A lookup table is a count table in which each key weighs its row number plus one. */
  async #upload(scope: Scope): Promise<HashTable> {
    const head = this.#head;
    const block = await this.#workspace.allocate(this.bytes, this);
    this.#table = new HashTable(this.#workspace, this, loadOf(head, { start: 0, end: head.length }), block);
    for (const { start, end } of piecesOf(head, this.#workspace.batchBytes)) {
      using temporary = scope.fork();
      const { buffer, byteOffset, length } = sequence(temporary, end - start, start + 1);
      const keys = { values: slice(temporary, head, start, end), weights: new Uint32Array(buffer, byteOffset, length) };
      const all = { start: 0, end: length };
      await this.#table.add(keyBatch(keys, all), loadOf(keys.values, all));
    }
    return this.#table;
  }

  #askHost(scope: Scope, keys: FlatVector, rows: Int32Array): void {
    using temporary = scope.fork();
    const unknown = temporary.allocate(Int32Array, rows.length);
    let count = 0;
    for (let at = 0; at < rows.length; at++) if (rows[at] < 0) unknown[count++] = at;
    const answers = this.#host.find(temporary, take(temporary, keys, unknown.subarray(0, count)));
    for (let at = 0; at < count; at++) rows[unknown[at]] = answers[at];
  }
}
