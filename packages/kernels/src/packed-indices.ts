import { type Arena, type Dictionary, type DictionaryVector, dictionaryVector, type Scope } from "@millrace/core";

/** Marks a run that repeats one index. */
export const REPEATED_RUN = 0xffffffff;

/** A batch's dictionary indices as Parquet stores them. Those in packed runs have not been checked. */
export interface PackedIndices {
  /** The rows that have an index. */
  readonly count: number;
  /** The other rows, which stand for the entry at `limit`. */
  readonly missing: number;
  /** Every index must be below it. */
  readonly limit: number;
  readonly bitWidth: number;
  /** For each run: the row that it ends before, its first bit in `bytes` or `REPEATED_RUN`, and the repeated index. */
  readonly runs: Uint32Array;
  readonly bytes: Uint8Array;
}

/** The rows from `start` to `end` among those that have an index. */
function sliceIndices(indices: PackedIndices, start: number, end: number): PackedIndices {
  const { runs, bitWidth } = indices;
  const taken = new RunList(bitWidth);
  for (let at = 0, first = 0; first < end; first = runs[at], at += 3) {
    const [from, to, bit] = [Math.max(first, start), Math.min(runs[at], end), runs[at + 1]];
    if (from < to) taken.add(to - from, bit === REPEATED_RUN ? bit : bit + (from - first) * bitWidth, runs[at + 2]);
  }
  return taken.over(indices.bytes, 0, indices.limit);
}

/** The indices before a row and those from it on, without the missing rows. */
export const splitIndices = (indices: PackedIndices, row: number): PackedIndices[] => [
  sliceIndices(indices, 0, row),
  sliceIndices(indices, row, indices.count),
];

/** Collects consecutive runs, and the span of bytes that they use. */
class RunList {
  rows = 0;
  endByte = 0;
  readonly #bitWidth: number;
  readonly #runs: number[] = [];
  #firstByte = -1;

  constructor(bitWidth: number) {
    this.#bitWidth = bitWidth;
  }

  add(rows: number, bit: number, index: number): void {
    this.rows += rows;
    if (bit === REPEATED_RUN) this.#runs.push(this.rows, bit, index);
    else {
      if (this.#firstByte < 0) this.#firstByte = Math.floor(bit / 8);
      this.#runs.push(this.rows, bit - 8 * this.#firstByte, 0);
      this.endByte = Math.ceil((bit + rows * this.#bitWidth) / 8);
    }
  }

  /** A scope spares the garbage collector an array for every page. */
  over(page: Uint8Array, missing: number, limit: number, scope?: Scope): PackedIndices {
    const runs = scope?.allocate(Uint32Array, this.#runs.length) ?? new Uint32Array(this.#runs.length);
    for (let at = 0; at < runs.length; at++) runs[at] = this.#runs[at];
    const bytes = page.subarray(Math.max(this.#firstByte, 0), this.endByte);
    return { count: this.rows, missing, limit, bitWidth: this.#bitWidth, runs, bytes };
  }
}

/** A vector whose `indices` are unpacked when they are first read, if ever. */
type DeferredVector = DictionaryVector & { readonly packed?: PackedIndices };
type Decoder<Result> = (scope: Scope, present: number, valid: Uint8Array | null) => Result;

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

const requests = new WeakMap<Arena, Set<object>>();

/** Until it is disposed of, pages that are read into this arena keep their indices packed. */
export function keepIndicesPacked(arena: Arena): Disposable {
  const open = requests.get(arena) ?? new Set();
  const request = { [Symbol.dispose]: () => void open.delete(request) };
  requests.set(arena, open.add(request));
  return request;
}

export const keepsIndicesPacked = (arena: Arena): boolean => Boolean(requests.get(arena)?.size);

/** Walks the headers of a page's runs, without touching the packed values. */
class RunWalker {
  readonly #page: Uint8Array;
  readonly #limit: number;
  #next = 1;
  #left = 0;
  #bit = REPEATED_RUN;
  #index = 0;

  constructor(page: Uint8Array, limit: number) {
    this.#page = page;
    this.#limit = limit;
  }

  /** Undefined if anything is amiss, which is then for the real decoder to judge. */
  take(scope: Scope, count: number, missing: number): PackedIndices | undefined {
    const bitWidth = this.#page[0];
    const runs = new RunList(bitWidth);
    while (runs.rows < count) {
      if (this.#left === 0 && !this.#startRun(bitWidth)) return undefined;
      const taken = Math.min(this.#left, count - runs.rows);
      runs.add(taken, this.#bit, this.#index);
      this.#left -= taken;
      if (this.#bit !== REPEATED_RUN) this.#bit += taken * bitWidth;
    }
    return runs.endByte > this.#page.length ? undefined : runs.over(this.#page, missing, this.#limit, scope);
  }

  #startRun(bitWidth: number): boolean {
    const page = this.#page;
    let header = 0;
    for (let shift = 0, byte = 128; byte >= 128; shift += 7) {
      if (shift > 21 || this.#next >= page.length) return false;
      byte = page[this.#next++];
      header |= (byte & 127) << shift;
    }
    const start = this.#next;
    if (header & 1) {
      this.#left = 8 * (header >> 1);
      this.#bit = 8 * start;
      this.#next += (header >> 1) * bitWidth;
      return this.#left > 0;
    }
    this.#left = header >> 1;
    this.#bit = REPEATED_RUN;
    this.#next += Math.ceil(bitWidth / 8);
    this.#index = 0;
    for (let at = this.#next - 1; at >= start; at--) this.#index = 256 * this.#index + page[at];
    return this.#left > 0 && this.#next <= page.length && this.#index < this.#limit;
  }
}

/** Bit positions must fit in 31 bits. */
const LARGEST_PAGE_BYTES = 2 ** 28 - 1;
const SKIP_ROWS = 32768;

/** Puts off the work of an index page's decoder, where `keepIndicesPacked` asks for that. */
export function deferIndices<Result>(
  page: Uint8Array,
  dictionary: Dictionary,
  decode: Decoder<Result>,
): Decoder<Result | DictionaryVector> {
  if (!keepsIndicesPacked(dictionary.scope.arena) || page.length > LARGEST_PAGE_BYTES) return decode;
  const { length, valid: nullable } = dictionary.entries;
  let walker: RunWalker | undefined = new RunWalker(page, nullable ? length - 1 : length);
  let [passed, decoded] = [0, 0];
  return (scope, present, valid) => {
    const first = passed;
    passed += present;
    const catchUp = () => {
      for (; decoded < first; decoded = Math.min(decoded + SKIP_ROWS, first)) {
        using skipped = scope.fork();
        decode(skipped, Math.min(SKIP_ROWS, first - decoded), null);
      }
      decoded += present;
      return decode(scope, present, valid);
    };
    const packed = walker?.take(scope, present, (valid?.length ?? present) - present);
    if (packed) return deferred(dictionary, packed, () => (catchUp() as DictionaryVector).indices);
    walker = undefined;
    return catchUp();
  };
}
