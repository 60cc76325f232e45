import type { BufferId } from "./link/protocol.ts";

/** WebGPU binds storage only at multiples of this. */
export const ALIGNMENT = 256;

/** A driver clears a whole slab before its first use, so a small job should not have to create a larger one. */
const SMALL_SLAB_BYTES = 32 * 2 ** 20;

export interface Block<Buffer = BufferId> {
  readonly buffer: Buffer;
  readonly offset: number;
  readonly size: number;
}

interface Range {
  start: number;
  end: number;
}

/** Cuts blocks from slabs, which it creates as they are needed and keeps. */
export class Pool<Buffer = BufferId> {
  readonly slabBytes: number;
  readonly capacity: number;
  /** The sizes of the slabs that are yet to be created, in ascending order. */
  readonly #planned: number[];
  readonly #createSlab: (bytes: number) => Buffer;
  /** Each slab's free ranges, in order. No two touch. */
  readonly #free = new Map<Buffer, Range[]>();
  readonly #slabs = new Map<Buffer, Block<Buffer>>();
  readonly #live = new Set<Block<Buffer>>();
  #liveBytes = 0;

  /** There are at least two slabs, so that one block, wherever it lies, always leaves a slab for the rest. */
  constructor(capBytes: number, largestSlabBytes: number, createSlab: (bytes: number) => Buffer) {
    const count = Math.max(2, Math.ceil(capBytes / largestSlabBytes));
    this.slabBytes = Math.floor(capBytes / count / ALIGNMENT) * ALIGNMENT;
    this.capacity = count * this.slabBytes;
    this.#createSlab = createSlab;
    const planned = new Array<number>(count).fill(this.slabBytes);
    while (planned[0] > SMALL_SLAB_BYTES) {
      const half = Math.floor(planned[0] / 2 / ALIGNMENT) * ALIGNMENT;
      planned.splice(0, 1, half, planned[0] - half);
    }
    this.#planned = planned;
  }

  get freeBytes(): number {
    return this.capacity - this.#liveBytes;
  }

  /** The first fit, or undefined if there is none. Its contents are whatever was there before. */
  allocate(bytes: number): Block<Buffer> | undefined {
    const size = Math.max(1, Math.ceil(bytes / ALIGNMENT)) * ALIGNMENT;
    for (const [buffer, ranges] of this.#free) {
      const at = ranges.findIndex(({ start, end }) => end - start >= size);
      if (at < 0) continue;
      const block = { buffer, offset: ranges[at].start, size };
      ranges[at].start += size;
      if (ranges[at].start === ranges[at].end) ranges.splice(at, 1);
      this.#live.add(block);
      this.#liveBytes += size;
      return block;
    }
    const next = this.#planned.findIndex((planned) => planned >= size);
    if (next < 0) return undefined;
    const [end] = this.#planned.splice(next, 1);
    const buffer = this.#createSlab(end);
    this.#slabs.set(buffer, { buffer, offset: 0, size: end });
    this.#free.set(buffer, [{ start: 0, end }]);
    return this.allocate(size);
  }

  /** All of the slab that a block was cut from. It is the same object for each of them. */
  slabOf({ buffer }: Block<Buffer>): Block<Buffer> {
    return this.#slabs.get(buffer)!;
  }

  /** Takes a block back, joining it with free neighbours. */
  release(block: Block<Buffer>): void {
    if (!this.#live.delete(block)) throw new Error("A block of device memory was freed twice.");
    this.#liveBytes -= block.size;
    const ranges = this.#free.get(block.buffer)!;
    const freed = { start: block.offset, end: block.offset + block.size };
    let at = ranges.findLastIndex(({ start }) => start < freed.start) + 1;
    if (ranges[at]?.start === freed.end) freed.end = ranges.splice(at, 1)[0].end;
    if (ranges[at - 1]?.end === freed.start) freed.start = ranges.splice(--at, 1)[0].start;
    ranges.splice(at, 0, freed);
  }
}
