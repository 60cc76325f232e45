import {
  type Arena,
  arrayTypeOf,
  type DataType,
  type Dictionary,
  type FixedArray,
  type FixedVector,
  type FlatVector,
  fixedVector,
  INT32,
  KiB,
  type Scope,
  sumOf,
  type Vector,
  vectorBytes,
} from "@millrace/core";
import { KeyTable } from "./key-table.ts";
import { PairTable } from "./pair-table.ts";
import { flatten, gather, take } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";

/** A larger dictionary is spelt out, since numbering its entries would make the table grow in one large step. */
const MOST_NUMBERED_ENTRIES = 64 * KiB;

function isNumberedWhole({ entries }: Dictionary, mostBytes: number): boolean {
  const bytes = KeyTable.bytesFor(entries.type, entries.length, vectorBytes(entries));
  return entries.length <= MOST_NUMBERED_ENTRIES && bytes <= mostBytes;
}

const viewOf = <Values extends FixedArray>(
  type: new (buffer: ArrayBuffer, byteOffset: number, length: number) => Values,
  { buffer, byteOffset }: FixedArray,
  length: number,
): Values => new type(buffer as ArrayBuffer, byteOffset, length);

/**
 * Numbers the distinct rows of some scalar columns, in their order of arrival. Each key becomes a word of 4 bytes: its
 * own bits, or its number in a table. The first two words are then numbered as a pair, that number with the third
 * word, and so on. No key may be missing, and keys are compared by their bits.
 */
export class GroupTable implements Disposable {
  readonly #types: readonly DataType[];
  /** For each key that is not a word already. */
  readonly #words: readonly (KeyTable | undefined)[];
  /** One for each key after the first. */
  readonly #pairs: readonly PairTable[];
  /** The last pairs' table, or that of the only key. */
  readonly #groups: KeyTable;
  readonly #tables: readonly (KeyTable | PairTable)[];

  constructor(arena: Arena, owner: string, types: readonly DataType[]) {
    const open = (type: DataType) => new KeyTable(arena, owner, type);
    const isOneNumber = types.length === 1 && arrayTypeOf(types[0]) !== undefined;
    this.#types = types;
    this.#words = types.map((type) =>
      isOneNumber || arrayTypeOf(type)?.BYTES_PER_ELEMENT === 4 ? undefined : open(type),
    );
    this.#pairs = types.slice(1).map(() => new PairTable(arena, owner));
    this.#groups = this.#pairs.at(-1)?.table ?? open(isOneNumber ? types[0] : INT32);
    this.#tables = [
      ...this.#words.filter((table) => table !== undefined),
      ...(types.length > 1 ? this.#pairs : [this.#groups]),
    ];
  }

  get size(): number {
    return this.#groups.size;
  }

  get bytes(): number {
    return sumOf(this.#tables, ({ bytes }) => bytes);
  }

  /** Each row's group, adding those that are new. Whole dictionaries, used or not, may take `dictionaryBytes`. */
  intern(scope: Scope, keys: readonly Vector[], dictionaryBytes: number): Int32Array {
    const mostBytes = dictionaryBytes / Math.max(1, this.#words.filter(Boolean).length);
    const words = keys.map((key, at) => this.#wordsOf(scope, key, this.#words[at], mostBytes));
    return this.#number(scope, words, "intern");
  }

  /** Each row's group, or -1 if it has none. */
  find(scope: Scope, keys: readonly FlatVector[]): Int32Array {
    const words = keys.map((key, at) => this.#words[at]?.find(scope, key) ?? (key as FixedVector).values);
    return this.#number(scope, words, "find");
  }

  /** The keys of each group. Nothing more can be added, since the hash slots are freed. */
  seal(scope: Scope): FlatVector[] {
    for (const table of this.#tables) table.seal();
    const words: FixedArray[] = [];
    let rest = (this.#groups.keys() as FixedVector).values;
    for (let at = this.#types.length - 1; at > 0; at--) {
      const [numbers, own] = [0, 32].map((shift) => halvesOf(scope, rest, shift));
      words[at] = own;
      rest = at > 1 ? gather(scope, (this.#pairs[at - 2].table.keys() as FixedVector).values, numbers) : numbers;
    }
    words[0] = rest;
    return this.#types.map((type, at) => {
      const table = this.#words[at];
      if (table) return take(scope, table.keys(), words[at] as Int32Array);
      return fixedVector(type, viewOf(arrayTypeOf(type)!, words[at], words[at].length));
    });
  }

  [Symbol.dispose](): void {
    for (const table of this.#tables) table[Symbol.dispose]();
  }

  #number(scope: Scope, [first, ...others]: readonly FixedArray[], probe: "intern" | "find"): Int32Array {
    if (others.length === 0) return this.#groups[probe](scope, fixedVector(this.#groups.type, first));
    return others.reduce((numbers, words, at) => this.#pairs[at][probe](scope, numbers, words), first) as Int32Array;
  }

  #wordsOf(scope: Scope, key: Vector, table: KeyTable | undefined, mostBytes: number): FixedArray {
    if (!table) return (flatten(scope, key) as FixedVector).values;
    if (key.layout !== "dictionary" || !isNumberedWhole(key.dictionary, mostBytes))
      return table.intern(scope, flatten(scope, key) as FlatVector);
    const { dictionary, indices } = key;
    return gather(
      scope,
      dictionary.derive(table, () => table.intern(dictionary.scope, dictionary.entries)),
      indices,
    );
  }
}

/** The first row of each new group, from what `intern` gave when the table had `known` groups. */
export function firstArrivals(scope: Scope, groups: Int32Array, known: number): Int32Array {
  const rows = scope.allocate(Int32Array, groups.length);
  return rows.subarray(
    0,
    kernelsOf(scope).firstArrivals(address(scope, groups), groups.length, known, rows.byteOffset),
  );
}

function halvesOf(scope: Scope, pairs: FixedArray, shift: number): Int32Array {
  const halves = scope.allocate(Int32Array, pairs.length);
  kernelsOf(scope).shiftWide(address(scope, pairs), pairs.length, shift, halves.byteOffset);
  return halves;
}
