import { type Arena, clamp, type DataType, isFloat, KiB, MiB, type Scope, sumOf } from "@millrace/core";
import {
  type KeyFolder,
  type KeyOrder,
  type SortedCounts,
  slice,
  type Weighted,
  type WeightedConsumer,
} from "@millrace/kernels";
import type { Resident, Workspace } from "../workspace.ts";
import { piecesOf } from "./batch.ts";
import {
  fitsIn,
  HashTable,
  halvesOf,
  hasLongKey,
  keyBatch,
  type Load,
  loadOf,
  plus,
  type Shard,
  scaled,
  tableBytesFor,
} from "./hash-table.ts";
import { GpuSortedKeys } from "./sorted-keys.ts";

const MOST_WEIGHT = 2 ** 31 - 1;
/** A table is made this many times the size of what it must hold. */
const HEADROOM = 8;
/** A table that is fuller than this would have to be measured too often. */
const FULL = 0.75;
/**
 * Up to a share of the free pool, within these sizes, a table grows by the rows that it was given. That spares the wait
 * to learn how many keys they had, during which nothing else is in flight.
 */
const UNMEASURED = { share: 1 / 8, leastBytes: 32 * MiB, mostBytes: 256 * MiB };
/** Every shard looks at every row, so more would be slower than a spill. */
const MOST_SHARDS = 64;
/** The host sorts fewer in less time than it takes to ask the device. */
const LEAST_SORTED_KEYS = 16 * KiB;

const hasRoom = (table: HashTable, load: Load, share = 1): boolean =>
  fitsIn(plus(table.load, load), scaled(table.capacity, share));

function totalOf(weights: Uint32Array): number {
  let total = 0;
  for (let row = 0; row < weights.length; row++) total += weights[row];
  return total;
}

/**
 * Counts keys in a table on the device. While the pool has room it grows there, into several shards once it passes the
 * largest buffer. Then it goes to the consumer.
 */
export class GpuKeyFolder implements KeyFolder, Resident {
  readonly #workspace: Workspace;
  readonly #arena: Arena;
  readonly #type: DataType;
  readonly #consume: WeightedConsumer;
  #shards: HashTable[] = [];
  #weight = 0;
  /** Whether the consumer has had any keys. */
  #hasPassed = false;

  constructor(workspace: Workspace, arena: Arena, type: DataType, consume: WeightedConsumer) {
    this.#workspace = workspace;
    this.#arena = arena;
    this.#type = type;
    this.#consume = consume;
  }

  add(scope: Scope, keys: Weighted): Promise<void> {
    return this.#workspace.exclusively(async () => {
      for (const piece of piecesOf(keys.values, this.#workspace.batchBytes)) {
        const weights = keys.weights?.subarray(piece.start, piece.end) ?? null;
        if (hasLongKey(keys.values, piece)) {
          this.#hasPassed = true;
          await this.#consume(scope, { values: slice(scope, keys.values, piece.start, piece.end), weights });
          continue;
        }
        // How held weights divide among pieces is not known, so a table is charged for all of them, once.
        const isCharged = keys.held && piece.start > 0 && this.#shards.length > 0;
        const weight = keys.held?.total ?? (weights ? totalOf(weights) : piece.end - piece.start);
        if (!isCharged && this.#weight + weight > MOST_WEIGHT) await this.evict();
        const load = loadOf(keys.values, piece);
        await this.#makeRoom(load, keys.held !== undefined);
        if (!isCharged || this.#weight === 0) this.#weight += weight;
        const batch = keyBatch(keys, piece);
        for (const shard of this.#shards) await shard.add(batch, load);
      }
    });
  }

  finish(): Promise<void> {
    return this.#workspace.exclusively(() => this.#drain(!this.#hasPassed));
  }

  /** Floats are left to the host, since two with different bits may be one key. */
  finishSorted(order: KeyOrder): Promise<SortedCounts | undefined> {
    const workspace = this.#workspace;
    return workspace.exclusively(async () => {
      const isSmall = () => sumOf(this.#shards, ({ load }) => load.keys) < LEAST_SORTED_KEYS;
      if (this.#hasPassed || isFloat(this.#type) || isSmall()) return undefined;
      let missingCount = 0;
      for (const shard of this.#shards) missingCount += await shard.measure();
      const totals = { missingCount, valueCount: this.#weight - missingCount };
      const sorted = isSmall() ? undefined : GpuSortedKeys.reserve(workspace, this.#type, this.#shards, totals);
      if (!sorted) return undefined;
      await sorted.sort(this.#shards, order);
      for (const shard of this.#shards.splice(0)) shard[Symbol.dispose]();
      workspace.forget(this);
      return sorted;
    });
  }

  evict(): Promise<void> {
    return this.#drain(false);
  }

  /** The first shard goes first, since it has the missing keys. */
  async #drain(isFinal: boolean): Promise<void> {
    this.#hasPassed = true;
    using scope = this.#arena.open("counts from the GPU");
    this.#weight = 0;
    this.#workspace.forget(this);
    while (this.#shards.length > 0) {
      using shard = this.#shards.shift()!;
      await shard.drain(scope, this.#type, this.#consume, isFinal);
      scope.reset();
    }
  }

  get #unmeasuredBytes(): number {
    return clamp(UNMEASURED.share * this.#workspace.pool.freeBytes, UNMEASURED.leastBytes, UNMEASURED.mostBytes);
  }

  #capacityFor(load: Load, mostBytes: number): Load {
    return scaled(load, Math.min(HEADROOM, Math.min(mostBytes, this.#workspace.tableBytes) / tableBytesFor(load)));
  }

  /** Held weights cannot be pushed out of the pool, and may lie in the middle of a slab. */
  async #makeRoom(load: Load, hasHeld: boolean): Promise<void> {
    const workspace = this.#workspace;
    let mostBytes = this.#unmeasuredBytes;
    for (;;) {
      const full = this.#shards.find((shard) => !hasRoom(shard, load));
      if (!full) break;
      if (await this.#enlarge(full, load)) continue;
      mostBytes = Math.max(mostBytes, tableBytesFor(full.capacity));
      workspace.spills++;
      await this.evict();
    }
    if (this.#shards.length > 0) return;
    const capacity = this.#capacityFor(load, hasHeld ? Math.min(mostBytes, workspace.tableBytes / 2) : mostBytes);
    this.#shards = [new HashTable(workspace, this, capacity, await workspace.allocate(tableBytesFor(capacity), this))];
  }

  /** False if the pool has no room. */
  async #enlarge(old: HashTable, load: Load): Promise<boolean> {
    if (await this.#grow(old, load, this.#unmeasuredBytes)) return true;
    await old.measure();
    if (hasRoom(old, load, FULL / 2)) return true;
    const mostBytes = Math.max(this.#unmeasuredBytes, 4 * tableBytesFor(old.capacity));
    if ((await this.#grow(old, load, mostBytes)) || hasRoom(old, load, FULL)) return true;
    // Halves would be no emptier, if it is the batch that fills the table.
    if (this.#shards.length === MOST_SHARDS || !fitsIn(load, scaled(old.capacity, FULL / 2))) return false;
    const halves = await this.#replace(old, old.capacity, halvesOf(old.shard));
    for (const half of halves) await half.measure();
    return halves.length > 0;
  }

  /** The new table has the proportions of the keys so far, which may be longer or shorter than the first. */
  async #grow(old: HashTable, load: Load, mostBytes: number): Promise<boolean> {
    const needed = plus(old.load, load);
    const capacity = this.#capacityFor(needed, mostBytes);
    const isWorthwhile = !hasRoom(old, load) || tableBytesFor(capacity) * FULL > tableBytesFor(old.capacity);
    if (!isWorthwhile || !fitsIn(needed, scaled(capacity, FULL))) return false;
    return (await this.#replace(old, capacity, [old.shard])).length > 0;
  }

  /** Moves a shard's keys into new tables. Returns them, or none if that would push another table out. */
  async #replace(old: HashTable, capacity: Load, shards: readonly Shard[]): Promise<HashTable[]> {
    const blocks = this.#workspace.allocateAllIfFree(shards.map(() => tableBytesFor(capacity)));
    if (!blocks) return [];
    const tables = blocks.map((block, at) => new HashTable(this.#workspace, this, capacity, block, shards[at]));
    this.#shards.splice(this.#shards.indexOf(old), 1, ...tables);
    using source = old;
    for (const table of tables) await table.fillFrom(source);
    return tables;
  }
}
