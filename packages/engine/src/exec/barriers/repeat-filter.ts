import { type Arena, KiB, type Scope, sumOf, type Vector, vectorBytes } from "@millrace/core";
import { firstArrivals, GroupTable, slice, take } from "@millrace/kernels";
import type { TaskResources } from "../../runtime/task.ts";

/** Hashing a row takes about this part of the time that sorting and merging it does. */
const LEAST_DROPPED_SHARE = 1 / 8;
/** Repeats are rare among the first rows, so it tries at least this many, and this part of the task's. */
const PROBE = { rows: 256 * KiB, share: 1 / 8 };
/** About what a new key takes in the table, besides its own bytes. */
const KEY_BYTES = 48;
/** A table doubles, and holds its old buckets meanwhile. */
const GROWTH_FACTOR = 3;
/** The part of the budget that one piece's keys may take. */
const STEP_SHARE = 1 / 8;

/**
 * For a stage that wants only the first row with each key, such as Distinct's. It drops rows whose keys it has seen, so
 * that they need not be sorted. It forgets its keys when it is full, and the next stage drops the repeats that it misses.
 */
export class RepeatFilter implements Disposable {
  readonly #arena: Arena;
  readonly #owner: string;
  readonly #keys: readonly number[];
  readonly #probeRows: number;
  #isOn: boolean;
  #table: GroupTable | undefined;
  #rows = 0;
  #dropped = 0;

  /** `keys` are positions among the columns. With none, it lets every row pass. */
  constructor({ arena, tuning: { byHash } }: TaskResources, owner: string, keys: readonly number[], taskRows: number) {
    this.#arena = arena;
    this.#owner = owner;
    this.#keys = keys;
    this.#probeRows = byHash ? Number.POSITIVE_INFINITY : Math.max(PROBE.rows, taskRows * PROBE.share);
    this.#isOn = byHash !== false && keys.length > 0;
  }

  /** What it and the rows' receiver may each take of a grant. It takes nothing once the rows have proved to hardly repeat. */
  shareOf(grantBytes: number): number {
    return grantBytes / (this.#isOn ? 2 : 1);
  }

  /** The rows that may be the first of their groups, in pieces. None may lack a key. */
  *apply(owner: Scope, columns: readonly Vector[], budget: number): Generator<readonly Vector[]> {
    if (!this.#isOn) return yield columns;
    using scope = owner.fork();
    const { length } = columns[0];
    const step = Math.ceil((length * STEP_SHARE * budget) / this.#mostAddedBytes(columns));
    for (let start = 0; start < length; start += step) {
      const piece = columns.map((column) => slice(scope, column, start, Math.min(length, start + step)));
      yield this.#isOn ? this.#firstRows(scope, piece, budget) : piece;
      scope.reset();
    }
  }

  [Symbol.dispose](): void {
    this.#forget();
  }

  /** What the table would gain if every key were new. */
  #mostAddedBytes(columns: readonly Vector[]): number {
    return sumOf(this.#keys, (column) => vectorBytes(columns[column]) + KEY_BYTES * columns[column].length);
  }

  #firstRows(scope: Scope, columns: readonly Vector[], budget: number): readonly Vector[] {
    const keys = this.#keys.map((column) => columns[column]);
    const { length } = keys[0];
    const roomBytes = budget / GROWTH_FACTOR - this.#mostAddedBytes(columns);
    if (roomBytes < 0) return columns;
    if (this.#table && this.#table.bytes > roomBytes) this.#forget();
    this.#table ??= new GroupTable(
      this.#arena,
      this.#owner,
      keys.map(({ type }) => type),
    );
    const known = this.#table.size;
    const rows = firstArrivals(scope, this.#table.intern(scope, keys, roomBytes - this.#table.bytes), known);
    this.#rows += length;
    this.#dropped += length - rows.length;
    this.#isOn = this.#rows < this.#probeRows || this.#dropped >= this.#rows * LEAST_DROPPED_SHARE;
    if (!this.#isOn) this.#forget();
    return rows.length === length ? columns : columns.map((column) => take(scope, column, rows));
  }

  #forget(): void {
    this.#table?.[Symbol.dispose]();
    this.#table = undefined;
  }
}
