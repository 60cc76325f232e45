import {
  type Arena,
  type DataType,
  type Dictionary,
  type DictionaryVector,
  type FixedVector,
  fixedVector,
  INT32,
  type Scope,
} from "@millrace/core";
import { dropMissing, gather, KeyTable, kernelsOf, take, validityOf } from "@millrace/kernels";
import type { LeafVector } from "./value-decoders.ts";

const STEP_KEYS = 4096;
const MOST_RESERVED_KEYS = 2 ** 18;

/** What each entry of an incoming dictionary is numbered here: -1 until a row uses it. */
interface Renumbering {
  readonly numbers: Int32Array;
  usesMissing: boolean;
}

export interface Encoded {
  /** For the rows that are present. */
  readonly indices: Int32Array;
  readonly valid: Uint8Array | null;
}

/** Builds a chunk's dictionary: exactly the distinct values used, in order of first use. */
export class DictionaryEncoder implements Disposable {
  readonly table: KeyTable;

  constructor(arena: Arena, owner: string, type: DataType) {
    this.table = new KeyTable(arena, owner, type);
  }

  encode(scope: Scope, vector: LeafVector): Encoded {
    if (vector.layout === "dictionary") return this.#renumber(scope, vector);
    return { indices: this.table.intern(scope, dropMissing(scope, vector)), valid: vector.valid };
  }

  [Symbol.dispose](): void {
    this.table[Symbol.dispose]();
  }

  /** Hashes each entry once, when a row first uses it. Every other row costs one array lookup. */
  #renumber(scope: Scope, vector: DictionaryVector): Encoded {
    const { dictionary, length } = vector;
    const kernels = kernelsOf(scope);
    const state = dictionary.derive(this, () => this.#start(dictionary));
    const indices = gather(scope, state.numbers, vector.indices);
    const unknown = scope.allocate(Int32Array, length);
    const count = kernels.negativeRows(indices.byteOffset, length, unknown.byteOffset);
    if (count > 0) {
      const entries = gather(scope, vector.indices, unknown.subarray(0, count));
      const numbers = this.table.intern(scope, take(scope, dictionary.entries, entries));
      for (let at = dictionary.entries.valid ? numbers.indexOf(-1) : -1; at >= 0; at = numbers.indexOf(-1, at)) {
        numbers[at] = 0;
        state.usesMissing = true;
      }
      kernels.scatter(numbers.byteOffset, entries.byteOffset, count, state.numbers.byteOffset);
      kernels.scatter(numbers.byteOffset, unknown.byteOffset, count, indices.byteOffset);
    }
    const valid = state.usesMissing ? validityOf(scope, vector) : null;
    return {
      indices: (dropMissing(scope, fixedVector(INT32, indices, valid)) as FixedVector<Int32Array>).values,
      valid,
    };
  }

  #start({ entries, scope }: Dictionary): Renumbering {
    // Most entries get used, and growing to them step by step would cost as much as hashing them.
    if (entries.length > STEP_KEYS) this.table.reserve(Math.min(entries.length + STEP_KEYS, MOST_RESERVED_KEYS));
    return { numbers: scope.allocate(Int32Array, entries.length).fill(-1), usesMissing: false };
  }
}
