// Several scalars as one binary key, whose byte order is the order of the tuples. It is part of the saved format.
// Each part starts with a marker, whose number is in the kernels' tuples.ts:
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
  wordsOf,
} from "@millrace/core";
import { address, checkOffset, flatten, kernelsOf, storageCode } from "@millrace/kernels";
import { fittedTypeOf } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import { keysAsFitted } from "../graph/keys.ts";
import type { Column } from "../graph/nodes.ts";

const ZERO = 0x10;
const UNKNOWN = 0xfe;
const SIGN = 1 << 31;

const float = new Float64Array(1);
const floatWords = new Int32Array(float.buffer);

/** A decimal is in two's complement, so its top bit is flipped to make it sort. */
const firstByteFlip = ({ kind }: DataType) => (kind === "decimal" ? 0x80 : 0);

/** The kinds of part that follow the storage codes: see tuples.ts among the kernels. */
const [BYTES_PART, DECIMAL_PART] = [6, 7];
const PART_WORDS = 5;

function describePart(scope: Scope, part: FlatVector, given: FlatVector): number[] {
  const masks = [address(scope, part.valid), address(scope, given.valid)];
  if (part.layout === "fixed") return [storageCode(part.values), address(scope, part.values), 0, ...masks];
  const kind = part.type.kind === "decimal" ? DECIMAL_PART : BYTES_PART;
  return [kind, address(scope, part.offsets), address(scope, part.bytes), ...masks];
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
  const described = scope.allocate(Uint32Array, PART_WORDS * parts.length);
  for (const [at, part] of parts.entries()) described.set(describePart(scope, part, given[at]), PART_WORDS * at);
  const tooMany = { never: parts.length + 1, any: 1, all: parts.length }[options.missingIf ?? "never"];
  const valid = parts.filter((part) => part.valid).length >= tooMany ? scope.allocate(Uint8Array, length) : null;
  const result = [offsets.byteOffset, out.byteOffset, address(scope, valid)] as const;
  kernelsOf(scope).writeTuples(described.byteOffset, parts.length, length, tooMany, ...result);
  return bytesVector(BINARY, offsets, out.subarray(0, offsets[length]), valid);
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
