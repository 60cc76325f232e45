import type { Arena, DataType, Scope } from "@millrace/core";
import { type KeyFolder, slice, type Weighted, type WeightedConsumer } from "@millrace/kernels";
import type { Resident, Workspace } from "../workspace.ts";
import { piecesOf } from "./batch.ts";
import { fitsIn, HashTable, hasLongKey, type Load, loadOf, plus, scaled, tableBytesFor } from "./hash-table.ts";

const MOST_WEIGHT = 2 ** 31 - 1;
/** A table is made this many times the size of what it must hold. */
const HEADROOM = 8;
/** A table that is fuller than this would have to be measured too often. */
const FULL = 0.75;

function totalOf(weights: Uint32Array): number {
  let total = 0;
  for (let row = 0; row < weights.length; row++) total += weights[row];
  return total;
}

/** Counts keys in a table on the device. It grows there while the pool has room, and then goes to the consumer. */
export class GpuKeyFolder implements KeyFolder, Resident {
  readonly #workspace: Workspace;
  readonly #arena: Arena;
  readonly #type: DataType;
  readonly #consume: WeightedConsumer;
  #table: HashTable | undefined;
  #weight = 0;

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
          await this.#consume(scope, { values: slice(scope, keys.values, piece.start, piece.end), weights });
          continue;
        }
        const weight = weights ? totalOf(weights) : piece.end - piece.start;
        if (this.#weight + weight > MOST_WEIGHT) await this.evict();
        const load = loadOf(keys.values, piece);
        if (!this.#hasRoom(load)) await this.#makeRoom(load);
        this.#weight += weight;
        await this.#table!.add(keys, piece);
      }
    });
  }

  finish(): Promise<void> {
    return this.#workspace.exclusively(() => this.evict());
  }

  async evict(): Promise<void> {
    using table = this.#table;
    using scope = this.#arena.open("counts from the GPU");
    this.#table = undefined;
    this.#weight = 0;
    await table?.drain(scope, this.#type, this.#consume);
  }

  #hasRoom(load: Load, share = 1): boolean {
    const table = this.#table;
    return table !== undefined && fitsIn(plus(table.load, load), scaled(table.capacity, share));
  }

  #capacityFor(load: Load): Load {
    return scaled(load, Math.min(HEADROOM, this.#workspace.tableBytes / tableBytesFor(load)));
  }

  /** Growing comes before measuring, since the host need not wait for it. */
  async #makeRoom(load: Load): Promise<void> {
    const workspace = this.#workspace;
    const old = this.#table;
    const capacity = this.#capacityFor(old ? plus(old.load, load) : load);
    const bytes = tableBytesFor(capacity);
    if (old) {
      const isLarger = fitsIn(plus(old.load, load), scaled(capacity, FULL));
      const block = isLarger && workspace.allocateIfFree(bytes);
      if (block) {
        this.#table = new HashTable(workspace, this, capacity, block);
        return this.#table.replace(old);
      }
      await old.measure();
      if (this.#hasRoom(load, FULL)) return;
      workspace.spills++;
      await this.evict();
    }
    // Keys that are longer or shorter than those before need a table of other proportions.
    const fresh = scaled(load, bytes / tableBytesFor(load));
    this.#table = new HashTable(workspace, this, fresh, await workspace.allocate(tableBytesFor(fresh), this));
  }
}
