import { MemoryError } from "./errors.ts";
import { formatSize } from "./size.ts";

/**
 * Kernels move 16 bytes at a time, so every block is whole units of that, and has slack after its end. Addresses and sizes
 * are kept in units, which V8 never has to box: in bytes they pass 2^31, and its optimised code is then thrown away.
 */
const UNIT_BYTES = 16;
const SLACK_BYTES = 64;

export interface ArrayType<T extends ArrayBufferView> {
  new (buffer: ArrayBuffer, byteOffset: number, length: number): T;
  readonly BYTES_PER_ELEMENT: number;
}

const blockSize = (bytes: number): number => Math.ceil((bytes + SLACK_BYTES) / UNIT_BYTES);

/** The position of the first of some free ranges that has this size. */
function findRange(free: readonly number[], size: number): number {
  for (let at = 0; at < free.length; at += 2) if (free[at + 1] - free[at] >= size) return at;
  return -1;
}

/**
 * One thread's memory budget: a fixed buffer from which every large array is cut. It never grows, so views
 * stay valid and the limit holds by construction. Only touched pages are resident, and allocation prefers
 * low addresses, so the resident size is the high-water mark.
 */
export class Arena {
  readonly buffer: ArrayBuffer;
  /** All of the buffer. Filling and copying through it makes no views. */
  readonly bytes: Uint8Array;
  readonly capacity: number;
  /** The highest address ever handed out. */
  #peak = 0;
  #used = 0;
  #ceiling = 0;
  /** Free ranges as start, end, start, end, in address order. */
  readonly #free: number[];
  /** Those that are open. A `Set` would cost each batch's scopes more than their arrays do. */
  readonly #scopes: Scope[] = [];

  constructor(buffer: ArrayBuffer, firstAddress = 0) {
    this.buffer = buffer;
    this.bytes = new Uint8Array(buffer);
    this.capacity = buffer.byteLength - firstAddress;
    this.#ceiling = Math.floor(buffer.byteLength / UNIT_BYTES);
    this.#free = [Math.ceil(firstAddress / UNIT_BYTES), this.#ceiling];
  }

  get peakBytes(): number {
    return this.#peak * UNIT_BYTES;
  }

  get freeBytes(): number {
    return this.capacity - this.#used * UNIT_BYTES;
  }

  /** Whether arrays of these sizes could be allocated now, in this order. Growth by copying scatters what is free. */
  canAllocate(...sizes: number[]): boolean {
    const free = [...this.#free];
    return sizes.map(blockSize).every((size) => {
      const at = findRange(free, size);
      if (at >= 0) free[at] += size;
      return at >= 0;
    });
  }

  /** Until it is disposed of, all owners together may take only this much more than they now hold. */
  limitGrowth(bytes: number): Disposable {
    const earlier = this.#ceiling;
    this.#ceiling = this.#used + Math.floor(Math.min(bytes, this.capacity) / UNIT_BYTES);
    return {
      [Symbol.dispose]: () => {
        this.#ceiling = earlier;
      },
    };
  }

  /** Opens a named owner of memory. The name appears in out-of-memory errors. */
  open(owner: string): Scope {
    const scope = new Scope(this, owner, this.#scopes.length);
    this.#scopes.push(scope);
    return scope;
  }

  /** For `Scope`: takes it off the list of those that are open. */
  forget(scope: Scope): void {
    const scopes = this.#scopes;
    const last = scopes.pop()!;
    if (last === scope) return;
    scopes[scope.position] = last;
    last.position = scope.position;
  }

  /** For `Scope`: the address of a new block, in units as its size is. */
  acquire(size: number, owner: string): number {
    const at = findRange(this.#free, size);
    if (at < 0 || this.#used + size > this.#ceiling) throw this.#refusal(size * UNIT_BYTES, owner);
    const free = this.#free;
    const address = free[at];
    if (free[at + 1] === address + size) free.splice(at, 2);
    else free[at] += size;
    this.#used += size;
    this.#peak = Math.max(this.#peak, address + size);
    return address;
  }

  /** For `Scope`: takes a block back, joining it with free neighbours. */
  release(address: number, size: number): void {
    const free = this.#free;
    const at = this.#rangeFrom(address);
    const joinsLeft = at > 0 && free[at - 1] === address;
    const joinsRight = at < free.length && free[at] === address + size;
    if (joinsLeft && joinsRight) free.splice(at - 1, 2);
    else if (joinsLeft) free[at - 1] += size;
    else if (joinsRight) free[at] = address;
    else free.splice(at, 0, address, address + size);
    this.#used -= size;
  }

  /** The position of the first free range that starts at this address or after it. */
  #rangeFrom(address: number): number {
    const free = this.#free;
    let low = 0;
    let high = free.length >> 1;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (free[2 * middle] < address) low = middle + 1;
      else high = middle;
    }
    return 2 * low;
  }

  #refusal(size: number, owner: string): MemoryError {
    const held = new Map<string, number>();
    for (const scope of this.#scopes) held.set(scope.owner, (held.get(scope.owner) ?? 0) + scope.bytes);
    const holders = [...held]
      .filter(([, bytes]) => bytes > 0)
      .sort((a, b) => b[1] - a[1])
      .slice(0, 5)
      .map(([name, bytes]) => `${name} holds ${formatSize(bytes)}`);
    const state = [`${formatSize(this.freeBytes)} of the thread's ${formatSize(this.capacity)} is free`, ...holders];
    // A large page or value that is refused here would have been copied a few times more further on.
    const needed = Math.max(this.#used * UNIT_BYTES, this.freeBytes >= size ? this.peakBytes : 0) + 4.5 * size;
    return new MemoryError(
      `Out of memory: ${owner} needs ${formatSize(size)} more (${state.join("; ")}).`,
      Math.max(needed, 1.5 * this.capacity),
    );
  }
}

/** Arrays that are freed together: those of one batch, one dictionary or one table. */
export class Scope implements Disposable {
  readonly arena: Arena;
  readonly owner: string;
  #size = 0;
  /** Address, size, address, size. */
  readonly #blocks: number[] = [];
  /** For `Arena`: its place among the open scopes, or -1. */
  position: number;

  constructor(arena: Arena, owner: string, position: number) {
    this.arena = arena;
    this.owner = owner;
    this.position = position;
  }

  get bytes(): number {
    return this.#size * UNIT_BYTES;
  }

  /** An array whose contents are whatever was there before. */
  allocate<T extends ArrayBufferView>(type: ArrayType<T>, length: number): T {
    const size = blockSize(length * type.BYTES_PER_ELEMENT);
    const address = this.arena.acquire(size, this.owner);
    this.#blocks.push(address, size);
    this.#size += size;
    return new type(this.arena.buffer, address * UNIT_BYTES, length);
  }

  zeros<T extends ArrayBufferView>(type: ArrayType<T>, length: number): T {
    const array = this.allocate(type, length);
    const { byteOffset } = array;
    this.arena.bytes.fill(0, byteOffset, byteOffset + array.byteLength);
    return array;
  }

  copy<T extends ArrayBufferView>(type: ArrayType<T>, source: ArrayBufferView): T {
    const array = this.allocate(type, source.byteLength / type.BYTES_PER_ELEMENT);
    this.arena.bytes.set(bytesOf(source), array.byteOffset);
    return array;
  }

  /** Moves one of this scope's arrays to a block of another length. Any new part is not cleared. */
  resize<T extends ArrayBufferView>(array: T, length: number): T {
    const resized = this.allocate(array.constructor as ArrayType<T>, length);
    const { byteOffset } = array;
    const kept = Math.min(array.byteLength, resized.byteLength);
    this.arena.bytes.copyWithin(resized.byteOffset, byteOffset, byteOffset + kept);
    this.free(array);
    return resized;
  }

  /** Gives back the end of one of this scope's arrays. */
  shorten(array: Uint8Array, length: number): Uint8Array {
    const blocks = this.#blocks;
    const at = this.#blockOf(array);
    const size = blockSize(length);
    const unused = blocks[at + 1] - size;
    if (unused > 0) this.arena.release(blocks[at] + size, unused);
    this.#size -= unused;
    blocks[at + 1] = size;
    return array.subarray(0, length);
  }

  /** Frees one array early. */
  free(array: ArrayBufferView): void {
    const blocks = this.#blocks;
    const at = this.#blockOf(array);
    this.arena.release(blocks[at], blocks[at + 1]);
    this.#size -= blocks[at + 1];
    blocks.splice(at, 2);
  }

  /** Frees everything, and stays open. */
  reset(): void {
    const blocks = this.#blocks;
    while (blocks.length > 0) {
      const size = blocks.pop()!;
      this.arena.release(blocks.pop()!, size);
    }
    this.#size = 0;
  }

  /** Another scope of the same owner, for temporaries. It must be disposed of separately. */
  fork(): Scope {
    return this.arena.open(this.owner);
  }

  [Symbol.dispose](): void {
    this.reset();
    if (this.position >= 0) this.arena.forget(this);
    this.position = -1;
  }

  #blockOf({ byteOffset }: ArrayBufferView): number {
    const blocks = this.#blocks;
    let at = blocks.length - 2;
    while (at >= 0 && blocks[at] * UNIT_BYTES !== byteOffset) at -= 2;
    if (at < 0) throw new Error(`${this.owner} does not own the array that it frees.`);
    return at;
  }
}

export const bytesOf = (array: ArrayBufferView): Uint8Array =>
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

/** The values' 32-bit words, low before high: the way to read 64-bit integers without making bigints. */
export const wordsOf = (values: ArrayBufferView): Int32Array =>
  new Int32Array(values.buffer, values.byteOffset, values.byteLength / 4);

export const dataViewOf = (array: ArrayBufferView): DataView =>
  new DataView(array.buffer, array.byteOffset, array.byteLength);
