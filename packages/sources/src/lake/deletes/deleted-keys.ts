import {
  type Arena,
  arrayTypeOf,
  type DataType,
  type FlatVector,
  fixedVector,
  INT32,
  type Scope,
  type Vector,
} from "@millrace/core";
import { fillValues, flatten, GroupTable } from "@millrace/kernels";

const OWNER = "the table's equality deletes";

/** A delete's null matches a row's null, so each key is two: whether it is there, and its value or a stand-in. */
function withoutNulls(scope: Scope, keys: readonly Vector[]): FlatVector[] {
  return keys.flatMap((key) => {
    const flat = flatten(scope, key) as FlatVector;
    const present = scope.allocate(Int32Array, flat.length).fill(1);
    if (flat.valid) present.set(flat.valid);
    const standIn = flat.type.kind === "decimal" ? 0n : arrayTypeOf(flat.type) ? 0 : new Uint8Array();
    return [fixedVector(INT32, present), fillValues(scope, flat, standIn)];
  });
}

/** The keys of some equality deletes, each with the last sequence number of the data that it is deleted from. */
export class DeletedKeys implements Disposable {
  readonly #scope: Scope;
  readonly #table: GroupTable;
  #through: Float64Array;

  constructor(arena: Arena, types: readonly DataType[]) {
    this.#scope = arena.open(OWNER);
    this.#table = new GroupTable(
      arena,
      OWNER,
      types.flatMap((type) => [INT32, type]),
    );
    this.#through = this.#scope.allocate(Float64Array, 0);
  }

  get bytes(): number {
    return this.#table.bytes + this.#scope.bytes;
  }

  /** Deletes must be added from the earliest to the latest. */
  add(keys: readonly Vector[], through: number): void {
    using scope = this.#scope.arena.open(OWNER);
    const groups = this.#table.intern(scope, withoutNulls(scope, keys), 0);
    if (this.#table.size > this.#through.length)
      this.#through = this.#scope.resize(this.#through, 2 * this.#table.size);
    for (const group of groups) this.#through[group] = through;
  }

  /** Calls `onDeleted` with each of the rows, of a file with this sequence number, that is deleted. */
  match(keys: readonly Vector[], sequence: number, onDeleted: (row: number) => void): void {
    using scope = this.#scope.arena.open(OWNER);
    const groups = this.#table.find(scope, withoutNulls(scope, keys));
    for (let row = 0; row < groups.length; row++)
      if (groups[row] >= 0 && sequence <= this.#through[groups[row]]) onDeleted(row);
  }

  [Symbol.dispose](): void {
    this.#table[Symbol.dispose]();
    this.#scope[Symbol.dispose]();
  }
}
