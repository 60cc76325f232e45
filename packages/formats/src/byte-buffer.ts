import { bytesOf, type Scope } from "@millrace/core";

/** Bytes that are appended to, in a block of the arena that grows as needed. */
export class ByteBuffer {
  length = 0;
  readonly #scope: Scope;
  #block: Uint8Array;

  constructor(scope: Scope) {
    this.#scope = scope;
    this.#block = scope.allocate(Uint8Array, 0);
  }

  get address(): number {
    return this.#block.byteOffset;
  }

  /** Makes room for more bytes, and returns the address of the end, for a kernel to write at. */
  reserve(more: number): number {
    const needed = this.length + more;
    if (needed > this.#block.length) this.#block = this.#scope.resize(this.#block, Math.max(needed, 2 * this.length));
    return this.address + this.length;
  }

  append(array: ArrayBufferView): void {
    this.reserve(array.byteLength);
    this.#block.set(bytesOf(array), this.length);
    this.length += array.byteLength;
  }

  appendRepeated(byte: number, count: number): void {
    this.reserve(count);
    this.#block.fill(byte, this.length, this.length + count);
    this.length += count;
  }

  /** Valid until the buffer next grows. */
  bytes(): Uint8Array {
    return this.#block.subarray(0, this.length);
  }
}
