import { type Arena, type DataType, type Scope, sumOf } from "@millrace/core";
import { type KeyFolder, slice, type Weighted, type WeightedConsumer } from "@millrace/kernels";
import type { Resident, Workspace } from "../workspace.ts";
import { piecesOf } from "./batch.ts";
import { HashTable, hasLongKey, type Load, loadOf, tableBytesFor } from "./hash-table.ts";

const MOST_WEIGHT = 2 ** 31 - 1;
const GROWTH = 4;

/** Counts keys in a table on the device. A full table goes to the consumer, and a larger one takes its place. */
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
        const weight = weights ? sumOf(weights, Number) : piece.end - piece.start;
        if (this.#weight + weight > MOST_WEIGHT) await this.evict();
        const table = await this.#tableWithRoom(loadOf(keys.values, piece));
        this.#weight += weight;
        await table.add(keys, piece);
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

  async #tableWithRoom(load: Load): Promise<HashTable> {
    if (await this.#table?.hasRoomFor(load)) return this.#table!;
    const wantedBytes = GROWTH * Math.max(tableBytesFor(load), this.#table ? tableBytesFor(this.#table.capacity) : 0);
    if (this.#table && wantedBytes > this.#workspace.tableBytes) this.#workspace.spills++;
    await this.evict();
    const scale = Math.min(wantedBytes, this.#workspace.tableBytes) / tableBytesFor(load);
    const capacity = { keys: Math.floor(load.keys * scale), words: Math.floor(load.words * scale) };
    this.#table = await HashTable.create(this.#workspace, this, capacity);
    return this.#table;
  }
}
