import {
  type Arena,
  arrayTypeOf,
  bytesOf,
  type DataType,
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
import { address, canonicalKeys, KeyTable, kernelsOf, slice, type Weighted } from "@millrace/kernels";
import type { KeyedStatistic } from "@millrace/ops";
import type { RunLayout } from "../../exchange/merge.ts";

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

/** A count, and any measures, for each key, in memory. Counts are float64, which is exact up to 2^53. */
export class KeyCounts implements Disposable {
  readonly #statistic: KeyedStatistic;
  readonly #table: KeyTable;
  readonly #scope: Scope;
  readonly #cells: FixedArray[];
  #keyRoom = 0;

  constructor(arena: Arena, owner: string, statistic: KeyedStatistic) {
    this.#statistic = statistic;
    this.#table = new KeyTable(arena, owner, statistic.keyType);
    this.#scope = arena.open(owner);
    this.#cells = countTypes(statistic)
      .slice(1)
      .map((type) => this.#scope.allocate(arrayTypeOf(type)!, 0));
  }

  get size(): number {
    return this.#table.size;
  }

  get bytes(): number {
    return this.#table.bytes + this.#scope.bytes;
  }

  /** Grows, if need be, so that `newKeys` of these could be added. False if that would take more than `mostBytes`. */
  makeRoom(keys: FlatVector, newKeys: number, mostBytes: number): boolean {
    const table = this.#table;
    const count = table.size + newKeys;
    const keyBytes = keys.layout === "bytes" ? table.keyBytes + keys.offsets[keys.length] - keys.offsets[0] : 0;
    if (count <= this.#cells[0].length && keyBytes <= this.#keyRoom) return true;
    const needed =
      KeyTable.bytesFor(table.type, count, keyBytes) + count * sumOf(this.#cells, (cell) => cell.BYTES_PER_ELEMENT);
    // A step that small is not worth holding the old and the new table at once for.
    if (table.size > 0 && needed * 1.1 > mostBytes) return false;
    const factor = Math.max(
      1,
      Math.min(needed < 4 * MiB ? 3 : 2, mostBytes / needed, 2 ** 30 / keyBytes, 2 ** 26 / count),
    );
    try {
      const room = this.#cells[0].length;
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
    this.#eachMeasure((measure, cells) => measure.add(cells, numbers, counted));
    const [weighing, valid, counts] = [
      address(scope, weights),
      address(scope, values.valid),
      this.#cells[0].byteOffset,
    ];
    return { rows, missing: kernelsOf(scope).addWeights(numbers.byteOffset, weighing, valid, rows, counts) };
  }

  /** Adds rows of partial counts, after `makeRoom`. */
  merge(scope: Scope, [keys, ...partial]: readonly Vector[]): void {
    const numbers = this.#table.intern(scope, keys as FlatVector);
    const arrays = partial.map((vector) => (vector as FixedVector).values);
    const [counts, added] = [this.#cells[0], arrays[0]] as Float64Array[];
    for (let row = 0; row < numbers.length; row++) counts[numbers[row]] += added[row];
    this.#eachMeasure((measure, cells, first) =>
      measure.merge(cells, numbers, arrays.slice(first, first + cells.length)),
    );
  }

  /** The partial counts, in no order. Nothing more can be added, since the hash slots are freed. */
  seal(): FlatVector[] {
    this.#table.seal();
    const types = countTypes(this.#statistic);
    return [
      this.#table.keys(),
      ...this.#cells.map((cell, at) => fixedVector(types[at + 1], cell.subarray(0, this.size))),
    ];
  }

  [Symbol.dispose](): void {
    this.#table[Symbol.dispose]();
    this.#scope[Symbol.dispose]();
  }

  #grow(keys: number, keyBytes: number): void {
    this.#table.reserve(keys, keyBytes);
    this.#keyRoom = Math.max(this.#keyRoom, keyBytes);
    // The counts go last, since their length is what says that there is room.
    for (const [at, cell] of [...this.#cells.entries()].reverse()) {
      if (keys <= cell.length) continue;
      this.#cells[at] = this.#scope.resize(cell, keys);
      bytesOf(this.#cells[at]).fill(0, cell.byteLength);
    }
  }

  #eachMeasure(visit: (measure: KeyedStatistic["measures"][number], cells: FixedArray[], first: number) => void): void {
    let first = 1;
    for (const measure of this.#statistic.measures) {
      visit(measure, this.#cells.slice(first, first + measure.cells.length), first);
      first += measure.cells.length;
    }
  }
}
