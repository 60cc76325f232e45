import { dataError, type FlatVector, type Scope, sumOf } from "@millrace/core";
import { sequence, slice, take } from "@millrace/kernels";
import { type Pending, pendingAll } from "../link/pending.ts";
import type { Resident, Workspace } from "../workspace.ts";
import { requestAnswers } from "./answers.ts";
import { type Piece, piecesOf } from "./batch.ts";
import { HashTable, hasLongKey, keyBatch, loadOf, tableBytesFor } from "./hash-table.ts";

/** A table in the host's memory. */
export interface HostTable {
  /** Distinct, and the most frequent first. */
  readonly keys: FlatVector;
  /** Each key's row, or -1. */
  find(scope: Scope, keys: FlatVector): Int32Array;
}

const bytesFor = (keys: FlatVector, part: Piece): number => tableBytesFor(loadOf(keys, part));

/** The most rows from `start` on that a table of this size holds. It stops at a long key. */
function partFrom(keys: FlatVector, start: number, mostBytes: number): Piece {
  let [end, beyond] = [start, keys.length + 1];
  while (end + 1 < beyond) {
    const tried = Math.floor((end + beyond) / 2);
    const fits = bytesFor(keys, { start, end: tried }) <= mostBytes && !hasLongKey(keys, { start: end, end: tried });
    if (fits) end = tried;
    else beyond = tried;
  }
  return { start, end };
}

/**
 * Keeps as much of a table's head on the device as its allowance holds. The host answers for the tail. A head that
 * outgrows a buffer is split by rows, so that the frequent keys are all found in the first part.
 */
export class GpuLookup implements Resident {
  readonly bytes: number;
  readonly #workspace: Workspace;
  readonly #host: HostTable;
  readonly #parts: Piece[] = [];
  readonly #hasTail: boolean;
  #tables: HashTable[] = [];

  constructor(workspace: Workspace, host: HostTable, allowanceBytes: number) {
    const { keys } = host;
    const held = () => sumOf(this.#parts, (part) => bytesFor(keys, part));
    let end = 0;
    while (end < keys.length) {
      const part = partFrom(keys, end, Math.min(allowanceBytes - held(), workspace.tableBytes));
      if (part.end === end) break;
      this.#parts.push(part);
      end = part.end;
    }
    this.#hasTail = end < keys.length;
    if (this.#hasTail) workspace.spills++;
    this.bytes = held();
    this.#workspace = workspace;
    this.#host = host;
  }

  /** The keys must stay as they are until the answer has been asked for. */
  async find(scope: Scope, keys: FlatVector): Promise<Pending<Int32Array>> {
    const workspace = this.#workspace;
    if (this.#tables.length < this.#parts.length) await this.#upload(scope);
    const rows = scope.allocate(Int32Array, keys.length);
    // A piece with a long key is left to the host, and parts those around it.
    const runs: Piece[][] = [[]];
    for (const piece of piecesOf(keys, workspace.batchBytes)) {
      if (this.#tables.length > 0 && !hasLongKey(keys, piece)) runs.at(-1)!.push(piece);
      else {
        rows.fill(-1, piece.start, piece.end);
        runs.push([]);
      }
    }
    const answers = await requestAnswers(workspace, this, runs, rows, async (piece, results, firstRow) => {
      const batch = keyBatch({ values: keys, weights: null }, piece);
      for (const [at, table] of this.#tables.entries()) await table.find(batch, results, firstRow, at === 0);
    });
    return pendingAll(answers, () => (runs.length > 1 || this.#hasTail ? this.#askHost(scope, keys, rows) : rows));
  }

  async evict(): Promise<void> {
    for (const table of this.#tables.splice(0)) table[Symbol.dispose]();
    this.#workspace.forget(this);
  }

  /** A lookup table is a count table in which each key weighs its row number plus one. */
  async #upload(scope: Scope): Promise<void> {
    const workspace = this.#workspace;
    const all = this.#host.keys;
    for (const part of this.#parts.slice(this.#tables.length)) {
      // Filled before it is listed, so that running out of the host's memory leaves no table half full.
      const table = new HashTable(
        workspace,
        this,
        loadOf(all, part),
        await workspace.allocate(bytesFor(all, part), this),
      );
      try {
        await this.#fill(scope, table, part);
      } catch (error) {
        table[Symbol.dispose]();
        throw error;
      }
      this.#tables.push(table);
    }
  }

  async #fill(scope: Scope, table: HashTable, part: Piece): Promise<void> {
    const keys = slice(scope, this.#host.keys, part.start, part.end);
    for (const { start, end } of piecesOf(keys, this.#workspace.batchBytes)) {
      using temporary = scope.fork();
      const { buffer, byteOffset, length } = sequence(temporary, end - start, part.start + start + 1);
      const some = { values: slice(temporary, keys, start, end), weights: new Uint32Array(buffer, byteOffset, length) };
      const whole = { start: 0, end: length };
      await table.add(keyBatch(some, whole), loadOf(some.values, whole));
    }
    await table.measure();
    // The weights of a key that came twice would add up to another key's row.
    if (table.load.keys !== keys.length) throw dataError("A vocabulary holds a key twice. Fit the workflow again.");
  }

  #askHost(scope: Scope, keys: FlatVector, rows: Int32Array): Int32Array {
    using temporary = scope.fork();
    const unknown = temporary.allocate(Int32Array, rows.length);
    let count = 0;
    for (let at = 0; at < rows.length; at++) if (rows[at] < 0) unknown[count++] = at;
    const answers = this.#host.find(temporary, take(temporary, keys, unknown.subarray(0, count)));
    for (let at = 0; at < count; at++) rows[unknown[at]] = answers[at];
    return rows;
  }
}
