/** WebGPU binds storage only at multiples of this. */
export const ALIGNMENT = 256;

export interface Block<Buffer = GPUBuffer> {
  readonly buffer: Buffer;
  readonly offset: number;
  readonly size: number;
}

interface Range {
  start: number;
  end: number;
}

/** Cuts blocks from equal slabs, which it creates as they are needed and keeps. */
export class Pool<Buffer = GPUBuffer> {
  readonly slabBytes: number;
  readonly #mostSlabs: number;
  readonly #createSlab: (bytes: number) => Buffer;
  /** Each slab's free ranges, in order. No two touch. */
  readonly #free = new Map<Buffer, Range[]>();
  readonly #live = new Set<Block<Buffer>>();

  /** There are at least two slabs, so that one block, wherever it lies, always leaves a whole slab for the rest. */
  constructor(capBytes: number, largestSlabBytes: number, createSlab: (bytes: number) => Buffer) {
    this.#mostSlabs = Math.max(2, Math.ceil(capBytes / largestSlabBytes));
    this.slabBytes = Math.floor(capBytes / this.#mostSlabs / ALIGNMENT) * ALIGNMENT;
    this.#createSlab = createSlab;
  }

  get capacity(): number {
    return this.#mostSlabs * this.slabBytes;
  }

  /** The first fit, or undefined if there is none. Its contents are whatever was there before. */
  allocate(bytes: number): Block<Buffer> | undefined {
    const size = Math.max(1, Math.ceil(bytes / ALIGNMENT)) * ALIGNMENT;
    if (size > this.slabBytes) return undefined;
    for (const [buffer, ranges] of this.#free) {
      const at = ranges.findIndex(({ start, end }) => end - start >= size);
      if (at < 0) continue;
      const block = { buffer, offset: ranges[at].start, size };
      ranges[at].start += size;
      if (ranges[at].start === ranges[at].end) ranges.splice(at, 1);
      this.#live.add(block);
      return block;
    }
    if (this.#free.size === this.#mostSlabs) return undefined;
    this.#free.set(this.#createSlab(this.slabBytes), [{ start: 0, end: this.slabBytes }]);
    return this.allocate(size);
  }

  /** Takes a block back, joining it with free neighbours. */
  release(block: Block<Buffer>): void {
    if (!this.#live.delete(block)) throw new Error("A block of device memory was freed twice.");
    const ranges = this.#free.get(block.buffer)!;
    const freed = { start: block.offset, end: block.offset + block.size };
    let at = ranges.findLastIndex(({ start }) => start < freed.start) + 1;
    if (ranges[at]?.start === freed.end) freed.end = ranges.splice(at, 1)[0].end;
    if (ranges[at - 1]?.end === freed.start) freed.start = ranges.splice(--at, 1)[0].start;
    ranges.splice(at, 0, freed);
  }
}
