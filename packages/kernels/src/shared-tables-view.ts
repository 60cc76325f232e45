// The arena's kernels cannot reach the memory that threads share. So a thread copies its keys into an area of its own
// there, runs the kernels of threads.ts, and copies the answers back.
import { bytesOf, type FixedVector, type FlatVector, MiB, type Scope, valueBytesIn } from "@millrace/core";
import type { Kernels } from "./generated/binary.ts";
import { kernelBytes, type Kernels as ThreadKernels } from "./generated/threads-binary.ts";
import { isNarrow } from "./key-table.ts";
import { describeColumns, recordBytesOf, unpackFrom } from "./row-records.ts";
import { kernelsOf, storageCode } from "./runtime.ts";
import {
  AREA,
  areaOf,
  COUNTER,
  countersOf,
  PIECE,
  type SharedTables,
  SLACK_BYTES,
  STATIC_BYTES,
  type TablePlace,
} from "./shared-tables.ts";

/** Each thread takes this much of a new hash table at a time, to have the system give it pages. */
const TOUCHED_BYTES = MiB;

/** A table that has been filled. */
export interface SharedTable {
  readonly size: number;
  /** Each key's row, or -1 if it is missing or unknown. */
  find(scope: Scope, keys: FlatVector): Int32Array;
  /** The fixed-width values of these rows, which are missing for -1. */
  take(scope: Scope, rows: Int32Array): FixedVector[];
}

type Probes = "useKeyTable" | "probeNarrow" | "probeWide" | "useDirectIndex" | "probeDirect";

let compiled: WebAssembly.Module | undefined;

/** Ranges of rows that fit an area. A key that is too long for one is left out. */
function* piecesOf(keys: FlatVector): Generator<readonly [start: number, end: number]> {
  for (let start = 0, rows = 0; start < keys.length; start += rows) {
    rows = Math.min(PIECE.rows, keys.length - start);
    const fits = () => valueBytesIn(keys, start, start + rows) <= PIECE.bytes;
    while (rows > 1 && !fits()) rows >>= 1;
    if (fits()) yield [start, start + rows];
  }
}

/** `address` or just past it. V8 copies shared memory a byte at a time, unless the two sides are aligned alike. */
const alignedAs = (other: number, address: number): number => address + ((other - address) & 7);

/** One thread's use of the tables. No other thread may have the same number while this one works. */
export class SharedTablesView {
  readonly tables: SharedTables;
  readonly #area: number;
  readonly #bytes: Uint8Array;
  readonly #kernels: ThreadKernels & Pick<Kernels, Probes>;

  constructor(tables: SharedTables, thread: number) {
    const { memory } = tables;
    this.tables = tables;
    this.#area = areaOf(thread);
    this.#bytes = new Uint8Array(memory.buffer);
    compiled ??= new WebAssembly.Module(kernelBytes());
    const imports = { env: { memory }, "shared-buckets": { threadOffset: this.#area } };
    this.#kernels = new WebAssembly.Instance(compiled, imports).exports as unknown as ThreadKernels & Kernels;
    if (this.#kernels.staticBytes() > STATIC_BYTES) throw new Error("The kernels' static arrays do not fit an area.");
  }

  /** Enters a table's rows from `firstRow` on. Other threads may be entering other rows. */
  enter(scope: Scope, name: string, firstRow: number, keys: FlatVector, values: readonly FixedVector[]): void {
    const place = this.tables.places.get(name)!;
    if (keys.valid?.includes(0) || firstRow + keys.length > place.rows) return;
    if (values.length > 0) this.#enterValues(scope, place, firstRow, values);
    const counters = countersOf(this.tables.memory, place);
    if (!place.range) this.#touch(place, counters);
    for (const [start, end] of piecesOf(keys))
      Atomics.add(counters, COUNTER.entered, this.#enterKeys(place, counters, keys, start, end, firstRow + start));
  }

  table(name: string): SharedTable {
    const place = this.tables.places.get(name)!;
    return {
      size: place.rows,
      find: (scope, keys) => this.#find(scope, place, keys),
      take: (scope, rows) => this.#take(scope, place, rows),
    };
  }

  #enterValues(scope: Scope, place: TablePlace, firstRow: number, values: readonly FixedVector[]): void {
    const [recordBytes, { length }] = [recordBytesOf(place.valueTypes), values[0]];
    const target = place.records + firstRow * recordBytes;
    const packed = alignedAs(target, scope.allocate(Uint8Array, length * recordBytes + 8).byteOffset);
    kernelsOf(scope).packRecords(describeColumns(scope, values), values.length, length, recordBytes, packed);
    this.#bytes.set(scope.arena.bytes.subarray(packed, packed + length * recordBytes), target);
  }

  /** Returns how many of them were not there yet. */
  #enterKeys(
    place: TablePlace,
    counters: Uint32Array,
    keys: FlatVector,
    start: number,
    end: number,
    row: number,
  ): number {
    const { index, starts, store, storeEnd, range } = place;
    const kernels = this.#use(place);
    if (keys.layout === "fixed") {
      const [, values] = this.#copyKeys(keys, start, end);
      return range
        ? kernels.enterDirect(storageCode(keys.values), values, end - start, row, index, range.first, range.slots)
        : kernels.enterKeys(keys.values.BYTES_PER_ELEMENT, 0, values, end - start, row, 0);
    }
    const needed = valueBytesIn(keys, start, end) + 8;
    const target = store + Atomics.add(counters, COUNTER.usedKeyBytes, needed);
    if (target + needed + SLACK_BYTES > storeEnd) return 0;
    return kernels.enterKeys(0, ...this.#copyKeys(keys, start, end, target), end - start, row, starts);
  }

  #find(scope: Scope, place: TablePlace, keys: FlatVector): Int32Array {
    const kernels = this.#use(place);
    const rows = scope.allocate(Int32Array, keys.length);
    let done = 0;
    for (const [start, end] of piecesOf(keys)) {
      const count = end - start;
      const [offsets, values] = this.#copyKeys(keys, start, end);
      const valid = keys.valid ? this.#copy(keys.valid.subarray(start, end), this.#area + AREA.valid) : 0;
      const found = alignedAs(rows.byteOffset + 4 * start, this.#area + AREA.numbers);
      if (place.range)
        kernels.probeDirect(storageCode((keys as FixedVector).values), values, valid, count, 0, 0, found);
      else if (isNarrow(place.type)) kernels.probeNarrow(values, valid, count, 0, found);
      else kernels.probeWide(offsets, values, valid, count, 0, found);
      rows.fill(-1, done, start).set(new Int32Array(this.#bytes.buffer, found, count), start);
      done = end;
    }
    return rows.fill(-1, done);
  }

  #take(scope: Scope, { valueTypes, records }: TablePlace, rows: Int32Array): FixedVector[] {
    const recordBytes = recordBytesOf(valueTypes);
    const taken = scope.allocate(Uint8Array, rows.length * recordBytes);
    const step = Math.min(PIECE.rows, Math.floor(PIECE.bytes / recordBytes));
    for (let start = 0; start < rows.length; start += step) {
      const some = rows.subarray(start, start + step);
      const copies = alignedAs(taken.byteOffset + start * recordBytes, this.#area + AREA.piece);
      this.#kernels.copyRecords(this.#copy(some, this.#area + AREA.numbers), some.length, recordBytes, records, copies);
      taken.set(this.#bytes.subarray(copies, copies + some.length * recordBytes), start * recordBytes);
    }
    const columns = unpackFrom(scope, taken.byteOffset, rows.length, valueTypes);
    scope.free(taken);
    return columns;
  }

  #use({ index, starts, store, rows, range }: TablePlace) {
    if (range) this.#kernels.useDirectIndex(index, starts - index, range.first, rows);
    else this.#kernels.useKeyTable(index, starts - index, rows, rows, store > starts ? starts : 0, 0);
    return this.#kernels;
  }

  #touch({ index, starts }: TablePlace, counters: Uint32Array): void {
    const size = starts - index;
    while (Atomics.load(counters, COUNTER.touchedBytes) < size) {
      const start = Atomics.add(counters, COUNTER.touchedBytes, TOUCHED_BYTES);
      if (start < size) this.#kernels.touchPages(index + start, Math.min(TOUCHED_BYTES, size - start));
    }
  }

  /** Gives the addresses that kernels take: that of the offsets, if any, and that which they count from. */
  #copyKeys(
    keys: FlatVector,
    start: number,
    end: number,
    target = this.#area + AREA.piece,
  ): [offsets: number, keys: number] {
    if (keys.layout === "fixed") return [0, this.#copy(keys.values.subarray(start, end), target)];
    const offsets = keys.offsets.subarray(start, end + 1);
    const bytes = this.#copy(keys.bytes.subarray(offsets[0], offsets[end - start]), target);
    return [this.#copy(offsets, this.#area + AREA.offsets), bytes - offsets[0]];
  }

  #copy(array: ArrayBufferView, target: number): number {
    const address = alignedAs(array.byteOffset, target);
    this.#bytes.set(bytesOf(array), address);
    return address;
  }
}
