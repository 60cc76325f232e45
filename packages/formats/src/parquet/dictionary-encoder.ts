import type { Arena, DataType, Dictionary, DictionaryVector, Scope } from "@millrace/core";
import { address, dropMissing, KeyTable, kernelsOf, take, validityOf } from "@millrace/kernels";
import type { ByteBuffer } from "../byte-buffer.ts";
import type { LeafVector } from "./value-decoders.ts";

const STEP_KEYS = 4096;
const MOST_RESERVED_KEYS = 2 ** 18;

/** What each entry of an incoming dictionary is numbered here: -1 until a row uses it. */
interface Renumbering {
  readonly numbers: Int32Array;
  usesMissing: boolean;
}

/** Builds a chunk's dictionary: exactly the distinct values used, in order of first use. */
export class DictionaryEncoder implements Disposable {
  readonly table: KeyTable;

  constructor(arena: Arena, owner: string, type: DataType) {
    this.table = new KeyTable(arena, owner, type);
  }

  /** Appends the int32 index of each row that is present, and returns the rows' validity. */
  encode(scope: Scope, vector: LeafVector, indices: ByteBuffer): Uint8Array | null {
    if (vector.layout === "dictionary") return this.#renumber(scope, vector, indices);
    indices.append(this.table.intern(scope, dropMissing(scope, vector)));
    return vector.valid;
  }

  [Symbol.dispose](): void {
    this.table[Symbol.dispose]();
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
    const { size } = this.table;
    const count = kernels.renumber(rows, length, numbers, size, added.byteOffset, out);
    if (count > 0) {
      const interned = this.table.intern(scope, take(scope, dictionary.entries, added.subarray(0, count)));
      // The kernel took each entry for a new value. Where some were equal or missing, the table's numbers hold.
      if (this.table.size < size + count) {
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
    // Most entries get used, and growing to them step by step would cost as much as hashing them.
    if (entries.length > STEP_KEYS) this.table.reserve(Math.min(entries.length + STEP_KEYS, MOST_RESERVED_KEYS));
    return { numbers: scope.allocate(Int32Array, entries.length).fill(-1), usesMissing: false };
  }
}
