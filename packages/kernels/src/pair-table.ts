import { type Arena, type FixedArray, fixedVector, INT64, type Scope } from "@millrace/core";
import { KeyTable } from "./key-table.ts";
import { gather, scatter } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";

/** A longer array would miss the processor's cache as the hash table does. */
const MOST_INDEX_BITS = 18;
/** Clearing the array must not take longer than hashing the rows would. */
const MOST_ENTRIES_PER_ROW = 8;

/**
 * Numbers pairs of 4-byte words in their order of arrival. Where the words are small, as codes and numbered keys are,
 * an array indexed by the pair remembers the numbers, and only a pair's first row is hashed.
 */
export class PairTable implements Disposable {
  readonly table: KeyTable;
  readonly #scope: Scope;
  /** -1 for pairs that it has not seen. */
  #known: Int32Array | undefined;
  #bits = [0, 0];

  constructor(arena: Arena, owner: string) {
    this.table = new KeyTable(arena, owner, INT64);
    this.#scope = arena.open(owner);
  }

  get bytes(): number {
    return this.table.bytes + this.#scope.bytes;
  }

  /** Each pair's number, or -1 if it is unknown. */
  find(scope: Scope, first: FixedArray, second: FixedArray): Int32Array {
    return this.table.find(scope, paired(scope, first, second));
  }

  /** Each pair's number, adding those that are new. */
  intern(scope: Scope, first: FixedArray, second: FixedArray): Int32Array {
    const { length } = first;
    const kernels = kernelsOf(scope);
    const words = [address(scope, first), address(scope, second)] as const;
    const known = this.#arrayFor(
      words.map((at) => kernels.bitsUsed(at, length)),
      length,
    );
    if (!known) return this.table.intern(scope, paired(scope, first, second));
    const indices = scope.allocate(Int32Array, length);
    kernels.joinSmallWords(...words, length, this.#bits[1], indices.byteOffset);
    const numbers = gather(scope, known, indices);
    const listed = scope.allocate(Int32Array, length);
    const rows = listed.subarray(0, kernels.negativeRows(numbers.byteOffset, length, listed.byteOffset));
    const found = this.table.intern(scope, paired(scope, gather(scope, first, rows), gather(scope, second, rows)));
    scatter(scope, found, rows, numbers);
    scatter(scope, found, gather(scope, indices, rows), known);
    return numbers;
  }

  /** Frees all but the pairs themselves. */
  seal(): void {
    this.table.seal();
    this.#scope.reset();
  }

  [Symbol.dispose](): void {
    this.table[Symbol.dispose]();
    this.#scope[Symbol.dispose]();
  }

  /** The array for words of these sizes, if one pays. It starts again whenever a word grows. */
  #arrayFor(usedBits: readonly number[], rows: number): Int32Array | undefined {
    const bits = usedBits.map((used, at) => Math.max(used, this.#bits[at]));
    if (bits.some((each, at) => each > this.#bits[at])) {
      [this.#bits, this.#known] = [bits, undefined];
      this.#scope.reset();
    }
    const entries = 2 ** (bits[0] + bits[1]);
    if (entries <= Math.min(2 ** MOST_INDEX_BITS, MOST_ENTRIES_PER_ROW * rows))
      this.#known ??= this.#scope.allocate(Int32Array, entries).fill(-1);
    return this.#known;
  }
}

function paired(scope: Scope, first: FixedArray, second: FixedArray) {
  const pairs = scope.allocate(BigInt64Array, first.length);
  kernelsOf(scope).pairWords(address(scope, first), address(scope, second), first.length, pairs.byteOffset);
  return fixedVector(INT64, pairs);
}
