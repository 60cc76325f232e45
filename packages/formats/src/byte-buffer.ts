import { bytesOf, type Scope } from "@millrace/core";

/** Bytes that are appended to, in a block of the arena that grows as needed. */
export class ByteBuffer {
  length = 0;
  readonly #scope: Scope;
  #block: Uint8Array;
  /** All the contents, while they have yet to be copied. */
  #borrowed: Uint8Array | undefined;

  constructor(scope: Scope) {
    this.#scope = scope;
    this.#block = scope.allocate(Uint8Array, 0);
  }

  get address(): number {
    return (this.#borrowed ?? this.#block).byteOffset;
  }

  /** Makes room for more bytes, and returns the address of the end, for a kernel to write at. */
  reserve(more: number): number {
    this.keep();
    const needed = this.length + more;
    if (needed > this.#block.length) this.#block = this.#scope.resize(this.#block, Math.max(needed, 2 * this.length));
    return this.address + this.length;
  }

  append(array: ArrayBufferView): void {
    this.reserve(array.byteLength);
    this.#block.set(bytesOf(array), this.length);
    this.length += array.byteLength;
  }

  /** As `append`, but an empty buffer copies nothing yet. The array must then last until `keep` or `clear`. */
  borrow(array: ArrayBufferView): void {
    if (this.length > 0 || array.buffer !== this.#block.buffer) this.append(array);
    else [this.#borrowed, this.length] = [bytesOf(array), array.byteLength];
  }

  /** Copies what was borrowed. */
  keep(): void {
    const borrowed = this.#borrowed;
    if (!borrowed) return;
    this.clear();
    this.append(borrowed);
  }

  clear(): void {
    this.length = 0;
    this.#borrowed = undefined;
  }

  /** As `clear`, and frees its block. */
  release(): void {
    this.clear();
    this.#block = this.#scope.resize(this.#block, 0);
  }

  appendRepeated(byte: number, count: number): void {
    this.reserve(count);
    this.#block.fill(byte, this.length, this.length + count);
    this.length += count;
  }

  /** Valid until the buffer next grows, and no longer than what it has borrowed. */
  bytes(): Uint8Array {
    return this.#borrowed ?? this.#block.subarray(0, this.length);
  }
}
