// Lookup tables in a memory that threads share, so that each is built once, by all of them together. This is how that
// memory is laid out. A thread works in it through a `SharedTablesView`.
import { arrayTypeOf, type DataType, KiB, sumOf } from "@millrace/core";
import { bucketBytes } from "./key-table.ts";
import { flagBytesOf, recordBytesOf } from "./row-records.ts";

const PAGE_BYTES = 64 * KiB;
/** For the module's static arrays: first of all, and again at the start of each thread's area. */
export const STATIC_BYTES = 32 * KiB;
/** What is copied in or out at a time. A table cannot have a longer key or record. */
export const PIECE = { rows: 8 * KiB, bytes: 256 * KiB };
/** Kernels read and write a little past an array, and an array starts where its copy is aligned as it is. */
export const SLACK_BYTES = 128;

/** Where each array is in a thread's area. */
export const AREA = {
  numbers: STATIC_BYTES,
  offsets: STATIC_BYTES + 5 * PIECE.rows,
  valid: STATIC_BYTES + 10 * PIECE.rows,
  piece: STATIC_BYTES + 12 * PIECE.rows,
  end: STATIC_BYTES + 12 * PIECE.rows + PIECE.bytes + 4 * KiB,
};

/** The words at the start of a table. */
export const COUNTER = { entered: 0, usedKeyBytes: 1, touchedBytes: 2 };

export interface TableShape {
  readonly type: DataType;
  readonly rows: number;
  /** The total length of byte arrays. */
  readonly keyBytes: number;
  /** Set for whole numbers that index an array, in place of a hash table. */
  readonly range?: { readonly first: number; readonly slots: number };
  /** Those of the fixed-width values, which are a record for each row. */
  readonly valueTypes: readonly DataType[];
}

/** The addresses of a table's parts. Only byte arrays have `starts`, which has the address of each in `store`. */
export interface TablePlace extends TableShape {
  readonly header: number;
  readonly index: number;
  readonly starts: number;
  readonly store: number;
  readonly storeEnd: number;
  /** Before the first is the record of row -1, in which every value is missing. */
  readonly records: number;
  readonly end: number;
}

/** What is sent to each thread. */
export interface SharedTables {
  readonly memory: WebAssembly.Memory;
  readonly places: ReadonlyMap<string, TablePlace>;
}

const toPage = (bytes: number): number => Math.ceil((bytes + SLACK_BYTES) / PAGE_BYTES) * PAGE_BYTES;
export const areaOf = (thread: number): number => STATIC_BYTES + thread * AREA.end;

function placeAt(header: number, shape: TableShape): TablePlace {
  const { type, rows, keyBytes, range, valueTypes } = shape;
  const isFixed = arrayTypeOf(type) !== undefined;
  const index = header + SLACK_BYTES;
  const starts = index + (range ? 4 * (range.slots + 1) : bucketBytes(type, rows));
  const store = starts + (isFixed ? 0 : 4 * rows);
  // Aligning a piece wastes up to eight bytes.
  const storeEnd = store + (isFixed ? 0 : keyBytes + Math.ceil(rows / 4) + PAGE_BYTES);
  const records = storeEnd + SLACK_BYTES + recordBytesOf(valueTypes);
  const end = toPage(records + rows * recordBytesOf(valueTypes));
  return { ...shape, header, index, starts, store, storeEnd, records, end };
}

export const canShareValues = (types: readonly DataType[]): boolean => recordBytesOf(types) <= PIECE.bytes;

/** The memory for these tables. */
export const sharedBytesFor = (shapes: Iterable<TableShape>, threads: number): number =>
  toPage(areaOf(threads)) + sumOf(shapes, (shape) => placeAt(0, shape).end);

/** Empty tables of these names and shapes, for this many threads at once. */
export function createSharedTables(shapes: ReadonlyMap<string, TableShape>, threads: number): SharedTables {
  const pages = sharedBytesFor(shapes.values(), threads) / PAGE_BYTES;
  const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  const places = new Map<string, TablePlace>();
  let end = sharedBytesFor([], threads);
  for (const [name, shape] of shapes) {
    const place = placeAt(end, shape);
    new Uint8Array(memory.buffer).fill(255, place.records - flagBytesOf(shape.valueTypes), place.records);
    places.set(name, place);
    end = place.end;
  }
  return { memory, places };
}

export const countersOf = ({ buffer }: WebAssembly.Memory, { header }: TablePlace) =>
  new Uint32Array(buffer, header, 3);

/**
 * Whether all its rows have been entered. They are not if a key is missing, too long or out of range, or if one repeats,
 * unless two threads enter it in the same instant.
 */
export function isFilled({ memory, places }: SharedTables, name: string): boolean {
  const place = places.get(name);
  return place !== undefined && Atomics.load(countersOf(memory, place), COUNTER.entered) === place.rows;
}
