import type { Dictionary, DictionaryVector, Scope } from "@millrace/core";
import { address, dropMissing, kernelsOf, take, validityOf } from "@millrace/kernels";
import type { ByteBuffer } from "../byte-buffer.ts";
import type { DistinctValues } from "./distinct-values.ts";
import type { LeafVector } from "./value-decoders.ts";

const MOST_EXPECTED = 2 ** 18;

/** What each entry of an incoming dictionary is numbered here: -1 until a row uses it. */
interface Renumbering {
  readonly numbers: Int32Array;
  usesMissing: boolean;
}

/** Builds a chunk's dictionary: exactly the distinct values used, in order of first use. */
export class DictionaryEncoder implements Disposable {
  readonly distinct: DistinctValues;
  /** About how many values will be distinct, if that is known. */
  expected = 0;

  constructor(distinct: DistinctValues) {
    this.distinct = distinct;
  }

  /** Appends the int32 index of each row that is present, and returns the rows' validity. */
  encode(scope: Scope, vector: LeafVector, indices: ByteBuffer): Uint8Array | null {
    if (vector.layout === "dictionary") return this.#renumber(scope, vector, indices);
    indices.append(this.distinct.intern(scope, dropMissing(scope, vector), this.expected));
    return vector.valid;
  }

  [Symbol.dispose](): void {
    this.distinct[Symbol.dispose]();
  }

  /** Hashes each entry once, when a row first uses it. Every other row costs one array lookup. */
  #renumber(scope: Scope, vector: DictionaryVector, indices: ByteBuffer): Uint8Array | null {
    const { dictionary, length } = vector;
    const kernels = kernelsOf(scope);
    const state = dictionary.derive(this, () => this.#start(dictionary));
    const [rows, numbers, out] = [
      address(scope, vector.indices),
      state.numbers.byteOffset,
      indices.reserve(4 * length),
    ];
    const added = scope.allocate(Int32Array, Math.min(length, state.numbers.length));
    const { size } = this.distinct;
    const count = kernels.renumber(rows, length, numbers, size, added.byteOffset, out);
    if (count > 0) {
      const entries = take(scope, dictionary.entries, added.subarray(0, count));
      // Most entries get used.
      const interned = this.distinct.intern(scope, entries, Math.min(dictionary.entries.length, MOST_EXPECTED));
      // The kernel took each entry for a new value. Where some were equal or missing, the true numbers replace its own.
      if (this.distinct.size < size + count) {
        for (let at = interned.indexOf(-1); at >= 0; at = interned.indexOf(-1, at)) {
          interned[at] = 0;
          state.usesMissing = true;
        }
        kernels.scatter(interned.byteOffset, added.byteOffset, count, numbers);
        kernels.gather(numbers, 4, rows, length, out);
      }
    }
    const valid = state.usesMissing ? validityOf(scope, vector) : null;
    indices.length += 4 * (valid ? kernels.compact(out, 4, valid.byteOffset, length, out) : length);
    return valid;
  }

  #start({ entries, scope }: Dictionary): Renumbering {
    return { numbers: scope.allocate(Int32Array, entries.length).fill(-1), usesMissing: false };
  }
}
