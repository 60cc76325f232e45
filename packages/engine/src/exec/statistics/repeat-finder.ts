import type { Arena, FlatVector, Scope, Vector } from "@millrace/core";
import { compareValues, concat, flatten, slice } from "@millrace/kernels";
import { keyChanges } from "@millrace/ops";

/** Looks through batches of sorted keys for one that comes twice. */
export class RepeatFinder implements Disposable {
  readonly #scope: Scope;
  #last: FlatVector | undefined;

  constructor(arena: Arena, owner: string) {
    this.#scope = arena.open(owner);
  }

  /** Takes the next batch. Gives its first row whose key is that of the row before it, or -1. */
  add(keys: FlatVector): number {
    const scope = this.#scope;
    if (this.#last && compareValues(this.#last, 0, keys, 0) === 0) return 0;
    const row = keyChanges(scope, [keys]).indexOf(0);
    scope.reset();
    this.#last = concat(scope, [slice(scope, keys, keys.length - 1, keys.length)]) as FlatVector;
    return row;
  }

  /** As `add`, but gives whether no value is missing or has come before. */
  addIfKeys(values: Vector): boolean {
    using scope = this.#scope.fork();
    const keys = flatten(scope, values) as FlatVector;
    return !keys.valid?.includes(0) && this.add(keys) < 0;
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}
