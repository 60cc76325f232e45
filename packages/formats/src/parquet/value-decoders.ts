import {
  allocateFixed,
  arrayTypeOf,
  bytesVector,
  Dictionary,
  type DictionaryVector,
  dataError,
  dictionaryVector,
  type FlatVector,
  fixedVector,
  type Scope,
} from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import { ENCODING, nameIn, PHYSICAL } from "./constants.ts";
import { damaged, endsEarly } from "./damage.ts";
import { type ByteArrayReader, DeltaDecoder, deltaLengthReader, deltaPrefixReader } from "./delta-decoders.ts";
import { HybridDecoder, splitPrefixed } from "./hybrid-decoder.ts";
import type { Leaf } from "./schema.ts";
import { fromByteArrays, fromRecords } from "./stored-values.ts";

export type LeafVector = FlatVector | DictionaryVector;

/** Decodes a page's next `present` values, and spreads them over the valid rows if there is a mask. */
export type ValueDecoder = (scope: Scope, present: number, valid: Uint8Array | null) => LeafVector;

function spread(scope: Scope, dense: FlatVector, valid: Uint8Array | null): FlatVector {
  if (!valid) return dense;
  if (dense.layout === "bytes") {
    const offsets = scope.allocate(Int32Array, valid.length + 1);
    kernelsOf(scope).expandOffsets(dense.offsets.byteOffset, valid.byteOffset, valid.length, offsets.byteOffset);
    return bytesVector(dense.type, offsets, dense.bytes, valid);
  }
  const vector = allocateFixed(scope, dense.type, valid.length, valid);
  const [from, to] = [dense.values.byteOffset, vector.values.byteOffset];
  if (dense.values.BYTES_PER_ELEMENT === 4) kernelsOf(scope).expand32(from, valid.byteOffset, valid.length, 0, to);
  else kernelsOf(scope).expand64(from, valid.byteOffset, valid.length, to);
  return vector;
}

function byteArrayDecoder(leaf: Leaf, read: ByteArrayReader): ValueDecoder {
  return (scope, present, valid) => spread(scope, fromByteArrays(scope, leaf, read(scope, present)), valid);
}

function plainDecoder(leaf: Leaf, page: Uint8Array): ValueDecoder {
  const { type, physical, width } = leaf;
  let used = 0;
  if (physical === PHYSICAL.byteArray) {
    const decode = (scope: Scope, present: number, valid: Uint8Array | null = null) => {
      const offsets = scope.allocate(Int32Array, (valid?.length ?? present) + 1);
      offsets[0] = 0;
      const bytes = page.subarray(used);
      const consumed = kernelsOf(scope).decodeByteArrays(
        bytes.byteOffset,
        bytes.length,
        valid?.byteOffset ?? 0,
        offsets.length - 1,
        offsets.byteOffset,
        bytes.byteOffset,
      );
      if (consumed < 0) throw endsEarly();
      used += consumed;
      return bytesVector(type, offsets, bytes, valid);
    };
    return type.kind === "decimal" ? byteArrayDecoder(leaf, decode) : decode;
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
  return (scope, present, valid) => {
    const start = used;
    used += present * width;
    if (used > page.length) throw endsEarly();
    return spread(scope, fromRecords(scope, leaf, page.subarray(start, used)), valid);
  };
}

function streamSplitDecoder(leaf: Leaf, page: Uint8Array): ValueDecoder {
  const total = page.length / leaf.width;
  if (!Number.isInteger(total)) throw endsEarly();
  let used = 0;
  return (scope, present, valid) => {
    if (used + present > total) throw endsEarly();
    const records = scope.allocate(Uint8Array, present * leaf.width);
    kernelsOf(scope).joinStreams(page.byteOffset + used, total, leaf.width, present, records.byteOffset);
    used += present;
    return spread(scope, fromRecords(scope, leaf, records, true), valid);
  };
}

/** A dictionary page's entries, followed by a missing one if the column can have nulls. It takes over `page`, from `scope`. */
export function readDictionary(scope: Scope, leaf: Leaf, page: Uint8Array, count: number): Dictionary {
  if (count > 8 * page.length) throw endsEarly();
  const valid =
    leaf.maxDefinition > 0
      ? scope
          .allocate(Uint8Array, count + 1)
          .fill(1)
          .fill(0, count)
      : null;
  const { type, physical, width } = leaf;
  const arrayType = arrayTypeOf(type);
  if (physical === PHYSICAL.boolean || arrayType?.BYTES_PER_ELEMENT !== width)
    return new Dictionary(plainDecoder(leaf, page)(scope, count, valid) as FlatVector, scope);
  // Numbers are held only once, since a reader of whole rows has every column's dictionary open.
  if (count * width > page.length) throw endsEarly();
  const length = valid?.length ?? count;
  const { byteOffset } = scope.resize(page, length * width).fill(0, count * width);
  return new Dictionary(fixedVector(type, new arrayType(scope.arena.buffer, byteOffset, length), valid), scope);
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
  const { physical, width } = leaf;
  if (encoding === ENCODING.deltaBinaryPacked && (physical === PHYSICAL.int32 || physical === PHYSICAL.int64)) {
    const numbers = new DeltaDecoder(pageScope, page);
    return (scope, present, valid) =>
      spread(scope, fromRecords(scope, leaf, numbers.read(scope, present, width), true), valid);
  }
  if (physical === PHYSICAL.byteArray || physical === PHYSICAL.fixedByteArray) {
    if (encoding === ENCODING.deltaLengthByteArray) return byteArrayDecoder(leaf, deltaLengthReader(pageScope, page));
    if (encoding === ENCODING.deltaByteArray) return byteArrayDecoder(leaf, deltaPrefixReader(pageScope, page));
  }
  if (encoding === ENCODING.byteStreamSplit && width > 0) return streamSplitDecoder(leaf, page);
  throw dataError(
    `Millrace cannot read ${nameIn(PHYSICAL, physical)} values in the encoding ${nameIn(ENCODING, encoding)}. Write the file with another.`,
  );
}
