// A merge joins a few rows of every column of dozens of runs at a time. So ranges are copied by their addresses: a view
// of each would cost more than its copy.
import {
  type Arena,
  allocateFixed,
  type BytesVector,
  bytesVector,
  type FixedVector,
  type ListVector,
  listVector,
  type PlainVector,
  type Scope,
  type StructVector,
  structVector,
  type Vector,
} from "@millrace/core";
import { checkOffset, flatten, slice } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";

/** Rows `starts[i]` up to `ends[i]` of vector `i`. */
export interface RowRanges {
  readonly starts: readonly number[];
  readonly ends: readonly number[];
}

const allRows = (vectors: readonly Vector[]): RowRanges => ({
  starts: vectors.map(() => 0),
  ends: vectors.map(({ length }) => length),
});

/** Copies bytes `from` up to `to` of an array, which may lie outside the arena. Returns the address after them. */
function copyBytes(arena: Arena, source: ArrayBufferView, from: number, to: number, target: number): number {
  const { buffer, byteOffset } = source;
  if (buffer === arena.buffer) arena.bytes.copyWithin(target, byteOffset + from, byteOffset + to);
  else arena.bytes.set(new Uint8Array(buffer, byteOffset + from, to - from), target);
  return target + to - from;
}

function joinValidity(scope: Scope, parts: readonly PlainVector[], { starts, ends }: RowRanges, length: number) {
  if (!parts.some(({ valid }) => valid)) return null;
  const joined = scope.allocate(Uint8Array, length);
  for (let at = 0, row = 0; at < parts.length; row += ends[at] - starts[at], at++) {
    const { valid } = parts[at];
    if (valid) copyBytes(scope.arena, valid, starts[at], ends[at], joined.byteOffset + row);
    else joined.fill(1, row, row + ends[at] - starts[at]);
  }
  return joined;
}

/** The joined offsets, and the ranges of bytes or elements that they cover. */
function joinOffsets(scope: Scope, parts: readonly (BytesVector | ListVector)[], ranges: RowRanges, length: number) {
  const joined = scope.allocate(Int32Array, length + 1);
  const inner = { starts: [] as number[], ends: [] as number[] };
  for (let at = 0, row = 0, total = 0; at < parts.length; at++) {
    const { offsets } = parts[at];
    const start = ranges.starts[at];
    const rows = ranges.ends[at] - start;
    const shift = total - offsets[start];
    kernelsOf(scope).shiftOffsets(address(scope, offsets) + 4 * start, rows + 1, shift, joined.byteOffset + 4 * row);
    inner.starts.push(offsets[start]);
    inner.ends.push(offsets[start + rows]);
    row += rows;
    total = checkOffset(offsets[start + rows] + shift);
  }
  return { offsets: joined, inner };
}

function joinFixed(scope: Scope, parts: readonly FixedVector[], ranges: RowRanges, length: number): FixedVector {
  const joined = allocateFixed(scope, parts[0].type, length, joinValidity(scope, parts, ranges, length));
  const width = joined.values.BYTES_PER_ELEMENT;
  for (let at = 0, target = joined.values.byteOffset; at < parts.length; at++)
    target = copyBytes(scope.arena, parts[at].values, width * ranges.starts[at], width * ranges.ends[at], target);
  return joined;
}

function joinByteArrays(scope: Scope, parts: readonly BytesVector[], ranges: RowRanges, length: number): BytesVector {
  const valid = joinValidity(scope, parts, ranges, length);
  const { offsets, inner } = joinOffsets(scope, parts, ranges, length);
  const bytes = scope.allocate(Uint8Array, offsets[length]);
  for (let at = 0, target = bytes.byteOffset; at < parts.length; at++)
    target = copyBytes(scope.arena, parts[at].bytes, inner.starts[at], inner.ends[at], target);
  return bytesVector(parts[0].type, offsets, bytes, valid);
}

function joinLists(scope: Scope, parts: readonly ListVector[], ranges: RowRanges, length: number): ListVector {
  const valid = joinValidity(scope, parts, ranges, length);
  const { offsets, inner } = joinOffsets(scope, parts, ranges, length);
  const elements = parts.map((part) => part.elements);
  return listVector(parts[0].type, offsets, concat(scope, elements, inner), valid);
}

function joinStructs(scope: Scope, parts: readonly StructVector[], ranges: RowRanges, length: number): StructVector {
  const valid = joinValidity(scope, parts, ranges, length);
  const fields = parts[0].fields.map((_, at) =>
    concat(
      scope,
      parts.map((part) => part.fields[at]),
      ranges,
    ),
  );
  return structVector(parts[0].type, length, fields, valid);
}

function joinDictionaries(scope: Scope, vectors: readonly Vector[], { starts, ends }: RowRanges): PlainVector {
  const spelt = (into: Scope, at: number) => flatten(into, slice(into, vectors[at], starts[at], ends[at]));
  if (vectors.length === 1) return spelt(scope, 0);
  using temporary = scope.fork();
  return concat(
    scope,
    vectors.map((_, at) => spelt(temporary, at)),
  );
}

/**
 * One or more vectors of a type, or a range of each, end to end. The result shares nothing with them and has no
 * dictionaries.
 */
export function concat(scope: Scope, vectors: readonly Vector[], ranges = allRows(vectors)): PlainVector {
  let length = 0;
  for (let at = 0; at < vectors.length; at++) {
    if (vectors[at].layout === "dictionary") return joinDictionaries(scope, vectors, ranges);
    length += ranges.ends[at] - ranges.starts[at];
  }
  const { layout } = vectors[0];
  if (layout === "fixed") return joinFixed(scope, vectors as FixedVector[], ranges, length);
  if (layout === "bytes") return joinByteArrays(scope, vectors as BytesVector[], ranges, length);
  if (layout === "list") return joinLists(scope, vectors as ListVector[], ranges, length);
  return joinStructs(scope, vectors as StructVector[], ranges, length);
}

/** `concat` for each column of one or more batches. */
export const concatColumns = (scope: Scope, batches: readonly (readonly Vector[])[], ranges?: RowRanges): Vector[] =>
  batches[0].map((_, at) =>
    concat(
      scope,
      batches.map((columns) => columns[at]),
      ranges,
    ),
  );
