import { Arena, type FixedArray, GiB, KiB, MiB, MillraceError, type Scope } from "@millrace/core";
import { type Kernels, kernelBytes } from "./generated/binary.ts";

const PAGE_BYTES = 64 * KiB;
/** WebAssembly addresses have 32 bits. The margin keeps sums of an address and a length from wrapping. */
export const MAX_ARENA_BYTES = 3.5 * GiB;

/** A power of two, and more than the arrays of a wide row. */
const RECENT_VIEWS = 1024;

let compiled: WebAssembly.Module | undefined;

/** The first arena does this, unless a thread that has time to spare has done it before. */
export function compileKernels(): WebAssembly.Module {
  compiled ??= new WebAssembly.Module(kernelBytes());
  return compiled;
}

class KernelArena extends Arena {
  readonly kernels: Kernels;
  /** Views known to be of this arena, by address. Serving reuses its views, and `buffer` is a slow getter. */
  readonly recentViews = new Array<ArrayBufferView | null>(RECENT_VIEWS).fill(null);

  constructor(bytes: number) {
    const pages = Math.floor(Math.min(Math.max(bytes, MiB), MAX_ARENA_BYTES) / PAGE_BYTES);
    const memory = new WebAssembly.Memory({ initial: pages, maximum: pages });
    const kernels = new WebAssembly.Instance(compileKernels(), { env: { memory } }).exports as unknown as Kernels;
    super(memory.buffer, kernels.firstFreeAddress());
    this.kernels = kernels;
  }
}

/** An arena that the kernels can work in. Its size is address space: only the pages used become resident. */
export function createArena(bytes: number): Arena {
  try {
    return new KernelArena(bytes);
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    const remedy = "Lower the memory limit, or lift any cap on virtual memory (ulimit -v).";
    throw new MillraceError("memory", `The system refused to reserve memory for WebAssembly. ${remedy}`, { cause });
  }
}

/** The raw kernels of the scope's arena. They take addresses: see `address`. */
export const kernelsOf = (scope: Scope): Kernels => (scope.arena as KernelArena).kernels;

/** Where a kernel finds an input: 0 for none. An array from outside the arena is copied in. */
export function address(scope: Scope, array: ArrayBufferView | null): number {
  if (array === null) return 0;
  const { buffer, recentViews } = scope.arena as KernelArena;
  const { byteOffset } = array;
  const slot = (byteOffset >>> 6) & (RECENT_VIEWS - 1);
  if (recentViews[slot] === array) return byteOffset;
  if (array.buffer !== buffer) return scope.copy(Uint8Array, array).byteOffset;
  recentViews[slot] = array;
  return byteOffset;
}

export const CACHE_LINE = 64;

/** How far into an array its first whole cache line starts. */
export const toCacheLine = ({ byteOffset }: Uint8Array): number => -byteOffset & (CACHE_LINE - 1);

/** The numbers of ../assembly/shared.ts. */
export function storageCode(values: FixedArray): number {
  if (values instanceof Int32Array) return 0;
  if (values instanceof Float64Array) return 5;
  if (values instanceof BigInt64Array) return 3;
  if (values instanceof Float32Array) return 2;
  return values instanceof Uint32Array ? 1 : 4;
}
