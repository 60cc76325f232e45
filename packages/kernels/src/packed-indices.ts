import {
  type Arena,
  type Dictionary,
  type DictionaryVector,
  dataError,
  dictionaryVector,
  type Scope,
  type Vector,
} from "@millrace/core";
import { take } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";

/** Marks a run that repeats one index. */
export const REPEATED_RUN = 0xffffffff;

/** A batch's dictionary indices as Parquet stores them. Those in packed runs have not been checked. */
export interface PackedIndices {
  /** The rows that have an index. */
  readonly count: number;
  /** The other rows, which stand for the entry at `limit`. */
  readonly missing: number;
  /** A bit for each row, set for those, if there are any. */
  readonly missingBits?: Uint8Array | null;
  /** Every index must be below it. */
  readonly limit: number;
  /**
   * For each run, the row that it ends before, and then either its first bit in `bytes` and its bit width, or
   * `REPEATED_RUN` and its index.
   */
  readonly runs: Uint32Array;
  readonly bytes: Uint8Array;
  readonly locate?: Locate;
}

/** Adds a file and a column to an error, since a stray index is found only after their reader has passed it on. */
export type Locate = (error: unknown) => unknown;

export const strayIndexError = (locate: Locate = (error) => error): unknown =>
  locate(dataError("The file is damaged: a dictionary index is out of range. Replace it, or write it again."));

/** The rows from `start` to `end` among those that have an index. */
function sliceIndices({ runs, bytes, limit }: PackedIndices, start: number, end: number): PackedIndices {
  const taken: number[] = [];
  let [firstByte, endByte] = [-1, 0];
  for (let at = 0, first = 0; first < end; first = runs[at], at += 3) {
    const [from, to, bit, third] = [Math.max(first, start), Math.min(runs[at], end), runs[at + 1], runs[at + 2]];
    if (from >= to) continue;
    if (bit === REPEATED_RUN) taken.push(to - start, bit, third);
    else {
      const firstBit = bit + (from - first) * third;
      if (firstByte < 0) firstByte = Math.floor(firstBit / 8);
      taken.push(to - start, firstBit - 8 * firstByte, third);
      endByte = Math.ceil((firstBit + (to - from) * third) / 8);
    }
  }
  const used = bytes.subarray(Math.max(firstByte, 0), endByte);
  return { count: end - start, missing: 0, limit, runs: Uint32Array.from(taken), bytes: used };
}

/** The indices before a row and those from it on, without the missing rows. */
export const splitIndices = (indices: PackedIndices, row: number): PackedIndices[] => [
  sliceIndices(indices, 0, row),
  sliceIndices(indices, row, indices.count),
];

/** A vector whose `indices` are unpacked when they are first read, if ever. */
type DeferredVector = DictionaryVector & { readonly packed?: PackedIndices };

export const packedIndicesOf = (vector: DeferredVector): PackedIndices | undefined => vector.packed;

function deferred(dictionary: Dictionary, packed: PackedIndices, unpack: () => Int32Array): DeferredVector {
  let indices: Int32Array | undefined;
  const vector: DictionaryVector = {
    layout: "dictionary",
    type: dictionary.entries.type,
    length: packed.count + packed.missing,
    dictionary,
    get indices() {
      indices ??= unpack();
      return indices;
    },
  };
  // Not enumerable, so that a copy with other indices does not inherit it.
  return Object.defineProperty(vector, "packed", { value: packed });
}

/** The same rows over other entries, still packed if they were. */
export function withEntries(vector: DeferredVector, entries: Dictionary): DictionaryVector {
  return vector.packed
    ? deferred(entries, vector.packed, () => vector.indices)
    : dictionaryVector(vector.indices, entries);
}

/** As `take`, for a few ascending rows. It leaves packed indices packed. */
export function takeFew(scope: Scope, vector: Vector, rows: Int32Array): Vector {
  const packed = vector.layout === "dictionary" && packedIndicesOf(vector);
  if (!packed) return take(scope, vector, rows);
  const { runs, bytes, missingBits = null, limit } = packed;
  const indices = scope.allocate(Int32Array, rows.length);
  const source = [runs.byteOffset, bytes.byteOffset, address(scope, missingBits), limit] as const;
  if (!kernelsOf(scope).pickFromRuns(...source, address(scope, rows), rows.length, indices.byteOffset))
    throw strayIndexError(packed.locate);
  return dictionaryVector(indices, vector.dictionary);
}

/** Adds one to `counts` for each row. */
export function countPacked(scope: Scope, packed: PackedIndices, counts: Uint32Array): void {
  const { missing, limit, runs, bytes } = packed;
  if (!kernelsOf(scope).countRuns(runs.byteOffset, runs.length / 3, bytes.byteOffset, limit, counts.byteOffset))
    throw strayIndexError(packed.locate);
  if (missing > 0) counts[limit] += missing;
}

const requests = new WeakMap<Arena, Set<object>>();

/** Until it is disposed of, pages that are read into this arena keep their indices packed. */
export function keepIndicesPacked(arena: Arena): Disposable {
  const open = requests.get(arena) ?? new Set();
  const request = { [Symbol.dispose]: () => void open.delete(request) };
  requests.set(arena, open.add(request));
  return request;
}

export const keepsIndicesPacked = (arena: Arena): boolean => Boolean(requests.get(arena)?.size);

// These follow packed-runs.ts among the kernels.
const [RUN_COUNT, RUN_ROOM, BYTE_COUNT, ROWS] = [1, 2, 4, 5];
/** Writers seldom repeat an index for fewer than eight rows. A page with more runs than this allows is unpacked. */
const ROWS_PER_RUN = 8;

/** Where the kernel `addPackedPage` gathers the index pages of up to `capacity` rows. */
export class PackedBatch {
  readonly state: Uint32Array;
  /** The entries that an index may name. Missing rows stand for the one after them. */
  readonly limit: number;
  readonly #scope: Scope;
  readonly #capacity: number;
  readonly #dictionary: Dictionary;
  readonly #locate: Locate | undefined;
  readonly #runs: Uint32Array;
  readonly #bytes: Uint8Array;
  /** Made when indices are first asked for, and when they are first spread among missing rows. */
  #dense: Int32Array | undefined;
  #spread: Int32Array | undefined;

  constructor(scope: Scope, dictionary: Dictionary, capacity: number, locate?: Locate) {
    const room = Math.ceil(capacity / ROWS_PER_RUN) + 1;
    this.limit = dictionary.entries.length - (dictionary.entries.valid ? 1 : 0);
    this.#scope = scope;
    this.#capacity = capacity;
    this.#locate = locate;
    this.#dictionary = dictionary;
    this.#runs = scope.allocate(Uint32Array, 3 * room);
    this.#bytes = scope.allocate(Uint8Array, 4 * capacity + 4);
    this.state = scope.allocate(Uint32Array, 6);
    this.state.set([this.#runs.byteOffset, 0, room, this.#bytes.byteOffset, 0, 0]);
  }

  get hasRoom(): boolean {
    return this.state[RUN_COUNT] < this.state[RUN_ROOM];
  }

  /** The rows so far, which last until the next page is added. The runs leave out the `missing` ones. */
  take(missing = 0, missingBits: Uint8Array | null = null): DictionaryVector {
    const { state, limit } = this;
    const count = state[ROWS];
    const runs = this.#runs.subarray(0, 3 * state[RUN_COUNT]);
    const bytes = this.#bytes.subarray(0, state[BYTE_COUNT]);
    state[RUN_COUNT] = state[BYTE_COUNT] = state[ROWS] = 0;
    const bits = missing > 0 ? missingBits : null;
    const packed = { count, missing, missingBits: bits, limit, runs, bytes, locate: this.#locate };
    return deferred(this.#dictionary, packed, () => this.#unpack(packed));
  }

  #unpack({ count, missing, missingBits, limit, runs, bytes }: PackedIndices): Int32Array {
    const scope = this.#scope;
    const kernels = kernelsOf(scope);
    this.#dense ??= scope.allocate(Int32Array, this.#capacity + 1);
    const dense = this.#dense;
    const largest = kernels.unpackRuns(runs.byteOffset, runs.length / 3, bytes.byteOffset, dense.byteOffset) >>> 0;
    if (count > 0 && largest >= limit) throw strayIndexError(this.#locate);
    if (!missingBits) return dense.subarray(0, count);
    const rows = count + missing;
    this.#spread ??= scope.allocate(Int32Array, this.#capacity + 1);
    const valid = scope.allocate(Uint8Array, rows);
    kernels.flagBits(missingBits.byteOffset, 0, rows, 0, valid.byteOffset);
    kernels.expand32(dense.byteOffset, valid.byteOffset, rows, limit, this.#spread.byteOffset);
    scope.free(valid);
    return this.#spread.subarray(0, rows);
  }
}
