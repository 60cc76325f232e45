import type { Dictionary, DictionaryVector, Scope } from "@millrace/core";
import { address, dropMissing, kernelsOf, slice, take, validityOf } from "@millrace/kernels";
import type { ByteBuffer } from "../byte-buffer.ts";
import type { DistinctValues } from "./distinct-values.ts";
import type { LeafVector } from "./value-decoders.ts";

const MOST_EXPECTED = 2 ** 18;

// These follow `numberEntries` among the kernels.
const [SOME_MISSING, SOME_MOVED] = [1, 2];

/** What the entries of an incoming dictionary are numbered here. */
interface Renumbering {
  readonly dictionary: Dictionary;
  /** A byte for each entry: whether a row has used it, and whether it has its number. */
  readonly used: Uint8Array;
  readonly listed: Uint8Array;
  readonly numbers: Int32Array;
  /** All that `numberEntries` has reported. */
  found: number;
}

function startRenumbering(scope: Scope, dictionary: Dictionary): Renumbering {
  const { length } = dictionary.entries;
  const [used, listed] = [scope.zeros(Uint8Array, length + 16), scope.zeros(Uint8Array, length + 16)];
  return { dictionary, used, listed, numbers: scope.allocate(Int32Array, length), found: 0 };
}

/** Builds a chunk's dictionary: exactly the distinct values used. */
export class DictionaryEncoder implements Disposable {
  readonly distinct: DistinctValues;
  /** About how many values will be distinct, if that is known. */
  expected = 0;
  /** Holds the renumbering. The dictionary's own scope would keep one for every chunk that is written from it. */
  #held: Scope | undefined;
  #latest: Renumbering | undefined;

  constructor(distinct: DistinctValues) {
    this.distinct = distinct;
  }

  /** Appends the int32 index of each row that is present, which the buffer may borrow, and returns the rows' validity. */
  encode(scope: Scope, vector: LeafVector, indices: ByteBuffer): Uint8Array | null {
    if (vector.layout === "dictionary") return this.#renumber(scope, vector, indices);
    indices.borrow(this.distinct.intern(scope, dropMissing(scope, vector), this.expected));
    return vector.valid;
  }

  [Symbol.dispose](): void {
    this.distinct[Symbol.dispose]();
    this.#held?.[Symbol.dispose]();
  }

  #renumberingOf(scope: Scope, dictionary: Dictionary): Renumbering {
    if (this.#latest?.dictionary === dictionary) return this.#latest;
    this.#held ??= scope.fork();
    this.#held.reset();
    this.#latest = startRenumbering(this.#held, dictionary);
    return this.#latest;
  }

  /** Hashes each entry once, when a row first uses it. While entries keep their positions, the indices are only copied. */
  #renumber(scope: Scope, vector: DictionaryVector, indices: ByteBuffer): Uint8Array | null {
    const { dictionary, length } = vector;
    const kernels = kernelsOf(scope);
    const state = this.#renumberingOf(scope, dictionary);
    let rows = address(scope, vector.indices);
    kernels.markUsed(rows, length, state.used.byteOffset, dictionary.entries.length);
    this.#numberNewEntries(scope, vector, state);
    const out = indices.reserve(4 * length);
    const valid = state.found & SOME_MISSING ? validityOf(scope, vector) : null;
    if (state.found & SOME_MOVED) {
      kernels.gather(state.numbers.byteOffset, 4, rows, length, out);
      rows = out;
    }
    if (valid) indices.length += 4 * kernels.compact(rows, 4, valid.byteOffset, length, out);
    else if (rows === out) indices.length += 4 * length;
    else indices.borrow(vector.indices);
    return valid;
  }

  #numberNewEntries(scope: Scope, { dictionary: { entries }, length }: DictionaryVector, state: Renumbering): void {
    const kernels = kernelsOf(scope);
    const added = scope.allocate(Int32Array, Math.min(length, entries.length));
    const count = kernels.listNewlyUsed(
      state.used.byteOffset,
      state.listed.byteOffset,
      entries.length,
      added.byteOffset,
    );
    if (count === 0) return;
    const [first, end] = [added[0], added[count - 1] + 1];
    const values =
      end - first === count ? slice(scope, entries, first, end) : take(scope, entries, added.subarray(0, count));
    // Most entries get used.
    const numbers =
      this.distinct.adopt(scope, values) ??
      this.distinct.intern(scope, values, Math.min(entries.length, MOST_EXPECTED));
    state.found |= kernels.numberEntries(added.byteOffset, numbers.byteOffset, count, state.numbers.byteOffset);
  }
}
