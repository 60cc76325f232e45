// A vocabulary that is written out in the spec. It is no larger than the spec, so it is searched in place.
import {
  type BytesVector,
  type DataType,
  type FlatVector,
  INT64,
  isInteger,
  parseValue,
  quote,
  type Scope,
  typeName,
  usageError,
  type Value,
  vectorOf,
} from "@millrace/core";
import { hashValues } from "@millrace/kernels";
import { encodeTuples } from "../../statistics/tuples.ts";

const EMPTY = -1;

interface Index extends Pick<BytesVector, "offsets" | "bytes"> {
  /** Open addressing: each slot has a rank, or is empty. Its length is a power of two. */
  readonly slots: Int32Array;
}

export class ListedValues {
  readonly values: readonly Value[];
  readonly #type: DataType;
  #index: Index | undefined;

  constructor(name: string, type: DataType, entries: readonly unknown[]) {
    // Later data may have wider integers than the fit's did.
    this.#type = isInteger(type) && type.kind !== "uint64" ? INT64 : type;
    const seen = new Set<string>();
    this.values = entries.map((entry) => {
      const value =
        type.kind === "null" ? (entry as Value) : (parseValue(type, entry) ?? parseValue(this.#type, entry));
      const place = `vocabs for ${quote(name)} has ${JSON.stringify(entry)}`;
      if (value === undefined || value === null)
        throw usageError(`${place}, which is not a value of type ${typeName(type)}. Correct or remove it.`);
      if (seen.size === seen.add(String(type.kind === "float32" ? Math.fround(value as number) : value)).size)
        throw usageError(`${place} twice. Entries must be distinct.`);
      return value;
    });
  }

  /** Each key's position in the list, or -1. */
  find(scope: Scope, vector: FlatVector): Int32Array {
    const ranks = scope.allocate(Int32Array, vector.length).fill(EMPTY);
    if (this.#type.kind === "null") return ranks;
    this.#index ??= this.#build(scope);
    const { slots, offsets, bytes } = this.#index;
    const keys = encodeTuples(scope, [vector]);
    const hashes = hashValues(scope, keys);
    const isAt = (rank: number, row: number): boolean => {
      const length = offsets[rank + 1] - offsets[rank];
      if (length !== keys.offsets[row + 1] - keys.offsets[row]) return false;
      for (let at = 0; at < length; at++)
        if (bytes[offsets[rank] + at] !== keys.bytes[keys.offsets[row] + at]) return false;
      return true;
    };
    for (let row = 0, mask = slots.length - 1; row < ranks.length; row++) {
      let slot = hashes[row] & mask;
      while (slots[slot] !== EMPTY && !isAt(slots[slot], row)) slot = (slot + 1) & mask;
      ranks[row] = slots[slot];
    }
    return ranks;
  }

  #build(owner: Scope): Index {
    using scope = owner.fork();
    const keys = encodeTuples(scope, [vectorOf(scope, this.#type, this.values)]);
    const slots = new Int32Array(2 ** Math.ceil(Math.log2(2 * keys.length + 1))).fill(EMPTY);
    const mask = slots.length - 1;
    for (const [rank, hash] of hashValues(scope, keys).entries()) {
      let slot = hash & mask;
      while (slots[slot] !== EMPTY) slot = (slot + 1) & mask;
      slots[slot] = rank;
    }
    return { slots, offsets: keys.offsets.slice(), bytes: keys.bytes.slice() };
  }
}
