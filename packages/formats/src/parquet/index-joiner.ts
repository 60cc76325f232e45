import { type Dictionary, type DictionaryVector, dictionaryVector, type Scope } from "@millrace/core";

/** Joins the indices of several small pages into one batch, since every step downstream has a cost for each batch. */
export class IndexJoiner implements Disposable {
  rows = 0;
  readonly #scope: Scope;
  #indices: Int32Array | undefined;
  #dictionary: Dictionary | undefined;

  constructor(scope: Scope) {
    this.#scope = scope.fork();
  }

  /** `capacity` is the same in every call, and there must be room. */
  add({ indices, dictionary }: DictionaryVector, capacity: number): void {
    this.#indices ??= this.#scope.allocate(Int32Array, capacity);
    this.#indices.set(indices, this.rows);
    this.#dictionary = dictionary;
    this.rows += indices.length;
  }

  /** The rows so far. They last until the next `add`. */
  take(): DictionaryVector {
    const vector = dictionaryVector(this.#indices!.subarray(0, this.rows), this.#dictionary!);
    this.rows = 0;
    return vector;
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}
