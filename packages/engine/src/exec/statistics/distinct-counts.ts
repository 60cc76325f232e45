import { type Arena, FLOAT64, type FlatVector, fixedVector, type Scope } from "@millrace/core";
import { concat, type Weighted } from "@millrace/kernels";

/** A count, and an offset if the key is a byte array. */
const ROW_BYTES = 12;

const keyBytes = (keys: FlatVector): number =>
  keys.layout === "bytes" ? keys.offsets[keys.length] - keys.offsets[0] : keys.values.byteLength;

/** Stands in for `KeyCounts` where a device has finished the counting, so that no key is hashed a second time. */
export class DistinctCounts implements Disposable {
  size = 0;
  /** With the copy that `seal` makes. */
  bytes = 0;
  readonly #pieces: Scope;
  readonly #sealed: Scope;
  readonly #keys: FlatVector[] = [];
  readonly #weights: Uint32Array[] = [];

  constructor(arena: Arena, owner: string) {
    this.#pieces = arena.open(owner);
    this.#sealed = arena.open(owner);
  }

  makeRoom(keys: FlatVector, _newKeys: number, mostBytes: number): boolean {
    // One array cannot hold more bytes of keys.
    return this.size === 0 || this.#bytesWith(keys) <= Math.min(mostBytes, 2 ** 31);
  }

  /** No key may be missing, or be in another call. */
  add(_scope: Scope, { values, weights }: Weighted): { rows: number; missing: number } {
    const copy = this.#pieces.allocate(Uint32Array, values.length);
    copy.set(weights!);
    this.#weights.push(copy);
    this.#keys.push(concat(this.#pieces, [values]) as FlatVector);
    this.size += values.length;
    this.bytes = this.#bytesWith(values);
    return { rows: values.length, missing: 0 };
  }

  /** The keys and their counts, in no order. There must be some. */
  seal(): FlatVector[] {
    const keys = concat(this.#sealed, this.#keys) as FlatVector;
    const counts = this.#sealed.allocate(Float64Array, this.size);
    let row = 0;
    for (const weights of this.#weights) {
      counts.set(weights, row);
      row += weights.length;
    }
    this.#pieces.reset();
    return [keys, fixedVector(FLOAT64, counts)];
  }

  [Symbol.dispose](): void {
    this.#pieces[Symbol.dispose]();
    this.#sealed[Symbol.dispose]();
  }

  #bytesWith(keys: FlatVector): number {
    return this.bytes + 2 * (keyBytes(keys) + ROW_BYTES * keys.length);
  }
}
