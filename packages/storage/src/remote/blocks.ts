import { KiB } from "@millrace/core";

/** A thread's fixed stock of equal buffers. They are made on demand and never dropped, since dropped ones stay resident. */
export class BlockPool {
  readonly blockBytes: number;
  readonly capacity: number;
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
