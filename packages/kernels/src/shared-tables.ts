// Key tables in a memory that threads share, so that each is built once, by all of them together. The arena's kernels
// cannot reach that memory. So a thread copies its keys into an area of its own there, and runs the kernels of threads.ts.
import { arrayTypeOf, bytesOf, type DataType, type FlatVector, KiB, type Scope, sumOf } from "@millrace/core";
import type { Kernels } from "./generated/binary.ts";
import { kernelBytes, type Kernels as ThreadKernels } from "./generated/threads-binary.ts";
import { bucketBytes, isNarrow, type KeyTable } from "./key-table.ts";

const PAGE_BYTES = 64 * KiB;
/** For the module's static arrays: first of all, and again at the start of each thread's area. */
const STATIC_BYTES = 32 * KiB;
/** What is copied at a time. A table with a longer key is not shared. */
const PIECE = { rows: 8 * KiB, keyBytes: 256 * KiB };
/** Kernels read and write a little past an array, and an array starts where its copy is aligned as it is. */
const SLACK_BYTES = 128;
/** Each thread takes this much of a new table at a time, to have the system give it pages. */
const TOUCHED_BYTES = 16 * PAGE_BYTES;

/** Where each array is in a thread's area. */
const AREA = {
  numbers: STATIC_BYTES,
  offsets: STATIC_BYTES + 5 * PIECE.rows,
  valid: STATIC_BYTES + 10 * PIECE.rows,
  keys: STATIC_BYTES + 12 * PIECE.rows,
  end: STATIC_BYTES + 12 * PIECE.rows + PIECE.keyBytes + 4 * KiB,
};

/** The words at the start of a table. */
const [ENTERED, USED_KEY_BYTES, TOUCHED] = [0, 1, 2];

export interface KeysShape {
  readonly type: DataType;
  readonly rows: number;
  /** The total length of byte arrays. */
  readonly keyBytes: number;
}

/** The addresses of a table's parts. Only byte arrays have `starts`, which has the address of each in `store`. */
interface TablePlace extends KeysShape {
  readonly header: number;
  readonly buckets: number;
  readonly starts: number;
  readonly store: number;
  readonly end: number;
}

/** What is sent to each thread. */
export interface SharedTables {
  readonly memory: WebAssembly.Memory;
  readonly places: ReadonlyMap<string, TablePlace>;
}

const toPage = (bytes: number): number => Math.ceil((bytes + SLACK_BYTES) / PAGE_BYTES) * PAGE_BYTES;
const areaOf = (thread: number): number => STATIC_BYTES + thread * AREA.end;

function placeAt(header: number, shape: KeysShape): TablePlace {
  const { type, rows, keyBytes } = shape;
  const isFixed = arrayTypeOf(type) !== undefined;
  const buckets = header + SLACK_BYTES;
  const starts = buckets + bucketBytes(type, rows);
  const store = starts + (isFixed ? 0 : 4 * rows);
  // Aligning a piece wastes under eight bytes.
  const end = toPage(store + (isFixed ? 0 : keyBytes + rows / 4 + PAGE_BYTES));
  return { ...shape, header, buckets, starts, store, end };
}

/** The memory for these tables. */
export const sharedBytesFor = (shapes: Iterable<KeysShape>, threads: number): number =>
  toPage(areaOf(threads)) + sumOf(shapes, (shape) => placeAt(0, shape).end);

/** Empty tables of these names and shapes, for this many threads at once. */
export function createSharedTables(shapes: ReadonlyMap<string, KeysShape>, threads: number): SharedTables {
  const places = new Map<string, TablePlace>();
  let end = sharedBytesFor([], threads);
  for (const [name, shape] of shapes) {
    const place = placeAt(end, shape);
    places.set(name, place);
    end = place.end;
  }
  const pages = end / PAGE_BYTES;
  return { memory: new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true }), places };
}

const countersOf = ({ buffer }: WebAssembly.Memory, { header }: TablePlace) => new Uint32Array(buffer, header, 3);

/**
 * Whether all its rows have been entered. They are not if a key is missing or too long, or if one repeats, unless two
 * threads enter it in the same instant.
 */
export function isFilled({ memory, places }: SharedTables, name: string): boolean {
  const place = places.get(name);
  return place !== undefined && Atomics.load(countersOf(memory, place), ENTERED) === place.rows;
}

const keyBytesIn = (keys: FlatVector, start: number, end: number): number =>
  keys.layout === "bytes" ? keys.offsets[end] - keys.offsets[start] : (end - start) * keys.values.BYTES_PER_ELEMENT;

/** Ranges of rows that fit an area. A key that is too long for one is left out. */
function* piecesOf(keys: FlatVector): Generator<readonly [start: number, end: number]> {
  for (let start = 0, rows = 0; start < keys.length; start += rows) {
    rows = Math.min(PIECE.rows, keys.length - start);
    const fits = () => keyBytesIn(keys, start, start + rows) <= PIECE.keyBytes;
    while (rows > 1 && !fits()) rows >>= 1;
    if (fits()) yield [start, start + rows];
  }
}

let compiled: WebAssembly.Module | undefined;

type ViewKernels = ThreadKernels & Pick<Kernels, "useKeyTable" | "probeNarrow" | "probeWide">;

/** One thread's use of the tables. No other thread may have the same number while this one works. */
export class SharedTablesView {
  readonly tables: SharedTables;
  readonly #area: number;
  readonly #bytes: Uint8Array;
  readonly #kernels: ViewKernels;

  constructor(tables: SharedTables, thread: number) {
    const { memory } = tables;
    this.tables = tables;
    this.#area = areaOf(thread);
    this.#bytes = new Uint8Array(memory.buffer);
    compiled ??= new WebAssembly.Module(kernelBytes());
    const imports = { env: { memory }, "shared-buckets": { threadOffset: this.#area } };
    const { exports } = new WebAssembly.Instance(compiled, imports);
    this.#kernels = exports as unknown as ViewKernels;
    if (this.#kernels.staticBytes() > STATIC_BYTES) throw new Error("The kernels' static arrays do not fit an area.");
  }

  /** Enters a table's rows from `firstRow` on. Other threads may be entering other rows. */
  enter(name: string, keys: FlatVector, firstRow: number): void {
    const place = this.#use(name);
    const counters = countersOf(this.tables.memory, place);
    if (keys.valid?.includes(0) || firstRow + keys.length > place.rows) return;
    this.#touch(place, counters);
    const width = keys.layout === "fixed" ? keys.values.BYTES_PER_ELEMENT : 0;
    for (const [start, end] of piecesOf(keys)) {
      const needed = keyBytesIn(keys, start, end) + 8;
      const target = width ? this.#area + AREA.keys : place.store + Atomics.add(counters, USED_KEY_BYTES, needed);
      if (!width && target + needed + SLACK_BYTES > place.end) return;
      const [offsets, values] = this.#copyKeys(keys, start, end, target);
      const entered = this.#kernels.enterKeys(width, offsets, values, end - start, firstRow + start, place.starts);
      Atomics.add(counters, ENTERED, entered);
    }
  }

  /** For a table that `isFilled`. `find` gives each key's row, or -1 if it is missing or unknown. */
  index(name: string): Pick<KeyTable, "size" | "find"> {
    return { size: this.tables.places.get(name)!.rows, find: (scope, keys) => this.#find(scope, name, keys) };
  }

  #find(scope: Scope, name: string, keys: FlatVector): Int32Array {
    const { type } = this.#use(name);
    const [kernels, area] = [this.#kernels, this.#area];
    const rows = scope.allocate(Int32Array, keys.length);
    let done = 0;
    for (const [start, end] of piecesOf(keys)) {
      const [offsets, values] = this.#copyKeys(keys, start, end, area + AREA.keys);
      const valid = keys.valid ? this.#copy(keys.valid.subarray(start, end), area + AREA.valid) : 0;
      const found = area + AREA.numbers + ((rows.byteOffset + 4 * start) & 7);
      if (isNarrow(type)) kernels.probeNarrow(values, valid, end - start, 0, found);
      else kernels.probeWide(offsets, values, valid, end - start, 0, found);
      rows.fill(-1, done, start).set(new Int32Array(this.#bytes.buffer, found, end - start), start);
      done = end;
    }
    return rows.fill(-1, done);
  }

  #use(name: string): TablePlace {
    const place = this.tables.places.get(name)!;
    const { buckets, starts, store, rows } = place;
    this.#kernels.useKeyTable(buckets, starts - buckets, rows, rows, store > starts ? starts : 0, 0);
    return place;
  }

  #touch({ buckets, starts }: TablePlace, counters: Uint32Array): void {
    const size = starts - buckets;
    while (Atomics.load(counters, TOUCHED) < size) {
      const start = Atomics.add(counters, TOUCHED, TOUCHED_BYTES);
      if (start < size) this.#kernels.touchPages(buckets + start, Math.min(TOUCHED_BYTES, size - start));
    }
  }

  /** Gives the addresses that kernels take: that of the offsets, if any, and that which they count from. */
  #copyKeys(keys: FlatVector, start: number, end: number, target: number): [offsets: number, keys: number] {
    if (keys.layout === "fixed") return [0, this.#copy(keys.values.subarray(start, end), target)];
    const offsets = keys.offsets.subarray(start, end + 1);
    const bytes = this.#copy(keys.bytes.subarray(offsets[0], offsets[end - start]), target);
    return [this.#copy(offsets, this.#area + AREA.offsets), bytes - offsets[0]];
  }

  /** To `target` or just past it: V8 copies shared memory a byte at a time, unless the two sides are aligned alike. */
  #copy(array: ArrayBufferView, target: number): number {
    const address = target + ((array.byteOffset - target) & 7);
    this.#bytes.set(bytesOf(array), address);
    return address;
  }
}
