import {
  type Arena,
  arrayTypeOf,
  bytesOf,
  type DataType,
  type DictionaryVector,
  type FixedArray,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  fixedVector,
  MemoryError,
  MiB,
  type Scope,
  sumOf,
  type Vector,
} from "@millrace/core";
import {
  addCounts,
  addWeights,
  type CountedEntries,
  canonicalKeys,
  gather,
  intoFloatCounts,
  KEY_STEP,
  KeyTable,
  scatter,
  slice,
  type Weighted,
} from "@millrace/kernels";
import { isAccumulated, type KeyedStatistic, type Measure } from "@millrace/ops";
import type { RunLayout } from "../../exchange/merge.ts";
import { KeyStates, type MeasureStore } from "./key-states.ts";

/** Partial counts are rows of a key, its count, and the cells of each measure. */
export const countTypes = ({ keyType, measures }: KeyedStatistic): DataType[] => [
  keyType,
  FLOAT64,
  ...measures.flatMap(({ cells }) => cells.map(({ type }) => type)),
];

export const countLayout = (statistic: KeyedStatistic): RunLayout => ({
  types: countTypes(statistic),
  keys: [{ column: 0 }],
});

const COUNT_BYTES = 8;

/** The memory that each key takes while it is counted, besides the key itself. */
export const bytesPerKey = ({ measures }: KeyedStatistic): number =>
  COUNT_BYTES +
  sumOf(measures, (measure) =>
    isAccumulated(measure)
      ? measure.accumulator.stateBytes
      : sumOf(measure.cells, ({ type }) => arrayTypeOf(type)!.BYTES_PER_ELEMENT),
  );

/** The most keys to make room for at a time. `add` stops when the room is used up, so not every row needs a state. */
export const mostNewKeys = (statistic: KeyedStatistic): number =>
  statistic.measures.length > 0
    ? Math.max(KEY_STEP, Math.floor(MiB / bytesPerKey(statistic)))
    : Number.POSITIVE_INFINITY;

function grown<Values extends FixedArray>(scope: Scope, values: Values, length: number): Values {
  if (length <= values.length) return values;
  const longer = scope.resize(values, length);
  bytesOf(longer).fill(0, values.byteLength);
  return longer;
}

/** The arrays of a measure that works on its cells itself, as a plugin's does. */
function cellStore(owner: Scope, measure: Measure): MeasureStore {
  const cells = measure.cells.map(({ type }) => owner.allocate(arrayTypeOf(type)!, 0));
  return {
    grow(keys) {
      for (const [at, cell] of cells.entries()) cells[at] = grown(owner, cell, keys);
    },
    add: (_scope, numbers, inputs) => measure.add(cells, numbers, inputs),
    merge: (_scope, numbers, partial) =>
      measure.merge(
        cells,
        numbers,
        partial.map((vector) => (vector as FixedVector).values),
      ),
    seal: (keys) => cells.map((cell, at) => fixedVector(measure.cells[at].type, cell.subarray(0, keys))),
  };
}

/** A count, and any measures, for each key, in memory. It takes either rows or partial counts, and not both. */
export class KeyCounts implements Disposable {
  readonly #statistic: KeyedStatistic;
  readonly #table: KeyTable;
  readonly #scope: Scope;
  readonly #stores: readonly MeasureStore[];
  readonly #bytesPerKey: number;
  #counts: BigInt64Array;
  #keyRoom = 0;

  constructor(arena: Arena, owner: string, statistic: KeyedStatistic) {
    this.#statistic = statistic;
    this.#table = new KeyTable(arena, owner, statistic.keyType);
    this.#scope = arena.open(owner);
    this.#counts = this.#scope.allocate(BigInt64Array, 0);
    this.#bytesPerKey = bytesPerKey(statistic);
    this.#stores = statistic.measures.map((measure) =>
      isAccumulated(measure) ? new KeyStates(this.#scope, measure) : cellStore(this.#scope, measure),
    );
  }

  get size(): number {
    return this.#table.size;
  }

  get bytes(): number {
    return this.#table.bytes + this.#scope.bytes + sumOf(this.#stores, (store) => store.promisedBytes ?? 0);
  }

  /** Grows, if need be, so that `newKeys` of these could be added. False if that would take more than `mostBytes`. */
  makeRoom(keys: FlatVector, newKeys: number, mostBytes: number, forecast?: () => number | undefined): boolean {
    const table = this.#table;
    const count = table.size + newKeys;
    const keyBytes = keys.layout === "bytes" ? table.keyBytes + keys.offsets[keys.length] - keys.offsets[0] : 0;
    if (count <= this.#counts.length && keyBytes <= this.#keyRoom) return true;
    const needed = KeyTable.bytesFor(table.type, count, keyBytes) + count * this.#bytesPerKey;
    // A step that small is not worth holding the old and the new table at once for.
    if (table.size > 0 && needed * 1.1 > mostBytes) return false;
    const room = this.#counts.length;
    const growth = forecast?.() ?? (needed < 4 * MiB ? 3 : 2);
    const factor = Math.max(1, Math.min(growth, mostBytes / needed, 2 ** 30 / keyBytes, 2 ** 26 / count));
    try {
      this.#grow(count > room ? Math.floor(count * factor) : room, Math.floor(keyBytes * factor));
      return true;
    } catch (error) {
      if (error instanceof MemoryError && table.size > 0) return false;
      throw error;
    }
  }

  /** Counts as many of the first rows as there is room for. Returns their number, and the weight of those with no key. */
  add(scope: Scope, { values, weights }: Weighted, inputs: readonly FlatVector[]): { rows: number; missing: number } {
    const numbers = this.#table.internSome(scope, canonicalKeys(scope, values));
    const rows = numbers.length;
    const counted = inputs.map((input) => slice(scope, input, 0, rows));
    for (const store of this.#stores) store.add(scope, numbers, counted, this.size);
    return { rows, missing: addWeights(scope, this.#counts, numbers, weights, values.valid) };
  }

  /** As `add`, for all the rows of a dictionary. There must be room for the entries that they use. */
  addByEntries(
    scope: Scope,
    { dictionary, indices }: DictionaryVector,
    used: CountedEntries,
    inputs: readonly FlatVector[],
  ): number {
    const numbers = this.#table.internSome(scope, canonicalKeys(scope, used.values));
    const byEntry = scope.allocate(Int32Array, dictionary.entries.length);
    scatter(scope, numbers, used.places, byEntry);
    const byRow = gather(scope, byEntry, indices);
    for (const store of this.#stores) store.add(scope, byRow, inputs, this.size);
    return addWeights(scope, this.#counts, numbers, used.weights, used.values.valid);
  }

  /** Adds rows of partial counts. */
  merge(scope: Scope, [keys, partialCounts, ...cells]: readonly Vector[]): void {
    this.#grow(this.size + keys.length, 0);
    const numbers = this.#table.intern(scope, keys as FlatVector);
    addCounts(scope, this.#counts.subarray(0, this.size), numbers, partialCounts);
    for (const [at, store] of this.#stores.entries())
      store.merge(scope, numbers, cells.splice(0, this.#statistic.measures[at].cells.length), this.size);
  }

  /** The partial counts, in no order. Nothing more can be added, since the hash slots are freed. */
  seal(): FlatVector[] {
    this.#table.seal();
    return [
      this.#table.keys(),
      intoFloatCounts(this.#scope, this.#counts.subarray(0, this.size)),
      ...this.#stores.flatMap((store) => store.seal(this.size)),
    ];
  }

  [Symbol.dispose](): void {
    this.#table[Symbol.dispose]();
    this.#scope[Symbol.dispose]();
  }

  #grow(keys: number, keyBytes: number): void {
    this.#table.reserve(keys, keyBytes);
    this.#keyRoom = Math.max(this.#keyRoom, keyBytes);
    for (const store of this.#stores) store.grow(keys);
    // The counts go last, since their length is what says that there is room.
    this.#counts = grown(this.#scope, this.#counts, keys);
  }
}
