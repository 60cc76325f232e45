import type { Arena, FlatVector, Scope, Vector } from "@millrace/core";
import { address, compareValues, concat, kernelsOf, slice } from "@millrace/kernels";

/** A batch of sorted rows, in its three parts. */
export interface GroupCut {
  /** More rows of the group that the batch before left open. */
  readonly continued?: readonly Vector[];
  /** The groups that both start and end in the batch. Group `i` is rows `bounds[i]` up to `bounds[i + 1]`. */
  readonly whole?: { readonly columns: readonly Vector[]; readonly bounds: Int32Array };
  /** The batch's last group, if it starts here. The group that was open has then ended. */
  readonly opened?: readonly Vector[];
}

/** Cuts batches of sorted rows at the ends of their groups. It remembers the key of the last. */
export class GroupCutter implements Disposable {
  readonly #keys: readonly number[];
  readonly #scope: Scope;
  #openKey: readonly FlatVector[] | undefined;

  /** `keys` are the positions of the columns that a group's rows agree in. */
  constructor(arena: Arena, owner: string, keys: readonly number[]) {
    this.#keys = keys;
    this.#scope = arena.open(owner);
  }

  cut(scope: Scope, columns: readonly Vector[], bounds: Int32Array): GroupCut {
    const part = (start: number, end: number) => columns.map((column) => slice(scope, column, start, end));
    const keys = this.#keys.map((at) => columns[at] as FlatVector);
    const continues = this.#openKey?.every((key, at) => compareValues(key, 0, keys[at], 0) === 0);
    const continued = continues ? part(0, bounds[1]) : undefined;
    const starts = bounds.subarray(continues ? 1 : 0, -1);
    if (starts.length === 0) return { continued };
    const [first, last] = [starts[0], starts.at(-1)!];
    this.#scope.reset();
    this.#openKey = keys.map((key) => concat(this.#scope, [slice(scope, key, last, last + 1)]) as FlatVector);
    const shifted = scope.allocate(Int32Array, starts.length);
    kernelsOf(scope).shiftOffsets(address(scope, starts), starts.length, -first, shifted.byteOffset);
    const whole = last > first ? { columns: part(first, last), bounds: shifted } : undefined;
    return { continued, whole, opened: part(last, columns[0].length) };
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}
