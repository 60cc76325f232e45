import type { BytesVector, FlatVector, Scope, Vector } from "@millrace/core";
import { concat, GroupStates, mergePacked } from "@millrace/kernels";
import type { AccumulatedMeasure } from "@millrace/ops";

/** Holds one measure for each key of a table, by the key's number. */
export interface MeasureStore {
  /** Memory that it has agreed to grow by, and not yet taken. */
  readonly promisedBytes?: number;
  grow(keys: number): void;
  /** `keys` is the size of the table, here and below. */
  add(scope: Scope, numbers: Int32Array, inputs: readonly FlatVector[], keys: number): void;
  merge(scope: Scope, numbers: Int32Array, partial: readonly Vector[], keys: number): void;
  /** The measure's cells. */
  seal(keys: number): FlatVector[];
}

/**
 * The states of an accumulator. Rows are added to states of full width. Partial states stay packed as they merge,
 * since a merge sizes its rounds by their packed bytes, which may be many times fewer.
 */
export class KeyStates implements MeasureStore {
  readonly #scope: Scope;
  readonly #measure: AccumulatedMeasure;
  #room = 0;
  #states: GroupStates | undefined;
  #merged: BytesVector | undefined;

  constructor(scope: Scope, measure: AccumulatedMeasure) {
    this.#scope = scope;
    this.#measure = measure;
  }

  get promisedBytes(): number {
    return this.#states || this.#merged ? 0 : this.#room * this.#measure.accumulator.stateBytes;
  }

  grow(keys: number): void {
    if (keys <= this.#room) return;
    this.#states?.makeRoom(keys);
    this.#room = keys;
  }

  add(scope: Scope, numbers: Int32Array, inputs: readonly FlatVector[], keys: number): void {
    const own = this.#measure.inputs.map((at) => inputs[at]);
    this.#measure.accumulator.add(scope, this.#fullStates(keys), numbers, own);
  }

  merge(scope: Scope, numbers: Int32Array, [partial]: readonly Vector[], keys: number): void {
    const { accumulator } = this.#measure;
    const earlier = this.#merged;
    const groups = scope.allocate(Int32Array, numbers.length + (earlier?.length ?? 0));
    groups.set(numbers);
    for (let row = numbers.length; row < groups.length; row++) groups[row] = row - numbers.length;
    const packed = (earlier ? concat(scope, [partial, earlier]) : partial) as BytesVector;
    [this.#merged] = mergePacked(this.#scope, accumulator, packed, groups, keys, (stepScope, states) => [
      accumulator.pack(stepScope, states),
    ]) as BytesVector[];
  }

  seal(keys: number): FlatVector[] {
    const { accumulator } = this.#measure;
    return [this.#merged ?? accumulator.pack(this.#scope, this.#fullStates(keys))];
  }

  #fullStates(keys: number): Uint8Array {
    this.#states ??= new GroupStates(this.#scope, this.#measure.accumulator);
    this.#states.makeRoom(this.#room);
    this.#states.reserve(keys);
    return this.#states.all;
  }
}
