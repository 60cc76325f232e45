// Several scalars as one binary key, whose byte order is the order of the tuples. It is part of the saved format.
// Each part starts with a marker:
//   integer   ZERO + n (ZERO - 1 - n if negative), then its n significant bytes, big-endian. Width plays no part.
//   float     FLOAT, then the float64's 8 bytes, big-endian, changed so that they sort
//   bytes     BYTES, then the bytes, with 0 and 1 written as 1 1 and 1 2, then 0
//   missing   MISSING alone
//   a number of later data that the fitted type cannot hold: UNKNOWN alone, which no saved key has

import {
  allocateFixed,
  arrayTypeOf,
  BINARY,
  type BytesVector,
  bytesVector,
  type DataType,
  type FixedVector,
  type FlatVector,
  isFloat,
  isNested,
  plainColumn,
  quote,
  type Scope,
  typeName,
  usageError,
  type Vector,
} from "@millrace/core";
import { checkOffset, flatten } from "@millrace/kernels";
import { fittedTypeOf } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import { keysAsFitted } from "../graph/keys.ts";
import type { Column } from "../graph/nodes.ts";
import { wordsOf } from "./numbers.ts";

const ZERO = 0x10;
const FLOAT = 0x20;
const BYTES = 0x30;
const UNKNOWN = 0xfe;
const MISSING = 0xff;
const SIGN = 1 << 31;

const float = new Float64Array(1);
const floatWords = new Int32Array(float.buffer);

const significantBytes = (word: number) => (39 - Math.clz32(word)) >> 3;

/** Writes a row's value at `at`, and returns where it ends. */
type PartWriter = (row: number, at: number) => number;

function writeWords(out: Uint8Array, start: number, high: number, low: number, bytes: number): number {
  let at = start;
  for (let byte = bytes - 1; byte >= 0; byte--) out[at++] = (byte > 3 ? high : low) >>> (8 * (byte & 3));
  return at;
}

function integerWriter({ values }: FixedVector, out: Uint8Array): PartWriter {
  const words = wordsOf(values);
  const wide = values.BYTES_PER_ELEMENT === 8;
  const signed = values instanceof Int32Array || values instanceof BigInt64Array;
  return (row, at) => {
    const low = words[wide ? 2 * row : row];
    const sign = signed ? words[wide ? 2 * row + 1 : row] >> 31 : 0;
    const high = wide ? words[2 * row + 1] : sign;
    const bytes = high === sign ? significantBytes(low ^ sign) : 4 + significantBytes(high ^ sign);
    out[at] = ZERO + (bytes ^ sign);
    return writeWords(out, at + 1, high, low, bytes);
  };
}

function floatWriter({ values }: FixedVector, out: Uint8Array): PartWriter {
  return (row, at) => {
    // Adding zero turns -0 into 0.
    float[0] = (values[row] as number) + 0;
    const sign = floatWords[1] >> 31;
    out[at] = FLOAT;
    return writeWords(out, at + 1, floatWords[1] ^ (sign | SIGN), floatWords[0] ^ sign, 8);
  };
}

/** A decimal is in two's complement, so its top bit is flipped to make it sort. */
const firstByteFlip = ({ kind }: DataType) => (kind === "decimal" ? 0x80 : 0);

function bytesWriter({ offsets, bytes, type }: BytesVector, out: Uint8Array): PartWriter {
  const firstFlip = firstByteFlip(type);
  return (row, start) => {
    let at = start;
    out[at++] = BYTES;
    for (let from = offsets[row], end = offsets[row + 1], flip = firstFlip; from < end; from++, flip = 0) {
      const byte = bytes[from] ^ flip;
      if (byte <= 1) out[at++] = 1;
      out[at++] = byte <= 1 ? byte + 1 : byte;
    }
    out[at] = 0;
    return at + 1;
  };
}

export interface TupleOptions {
  /** Which tuples are themselves missing: none (the default), those with any part missing, or with all. */
  readonly missingIf?: "never" | "any" | "all";
  /** The type that each part had at the fit. By default, its own. */
  readonly fittedTypes?: readonly DataType[];
}

/** One key for each row of some scalar columns. Missing parts sort last. */
export function encodeTuples(scope: Scope, vectors: readonly Vector[], options: TupleOptions = {}): BytesVector {
  const given = vectors.map((vector) => flatten(scope, vector) as FlatVector);
  const parts = given.map((part, at) => keysAsFitted(scope, part, options.fittedTypes?.[at] ?? part.type));
  const { length } = parts[0];
  let most = 0;
  for (const part of parts)
    most += part.layout === "fixed" ? 9 * length : 2 * (length + part.offsets[length] - part.offsets[0]);
  const out = scope.allocate(Uint8Array, checkOffset(most));
  const offsets = scope.allocate(Int32Array, length + 1);
  const writers = parts.map((part) =>
    part.layout === "bytes" ? bytesWriter(part, out) : (isFloat(part.type) ? floatWriter : integerWriter)(part, out),
  );
  const masks = parts.map(({ valid }) => valid);
  const tooMany = { never: parts.length + 1, any: 1, all: parts.length }[options.missingIf ?? "never"];
  const valid = masks.filter(Boolean).length >= tooMany ? scope.allocate(Uint8Array, length) : null;
  let at = 0;
  offsets[0] = 0;
  for (let row = 0; row < length; row++) {
    let missing = 0;
    for (let part = 0; part < writers.length; part++) {
      if (masks[part]?.[row] === 0) {
        const isMissing = given[part].valid?.[row] === 0;
        out[at++] = isMissing ? MISSING : UNKNOWN;
        if (isMissing) missing++;
      } else at = writers[part](row, at);
    }
    if (valid) valid[row] = missing < tooMany ? 1 : 0;
    offsets[row + 1] = at;
  }
  return bytesVector(BINARY, offsets, out.subarray(0, at), valid);
}

/** Reads a row's value, whose marker is at `at`, and returns where it ends. */
type PartReader = (row: number, at: number) => number;

function fixedReader({ values, type }: FixedVector, key: Uint8Array): PartReader {
  const words = wordsOf(values);
  const floats = isFloat(type);
  return (row, start) => {
    const sign = floats ? 0 : (key[start] - ZERO) >> 31;
    const end = start + 1 + (floats ? 8 : (key[start] - ZERO) ^ sign);
    let high = sign;
    let low = sign;
    for (let at = start + 1; at < end; at++) {
      high = (high << 8) | (low >>> 24);
      low = (low << 8) | key[at];
    }
    if (floats) {
      floatWords[0] = low ^ (~high >> 31);
      floatWords[1] = high ^ ((~high >> 31) | SIGN);
      values[row] = float[0];
    } else if (values.BYTES_PER_ELEMENT === 8) {
      words[2 * row] = low;
      words[2 * row + 1] = high;
    } else words[row] = low;
    return end;
  };
}

function bytesReader({ offsets, bytes, type }: BytesVector, key: Uint8Array): PartReader {
  const firstFlip = firstByteFlip(type);
  return (row, start) => {
    let at = start + 1;
    let to = offsets[row];
    for (let flip = firstFlip; at < key.length && key[at] !== 0; at++, flip = 0)
      bytes[to++] = (key[at] === 1 ? key[++at] - 1 : key[at]) ^ flip;
    offsets[row + 1] = to;
    return at + 1;
  };
}

/** The inverse of `encodeTuples`: a column for each of `types`. Every part of a missing key is missing. */
export function decodeTuples(scope: Scope, vector: Vector, types: readonly DataType[]): FlatVector[] {
  const keys = flatten(scope, vector) as BytesVector;
  const { length } = keys;
  const cursors = scope.copy(Int32Array, keys.offsets);
  return types.map((type) => {
    const valid = scope.allocate(Uint8Array, length);
    const room = keys.offsets[length] - keys.offsets[0];
    const part = arrayTypeOf(type)
      ? allocateFixed(scope, type, length, valid)
      : bytesVector(type, scope.zeros(Int32Array, length + 1), scope.allocate(Uint8Array, room), valid);
    const read = part.layout === "fixed" ? fixedReader(part, keys.bytes) : bytesReader(part, keys.bytes);
    for (let row = 0; row < length; row++) {
      valid[row] = keys.valid?.[row] === 0 || keys.bytes[cursors[row]] >= UNKNOWN ? 0 : 1;
      cursors[row] = valid[row] ? read(row, cursors[row]) : cursors[row] + 1;
      if (!valid[row] && part.layout === "bytes") part.offsets[row + 1] = part.offsets[row];
    }
    return valid.includes(0) ? part : { ...part, valid: null };
  });
}

/** Refuses a column of lists or structs. */
export function requireScalars({ name, type }: Column): void {
  if (isNested(type))
    throw usageError(`${quote(name)} is ${typeName(type)}, but this needs scalars. Leave it out of the selection.`);
}

/** A step that makes one binary key column, with the given name, out of scalar columns. */
export function tupleKey(graph: Graph, columns: readonly Column[], name: string, options?: TupleOptions): Column {
  columns.forEach(requireScalars);
  const encoding = { fittedTypes: columns.map(fittedTypeOf), ...options };
  return graph.mapRows(columns, [plainColumn({ name, type: BINARY })], (scope, vectors) => [
    encodeTuples(scope, vectors, encoding),
  ])[0];
}
