import { KiB, MiB } from "@millrace/core";

/** A thread's fixed stock of equal buffers. They are made on demand and never dropped, since dropped ones stay resident. */
class BlockPool {
  readonly blockBytes: number;
  capacity: number;
  readonly #free: Uint8Array[] = [];
  #lentBytes = 0;

  constructor(capacity: number, blockBytes = 64 * KiB) {
    this.capacity = capacity;
    this.blockBytes = blockBytes;
  }

  get availableBytes(): number {
    return this.capacity - this.#lentBytes;
  }

  /** Undefined when all are lent. */
  take(): Uint8Array | undefined {
    if (this.availableBytes < this.blockBytes) return undefined;
    this.#lentBytes += this.blockBytes;
    return this.#free.pop() ?? new Uint8Array(this.blockBytes);
  }

  give(block: Uint8Array): void {
    this.#lentBytes -= this.blockBytes;
    this.#free.push(block);
  }
}

/** All of a thread's readers share it. When it runs out they read on demand, straight into the caller's array. */
export const readAheadPool = new BlockPool(6 * MiB, 16 * KiB);
/** Room for one whole part, and for small objects that are written beside it. */
export const uploadPool = new BlockPool(6 * MiB);

/** Node makes new buffers for all that a socket receives. `listener` hears of their size once they have been copied. */
export const received: { listener?: (bytes: number) => void } = {};

/** Gives this thread's transfers more memory, with which they keep more requests on their way. */
export function addTransferMemory(bytes: number): void {
  readAheadPool.capacity += bytes / 2;
  uploadPool.capacity += bytes / 2;
}
