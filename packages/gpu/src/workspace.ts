import { formatSize, MiB, type MillraceError, sumOf } from "@millrace/core";
import type { Channel } from "./link/channel.ts";
import type { Division } from "./link/division.ts";
import { type Block, Pool } from "./pool.ts";
import { Strays } from "./strays.ts";
import { Stream } from "./stream.ts";

const MOST_FREED_BYTES = 16 * MiB;

/** A table that stays on the device between batches, for as long as there is room. */
export interface Resident {
  /** Saves what would be lost to the host, and frees the table's block. */
  evict(): Promise<void>;
}

/** What kernels work with: a stream, and a pool that makes room by evicting the table that was used longest ago. */
export class Workspace {
  readonly stream: Stream;
  readonly pool: Pool;
  readonly strays: Strays;
  /** The largest table, or part of one that is split. */
  readonly tableBytes: number;
  /** The largest batch. A kernel may hold its results beside one table. */
  readonly batchBytes: number;
  spills = 0;
  readonly #channel: Channel;
  /** The least recently used first. */
  readonly #residents = new Set<Resident>();
  /** Blocks that commands not yet submitted may use. An earlier phase of the same submit must not overwrite them. */
  readonly #freed: Block[] = [];
  #turn: Promise<unknown> = Promise.resolve();

  constructor(channel: Channel, division: Division) {
    this.#channel = channel;
    this.stream = new Stream(channel, division, () => this.#releaseFreed());
    this.strays = new Strays(this.stream);
    this.pool = new Pool(division.poolBytes - Strays.BYTES, division.slabBytes, (size) =>
      this.stream.createBuffer(size),
    );
    this.tableBytes = Math.floor(this.pool.slabBytes * 0.75);
    this.batchBytes = this.stream.batchBytes;
  }

  /** Runs one operation at a time, since each assumes that no other moves its blocks. */
  exclusively<T>(operation: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(operation);
    this.#turn = result.catch(() => {});
    return result;
  }

  /** A block that `using` frees. `user` is never evicted for it. */
  async allocate(bytes: number, user?: Resident): Promise<Block & Disposable> {
    for (;;) {
      const block = this.allocateIfFree(bytes);
      if (block) return block;
      const victim = [...this.#residents].find((resident) => resident !== user);
      if (!victim)
        throw this.#channel.fail(
          `a pool of ${formatSize(this.pool.capacity)} has no room for ${formatSize(bytes)}`,
          "Raise --device-memory",
        );
      this.spills++;
      await victim.evict();
    }
  }

  allocateIfFree(bytes: number): (Block & Disposable) | undefined {
    // The pool would otherwise create a slab for what these could hold.
    if (sumOf(this.#freed, ({ size }) => size) > MOST_FREED_BYTES) this.stream.submit();
    const block = this.pool.allocate(bytes);
    if (block || this.#freed.length === 0)
      return block && Object.assign(block, { [Symbol.dispose]: () => this.#free(block) });
    this.stream.submit();
    return this.allocateIfFree(bytes);
  }

  /** A block of each size, or none. */
  allocateAllIfFree(sizes: readonly number[]): (Block & Disposable)[] | undefined {
    const blocks = sizes.flatMap((bytes) => this.allocateIfFree(bytes) ?? []);
    if (blocks.length === sizes.length) return blocks;
    for (const block of blocks) block[Symbol.dispose]();
    return undefined;
  }

  /** Records that a table is on the device, and was just used. */
  touch(resident: Resident): void {
    this.#residents.delete(resident);
    this.#residents.add(resident);
  }

  forget(resident: Resident): void {
    this.#residents.delete(resident);
  }

  fail(reason: string): MillraceError {
    return this.#channel.fail(reason);
  }

  #free(block: Block): void {
    this.#freed.push(block);
    if (this.stream.isEmpty) this.#releaseFreed();
  }

  #releaseFreed(): void {
    for (const block of this.#freed.splice(0)) this.pool.release(block);
  }
}
