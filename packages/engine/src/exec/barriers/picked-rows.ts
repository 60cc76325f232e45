import { type Arena, type FixedVector, fixedVector, INT32, type Scope, type Vector } from "@millrace/core";
import { foundFlags, gather, nonZeroRows, PICK_BYTES_PER_KEY, take } from "@millrace/kernels";
import type { RowPick } from "@millrace/ops";
import { RowBuffer } from "../../exchange/row-buffer.ts";

/** Rows are narrowed down to one for each group once they are this many times as many. */
const MOST_ROWS_PER_GROUP = 3;

/**
 * The rows that a pick may yet take, each after the number of its group. They are gathered and narrowed down in turn,
 * since values that vary in size cannot be replaced where they lie.
 */
export class PickedRows implements Disposable {
  readonly #pick: RowPick;
  readonly #rows: RowBuffer;

  constructor(arena: Arena, owner: string, pick: RowPick) {
    this.#pick = pick;
    this.#rows = new RowBuffer(arena, owner);
  }

  get bytes(): number {
    return this.#rows.bytes + this.#rows.rows * this.#pick.keyCount * PICK_BYTES_PER_KEY;
  }

  /** `columns` are all the barrier's inputs. */
  add(owner: Scope, groupCount: number, groups: Int32Array, columns: readonly Vector[]): void {
    using scope = owner.fork();
    const isDue = (rows: number) => rows >= MOST_ROWS_PER_GROUP * groupCount;
    const given = [fixedVector(INT32, groups), ...this.#pick.inputs.map((at) => columns[at])];
    this.#rows.append(isDue(groups.length) ? this.#narrow(scope, groupCount, given) : given);
    if (isDue(this.#rows.rows)) this.#rows.append(this.#narrow(scope, groupCount, this.#rows.drain(scope)));
  }

  /** The pick's inputs, with a row for each group, by number. */
  seal(scope: Scope, groupCount: number): Vector[] {
    using all = scope.fork();
    const [groups, ...columns] = this.#rows.drain(all);
    const rows = this.#pick.choose(all, (groups as FixedVector<Int32Array>).values, groupCount, columns);
    return columns.map((column) => take(scope, column, rows));
  }

  [Symbol.dispose](): void {
    this.#rows[Symbol.dispose]();
  }

  #narrow(scope: Scope, groupCount: number, [groups, ...columns]: readonly Vector[]): Vector[] {
    const picked = this.#pick.choose(scope, (groups as FixedVector<Int32Array>).values, groupCount, columns);
    const present = nonZeroRows(scope, foundFlags(scope, picked));
    const rows = gather(scope, picked, present);
    return [fixedVector(INT32, present), ...columns.map((column) => take(scope, column, rows))];
  }
}
