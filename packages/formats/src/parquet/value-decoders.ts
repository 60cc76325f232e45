import {
  allocateFixed,
  arrayTypeOf,
  bytesOf,
  bytesVector,
  Dictionary,
  type DictionaryVector,
  dataError,
  dictionaryVector,
  type FixedVector,
  type FlatVector,
  fixedVector,
  type Scope,
  typeName,
} from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import { ENCODING, nameIn, PHYSICAL } from "./constants.ts";
import { damaged } from "./damage.ts";
import { HybridDecoder, splitPrefixed } from "./hybrid-decoder.ts";
import type { Leaf } from "./schema.ts";

export type LeafVector = FlatVector | DictionaryVector;

/** Decodes a page's next `present` values, and spreads them over the valid rows if there is a mask. */
export type ValueDecoder = (scope: Scope, present: number, valid: Uint8Array | null) => LeafVector;

const endsEarly = () => damaged("a page ends before its values do");

function spread(scope: Scope, dense: FixedVector, valid: Uint8Array | null): FixedVector {
  if (!valid) return dense;
  const vector = allocateFixed(scope, dense.type, valid.length, valid);
  const [from, to] = [dense.values.byteOffset, vector.values.byteOffset];
  if (dense.values.BYTES_PER_ELEMENT === 4) kernelsOf(scope).expand32(from, valid.byteOffset, valid.length, 0, to);
  else kernelsOf(scope).expand64(from, valid.byteOffset, valid.length, to);
  return vector;
}

function plainDecoder({ type, physical }: Leaf, page: Uint8Array): ValueDecoder {
  let used = 0;
  if (physical === PHYSICAL.byteArray) {
    return (scope, present, valid) => {
      const offsets = scope.allocate(Int32Array, (valid?.length ?? present) + 1);
      const bytes = page.subarray(used);
      const consumed = kernelsOf(scope).decodeByteArrays(
        bytes.byteOffset,
        bytes.length,
        valid?.byteOffset ?? 0,
        offsets.length - 1,
        offsets.byteOffset,
      );
      if (consumed < 0) throw endsEarly();
      used += consumed;
      return bytesVector(type, offsets, bytes, valid);
    };
  }
  if (physical === PHYSICAL.boolean) {
    return (scope, present, valid) => {
      if (used + present > 8 * page.length) throw endsEarly();
      const dense = allocateFixed(scope, type, present);
      kernelsOf(scope).unpack(page.byteOffset, used, present, 1, dense.values.byteOffset);
      used += present;
      return spread(scope, dense, valid);
    };
  }
  const width = arrayTypeOf(type)?.BYTES_PER_ELEMENT;
  if (!width || physical === PHYSICAL.int96)
    throw dataError(`Millrace cannot read ${typeName(type)} stored as ${nameIn(PHYSICAL, physical)}.`);
  return (scope, present, valid) => {
    if (used + present * width > page.length) throw endsEarly();
    const dense = allocateFixed(scope, type, present);
    bytesOf(dense.values).set(page.subarray(used, used + present * width));
    used += present * width;
    return spread(scope, dense, valid);
  };
}

/** A dictionary page's entries, followed by a missing one if the column can have nulls. */
export function readDictionary(scope: Scope, leaf: Leaf, page: Uint8Array, count: number): Dictionary {
  if (count > 8 * page.length) throw endsEarly();
  const valid =
    leaf.maxDefinition > 0
      ? scope
          .allocate(Uint8Array, count + 1)
          .fill(1)
          .fill(0, count)
      : null;
  return new Dictionary(plainDecoder(leaf, page)(scope, count, valid) as FlatVector, scope);
}

function indexDecoder(pageScope: Scope, page: Uint8Array, dictionary: Dictionary): ValueDecoder {
  const runs = new HybridDecoder(pageScope, page.subarray(1), page[0] ?? 0);
  const size = dictionary.entries.length - (dictionary.entries.valid ? 1 : 0);
  return (scope, present, valid) => {
    const dense = runs.read(scope, present, size);
    if (!valid) return dictionaryVector(dense, dictionary);
    const indices = scope.allocate(Int32Array, valid.length);
    kernelsOf(scope).expand32(dense.byteOffset, valid.byteOffset, valid.length, size, indices.byteOffset);
    return dictionaryVector(indices, dictionary);
  };
}

/** `page` holds the values alone, after the levels. It may be overwritten as it is decoded. */
export function valueDecoder(
  pageScope: Scope,
  leaf: Leaf,
  encoding: number,
  page: Uint8Array,
  dictionary: Dictionary | undefined,
): ValueDecoder {
  if (encoding === ENCODING.plain) return plainDecoder(leaf, page);
  if (encoding === ENCODING.rleDictionary || encoding === ENCODING.plainDictionary) {
    if (!dictionary) throw damaged("a page refers to a dictionary that is not there");
    return indexDecoder(pageScope, page, dictionary);
  }
  if (encoding === ENCODING.rle && leaf.physical === PHYSICAL.boolean) {
    const runs = new HybridDecoder(pageScope, page.length > 0 ? splitPrefixed(page)[0] : page, 1);
    return (scope, present, valid) => spread(scope, fixedVector(leaf.type, runs.read(scope, present, 2)), valid);
  }
  throw dataError(`Millrace cannot read the encoding ${nameIn(ENCODING, encoding)}.`);
}
